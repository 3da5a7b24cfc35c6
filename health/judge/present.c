/* How a job is now, as GET /targets/{name} shows it: its last minute. */
#include "health/judge/hearing.h"

enum {
    MOST_TIME_ROWS = 10,
    SERIES_MS = 600000,
    POINT_MS = 1900,
    GONE_MS = 4000,
};

static json_t *positive_ms(double ms)
{
    return ms > 0 ? json_real(round(ms * 1000) / 1000) : json_null();
}

static json_t *positive_integer(int64_t value)
{
    return value > 0 ? json_integer(value) : json_null();
}

static json_t *series_to_json(const struct hearing *hearing)
{
    const struct program *steps = hearing->loop.steps;
    size_t from =
        program_mark_after(steps, MAX(hearing->host->until_ms - SERIES_MS, hearing->loop.period.from_ms));
    json_t *points = json_array();
    double longest_ms = 0;

    for (size_t i = from + 1; i < steps->mark_count; i++) {
        const struct mark *first = &steps->marks[from], *mark = &steps->marks[i];
        const double mean_ms = (double)(mark->at_ms - first->at_ms) / (double)(mark->count - first->count);
        const double gap_ms = (double)(mark->at_ms - mark[-1].at_ms),
                     others = (double)(mark->count - mark[-1].count - 1);

        /* The other steps between two marks are taken to be usual ones. */
        longest_ms = fmax(longest_ms,
                          fmax(gap_ms / (others + 1),
                               gap_ms - others * fmax(hearing->judgement.usual_ms, hearing->loop.mean_ms)));
        if (mark->at_ms - first->at_ms < POINT_MS && i + 1 < steps->mark_count)
            continue;
        json_array_append_new(points, json_pack("{so sI sf sf}", "at", time_to_json(mark->at_ms), "steps",
                                                (json_int_t)(mark->count - first->count), "ms",
                                                round(1000 * mean_ms) / 1000, "max_ms",
                                                round(1000 * fmax(longest_ms, mean_ms)) / 1000));
        from = i;
        longest_ms = 0;
    }
    return points;
}

static json_t *step_to_json(const struct hearing *hearing)
{
    const struct judgement *judgement = &hearing->judgement;

    if (!judgement->stepped_ms)
        return json_null();
    return json_pack("{so so so ss ss? so}", "count", positive_integer(judgement->steps), "ms",
                     positive_ms(judgement->step_ms), "usual_ms", positive_ms(judgement->usual_ms), "source",
                     loop_source(&hearing->loop), "at",
                     hearing->loop.main ? node_source(hearing->loop.main->frame) : NULL, "series",
                     series_to_json(hearing));
}

struct row {
    const struct node *line;
    enum activity activity;
    double ms;
};

static int longest_first(const void *a, const void *b)
{
    const struct row *x = a, *y = b;

    return x->ms != y->ms ? ORDER(y->ms, x->ms) : ORDER(x->line->number, y->line->number);
}

static enum activity public_activity(const struct sample *sample)
{
    const enum activity activity = activity_of(sample);

    return activity == ACTIVITY_OP     ? ACTIVITY_DISPATCH
           : activity == ACTIVITY_JOIN ? ACTIVITY_WAIT
           : activity > ACTIVITY_WAIT  ? ACTIVITY_HOST
                                       : activity;
}

static json_t *time_to_rows(const struct hearing *hearing)
{
    AUTO_FREE struct row *rows = NULL;
    json_t *list = json_array();
    size_t count = 0;
    double all_ms = 0;

    FOREACH_SAMPLE(at, hearing, hearing->period) {
        const struct sample *sample = &hearing->host->samples[at];
        const struct node *line = node_users_frame(sample->leaf) ? node_users_frame(sample->leaf)
                                  : sample->leaf                 ? sample->leaf->key.parent
                                                                 : NULL;
        size_t i = 0;

        while (line && i < count &&
               (rows[i].line->source != line->source || rows[i].activity != public_activity(sample)))
            i++;
        if (line && i == count)
            APPEND(rows, count) = (struct row){line, public_activity(sample)};
        if (line)
            rows[i].ms += sample->ms;
        all_ms += sample->ms;
    }
    SORT(rows, count, longest_first);
    for (size_t i = 0; i < MIN(count, MOST_TIME_ROWS) && rows[i].ms > 0; i++)
        json_array_append_new(list, json_pack("{ss ss? ss sf}", "name", node_function(rows[i].line), "source",
                                              node_source(rows[i].line), "activity",
                                              activity_names[rows[i].activity], "percent",
                                              round(1000 * rows[i].ms / all_ms) / 10));
    return list;
}

static json_t *memory_to_json(const struct recorded_host *host)
{
    const struct gauge *gauge = host ? host_gauge_at(host, INT64_MAX) : NULL;

    if (!gauge)
        return json_null();
    return json_pack("{ss so so so so}", "host", host->name, "host_bytes",
                     positive_integer(gauge->bytes[MEMORY_HOST]), "host_limit_bytes",
                     positive_integer(host->limit_bytes[MEMORY_HOST]), "device_bytes",
                     positive_integer(gauge->bytes[MEMORY_DEVICE]), "device_limit_bytes",
                     positive_integer(host->limit_bytes[MEMORY_DEVICE]));
}

