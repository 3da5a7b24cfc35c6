/* The devices' own time: which program has it, and what a trace found in it. */
#include "health/judge/hearing.h"

enum {
    MOST_ROWS = 10
};

struct row {
    const struct program *program; /* NULL where it could not be told */
    double ms;
};

static int busiest_first(const void *a, const void *b)
{
    const struct row *x = a, *y = b;

    return x->ms != y->ms ? ORDER(y->ms, x->ms) : ORDER((uintptr_t)x->program, (uintptr_t)y->program);
}

/* A program that runs inside its launch is known by its line. */
static size_t running_in(const struct hearing *hearing, const struct sample *sample)
{
    const struct recorded_host *host = hearing->host;

    if (sample->devices == DEVICES_BUSY)
        return sample->running < host->program_count && !sample->is_mixed ? sample->running : 0;
    if (activity_of(sample) == ACTIVITY_OP)
        return PROGRAM_EAGER;
    for (size_t i = PROGRAM_EAGER + 1; i < host->program_count && activity_of(sample) == ACTIVITY_DISPATCH;
         i++)
        if (host->programs[i].kind == PROGRAM_JIT &&
            launch_site(host->programs[i].frame) == launch_site(sample->leaf))
            return i;
    return 0;
}

static json_t *row_to_json(const struct row *row, struct period period)
{
    const struct program *program = row->program;
    const bool is_eager = program && program->kind == PROGRAM_EAGER;

    return json_pack("{ss? ss? ss? so sI so}", "defined_at",
                     program && program->definition && *program->definition ? program->definition : NULL,
                     "name",
                     is_eager  ? "operations outside jit"
                     : program ? program->name
                               : NULL,
                     "source", program ? node_source(program->frame) : NULL, "launches",
                     program ? json_integer(program_count_at(program, period.to_ms) -
                                            program_count_at(program, period.from_ms - 1))
                             : json_null(),
                     "busy_ms", (json_int_t)llround(row->ms), "percent",
                     json_percent(percent_of(row->ms, period_ms(period))));
}

json_t *programs_to_json(const struct hearing *hearing, struct period period)
{
    const struct recorded_host *host = hearing->host;
    const size_t count = MAX(host->program_count, PROGRAM_EAGER + 1);
    AUTO_FREE struct row *rows = memory_new(count, sizeof *rows);
    json_t *list = json_array();

    FOREACH_SAMPLE(at, hearing, period) {
        const size_t number = hearing->moments[at].is_busy && !hearing->is_blind
                                  ? running_in(hearing, &host->samples[at])
                                  : SIZE_MAX;

        if (number < host->program_count)
            rows[number] =
                (struct row){number ? &host->programs[number] : NULL, rows[number].ms + host->samples[at].ms};
    }
    SORT(rows, count, busiest_first);
    for (size_t i = 0; i < MIN(count, MOST_ROWS) && rows[i].ms > 0; i++)
        json_array_append_new(list, row_to_json(&rows[i], period));
    return list;
}

/* A trace says "The devices spend 77% of the time on WHAT. ADVICE", of its own few steps. */
void losses_add_traced(struct findings *findings, struct finding finding, const char *message)
{
    const char *what = strstr(message, " of the time "), *end = strstr(what ? what : message, ". ");

    what = what ? what + strlen(" of the time ") : message;
    what += starts_with_any(what, WORDS("on ", "in ")) ? strlen("on ") : 0;
    end = end && end > what ? end : strchr(what, '\0');
    finding.advice = *end ? end + 2 : "";
    if (finding.percent >= LEAST_PERCENT)
        findings_add(findings, finding, "%.0f%%" LOSS_LEAD "%.*s, as a trace shows.", finding.percent,
                     (int)(end - what), what);
}

static void add_slowdown(struct hearing *hearing, struct period period, double lost_ms)
{
    const struct recorded_host *host = find_straggler(hearing, period).host;
    struct subject subject;

    if (host && subject_on_host(hearing, host, period, &subject) > 0)
        hearing_add_loss(hearing,
                         (struct finding){"slow_host", .host = host->name, .source = subject.source,
                                          .advice = subject.advice, .lost_ms = lost_ms},
                         "%s on %.128s, which the other hosts waited for", subject.words.text, host->name);
    else
        hearing_add_loss(
            hearing,
            (struct finding){"slowing",
                             .advice = hearing->is_live ? ASK_WHY : "Compare a trace with an earlier one.",
                             .lost_ms = lost_ms},
            "the devices having slowed: steps took %s, and then %s", DURATION(hearing->slowdown.usual_ms),
            DURATION(hearing->slowdown.ms));
}

/* Samples see those that run on the loop's thread, and a trace sees all. Returns the ms. */
static double take_sampled_callbacks(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        if (text_equal(findings->all[i].advice, ADVICE_CALLBACKS)) {
            const double ms = findings->all[i].lost_ms;

            findings_remove(findings, i);
            return ms;
        }
    }
    return 0;
}

/* These come out of the time in which the devices are busy, which no other finding has. */
void find_on_devices(struct hearing *hearing)
{
    const struct traced *traced = &hearing->recording->traced;
    const struct slowdown *slowdown = &hearing->slowdown;
    const struct period period = period_within(hearing->period, hearing->loop.period);
    double ms[HEADING_COUNT];

    moments_add_up(hearing, period, ms);
    if (hearing->straggler.host && hearing->straggler.host != hearing->host)
        return;
    if (period_ms(slowdown->period) > 0 && !slowdown_call(hearing)) {
        const struct period slow = period_within(period, slowdown->period);
        const double steps = (double)loop_steps_in(&hearing->loop, slow);
        const double lost_ms = fmin(
            fmin(steps * (slowdown->ms - slowdown->usual_ms), period_ms(slow) - steps * slowdown->usual_ms),
            ms[HEADING_COMPUTE]);

        add_slowdown(hearing, slow, lost_ms);
        ms[HEADING_COMPUTE] -= fmax(lost_ms, 0);
    }

    double left_ms = ms[HEADING_COMPUTE];

    for (size_t i = 0; i < traced->finding_count && traced->at_ms > hearing->period.from_ms; i++) {
        const struct traced_finding *found = &traced->findings[i];
        const double seen_ms =
            text_ends(found->message, ADVICE_CALLBACKS) ? take_sampled_callbacks(&hearing->findings) : 0;
        const double lost_ms =
            fmin((ms[HEADING_COMPUTE] + seen_ms) * found->percent / fmax(traced->busy_percent, 1),
                 left_ms + seen_ms);

        /* The devices have not had so much, so the samples have put it down to a line. */
        if (seen_ms == 0 && found->percent / 100 * period_ms(period) > 1.5 * left_ms)
            continue;
        losses_add_traced(
            &hearing->findings,
            (struct finding){found->code, .percent = percent_of(lost_ms, period_ms(hearing->period)),
                             .host = hearing->host->name, .source = *found->source ? found->source : NULL,
                             .lost_ms = lost_ms},
            found->message);
        left_ms += seen_ms - lost_ms;
    }
}