static json_t *recorder_to_json(const struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;
    const bool is_there = hearing->host_count > 0 && host_is_there(host);
    json_t *off = json_array();

    for (enum part_off part = 0; part < OFF_COUNT; part++) {
        const char *reason = !is_there ? (part == OFF_RECORDER ? "No host is connected." : NULL)
                             : part == OFF_DEVICES && hearing->recording->traced.doubted_ms
                                 ? "A trace contradicted what the samples said of the devices."
                                 : host->off[part];

        if (reason)
            json_array_append_new(off, json_pack("{ss ss}", "part", part_off_names[part], "reason", reason));
    }
    return json_pack("{sb so}", "on", is_there && !host->off[OFF_RECORDER], "off", off);
}

struct visits {
    int64_t last_ms, longest_gap_ms, stretches;
    double ms;
};

/* A cost is gone once it has stayed away for far longer than it ever did. One long pause may be the first of
 * many, so it stays for its minute. A pace is gone once the job has left it, with the shares that went with
 * it. */
static int64_t end_of_what_is_gone(const struct hearing *hearing, struct period period)
{
    AUTO_FREE struct visits *calls = memory_new(hearing->call_count + 1, sizeof *calls);
    const struct slowdown *slowdown = &hearing->slowdown;
    int64_t end_ms = !slowdown->lasts   ? slowdown->period.to_ms
                     : slowdown->creeps ? 0
                                        : slowdown->period.from_ms;

    FOREACH_SAMPLE(at, hearing, period) {
        const struct moment *moment = &hearing->moments[at];
        const struct sample *sample = &hearing->host->samples[at];

        end_ms = moment->heading == HEADING_STALL ? MAX(end_ms, sample->end_ms) : end_ms;
        if (!moment->call || !moment_is_lost(moment))
            continue;

        struct visits *call = &calls[moment->call->number];

        call->longest_gap_ms = call->last_ms ? MAX(call->longest_gap_ms, sample->end_ms - call->last_ms) : 0;
        call->stretches += moment->stepped || call->last_ms != sample->end_ms - sample->ms;
        call->last_ms = sample->end_ms;
        call->ms += sample->ms;
    }
    for (size_t i = 0; i < hearing->call_count; i++)
        if (calls[i].stretches >= 3 && percent_of(calls[i].ms, period_ms(period)) > HEALTHY_PERCENT &&
            period.to_ms - calls[i].last_ms > GONE_MS + 3 * calls[i].longest_gap_ms)
            end_ms = MAX(end_ms, calls[i].last_ms);
    return hearing_lasting(hearing, INCIDENT_STALL) ? 0 : end_ms;
}

/* Once the loop runs, the start-up and the first steps, which compile, are no part of how the job is. */
static struct period last_minute(const struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;
    const struct program *steps = hearing->loop.steps;
    struct period period = {MAX(host->until_ms - MINUTE_MS,
                                host->sample_count ? host->samples[0].end_ms - host->samples[0].ms : 0),
                            host->until_ms};

    for (size_t i = 0; steps && hearing->quiet.is_in_loop && i < steps->mark_count; i++) {
        period.from_ms = MAX(period.from_ms, steps->marks[i].at_ms);
        if (steps->marks[i].count - hearing->loop.skipped >= 2)
            break;
    }
    if (hearing->quiet.is_in_loop)
        period.from_ms = MAX(period.from_ms, end_of_what_is_gone(hearing, period));
    return period;
}

/* Steps that are longer than the period are timed from before it. */
static int64_t first_step_from(const struct loop_found *loop, int64_t from_ms)
{
    const size_t next = program_mark_after(loop->steps, from_ms - 1);

    return next + 1 < loop->steps->mark_count ? loop->steps->marks[next].at_ms : from_ms;
}

struct judgement judge_health(const struct recording *recording, int64_t now_ms)
{
    AUTO(hearing_close) struct hearing hearing;
    struct judgement *judgement = &hearing.judgement;

    hearing_open(&hearing, recording, now_ms, true);
    hearing_find(&hearing, last_minute(&hearing));
    judgement->heard_ms = host_is_there(hearing.host) && hearing.host->until_ms < now_ms - SILENCE_MS
                              ? now_ms
                              : hearing.host->until_ms;
    judgement->progressed_ms = host_is_there(hearing.host) ? hearing.quiet.since_ms : 0;
    if (hearing.loop.steps && hearing.loop.is_counted) {
        const int64_t from_ms =
            MAX(hearing.period.from_ms, hearing.slowdown.lasts ? hearing.slowdown.period.from_ms : 0);

        judgement->steps = hearing.loop.count;
        judgement->stepped_ms = program_last(hearing.loop.steps).at_ms;
        judgement->step_ms =
            loop_mean_ms(&hearing.loop, (struct period){first_step_from(&hearing.loop, from_ms), INT64_MAX});
    }
    FOREACH_HOST_OF_JOB(host, &hearing) {
        judgement->is_running |= host_is_there(host);
    }
    judgement->is_on_cpu = text_equal(hearing.host->platform, "cpu");
    verdict_on_health(&hearing);

    const double busy = sight_of(&hearing, hearing.period).busy_percent;
    const struct recorded_host *fullest = judge_fullest_host(recording);

    judgement->details = json_pack(
        "{so so ss? so so so so? so}", "step", step_to_json(&hearing), "time", time_to_rows(&hearing),
        "time_host", hearing.host_count ? hearing.host->name : NULL, "memory", memory_to_json(fullest),
        "recorder", recorder_to_json(&hearing), "findings", findings_to_json(&hearing.findings),
        "devices_busy_percent", busy >= 0 ? json_percent(busy) : NULL, "programs",
        programs_to_json(&hearing, hearing.period));

    judgement->period_ms = period_ms(hearing.period);
    judgement->findings = hearing.findings;
    hearing.findings = (struct findings){0};

    const struct judgement result = *judgement;

    *judgement = (struct judgement){0};
    return result;
}
