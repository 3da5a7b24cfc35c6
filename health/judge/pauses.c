/* Steps that take far longer than those around them, now and then. Pauses that come more often than about
 * every 40 steps are a part of the job's pace, and so are left to pace.c. */
#include "health/judge/hearing.h"
#include "health/stacks/stacks.h"

enum {
    LEAST_MS = 250,
    LEAST_GC_MS = 100,
    ALONE_MS = 1000, /* one pause that loses so much is an incident by itself, unless it is a save */
    LEAST_REPEATS = 3,
};

#define SLOW_SAVING_SHARE 0.1

struct pause {
    struct period period;
    int64_t step;
    double lost_ms, usual_ms;
    const struct call *call; /* NULL if the loop waits for its devices */
    bool is_rare, is_taken;
};

static bool may_be_pause(const struct hearing *hearing, size_t at)
{
    const struct moment *moment = &hearing->moments[at];

    return !hearing->host->samples[at].is_traced && moment->heading != HEADING_COMPILE &&
           moment->heading != HEADING_EVALUATION && moment->heading != HEADING_STALL;
}

/* The devices may have had work left from every step since the loop last caught up with them. */
static double queued_ms(const struct hearing *hearing, const struct pause *pause)
{
    const struct sample *samples = hearing->host->samples;
    int64_t steps = 0;

    for (size_t at = host_sample_after(hearing->host, pause->period.from_ms);
         at-- > 0 && steps < RUN_AHEAD_STEPS;) {
        steps = pause->step - loop_steps_at(&hearing->loop, samples[at].end_ms);
        if (activity_of(&samples[at]) == ACTIVITY_DEVICE ||
            (!hearing->moments[at].is_busy && !hearing->is_blind))
            break;
    }
    return (double)steps * hearing->loop.mean_ms;
}

/* Finds the call that took most of a long gap between steps. */
static bool examine(const struct hearing *hearing, struct pause *pause, double *ms)
{
    double busy_ms = 0;

    memset(ms, 0, (hearing->call_count + 1) * sizeof *ms);
    FOREACH_SAMPLE(at, hearing, pause->period) {
        const struct moment *moment = &hearing->moments[at];
        const bool is_hosts = moment->call && !moment->waits && moment->heading != HEADING_COMPUTE;

        if (may_be_pause(hearing, at))
            *(is_hosts ? &ms[moment->call->number] : &busy_ms) += hearing->host->samples[at].ms;
    }
    for (size_t i = 0; i < hearing->call_count; i++)
        if (ms[i] > (pause->call ? ms[pause->call->number] : pause->lost_ms / 3))
            pause->call = hearing->calls[i];
    pause->lost_ms =
        fmin(pause->lost_ms, (pause->call ? ms[pause->call->number] : busy_ms) + LEAST_GC_MS / 2.0);
    return pause->lost_ms >=
           fmax(pause->usual_ms, pause->call && pause->call->kind == CALL_GC ? LEAST_GC_MS : LEAST_MS);
}

static size_t find_long_steps(const struct hearing *hearing, struct pause **out)
{
    const struct loop_found *loop = &hearing->loop;
    const struct mark *marks = loop->steps->marks;
    AUTO_FREE double *ms = memory_new(hearing->call_count + 1, sizeof *ms);
    size_t count = 0;

    for (size_t i = MAX(program_mark_after(loop->steps, hearing->host->until_ms - REPEATS_MS), 1);
         i < loop->steps->mark_count; i++) {
        struct pause pause = {{marks[i - 1].at_ms, marks[i].at_ms}, marks[i - 1].count - loop->skipped};

        if (period_ms(pause.period) < LEAST_GC_MS || pause.step <= WARM_UP_STEPS)
            continue;
        pause.usual_ms =
            loop_mean_ms(loop, (struct period){marks[i > 8 ? i - 8 : 0].at_ms, pause.period.from_ms});
        pause.usual_ms = fmin(pause.usual_ms, loop->mean_ms);
        pause.lost_ms =
            period_ms(pause.period) - (double)(marks[i].count - marks[i - 1].count) * pause.usual_ms;
        if (pause.lost_ms >= fmax(LEAST_GC_MS, pause.usual_ms) && examine(hearing, &pause, ms))
            APPEND(*out, count) = pause;
    }
    return count;
}

/* Pauses that are barely long enough to count are noticed only now and then, and would seem rare. */
static bool is_usual_visit(const struct hearing *hearing, const struct pause *pause)
{
    const struct call *call = pause->call;

    return call && !call->is_saving &&
           call->later.visits * RUN_AHEAD_STEPS > count_unthinned_steps(hearing) &&
           pause->lost_ms < 2 * call->later.ms / (double)call->later.visits;
}

static bool has_neighbour(const struct pause *all, size_t count, size_t at)
{
    for (size_t i = at; i-- > 0 && all[at].step - all[i].step < RUN_AHEAD_STEPS;)
        if (all[i].call == all[at].call)
            return true;
    for (size_t i = at + 1; i < count && all[i].step - all[at].step < RUN_AHEAD_STEPS; i++)
        if (all[i].call == all[at].call)
            return true;
    return false;
}

/* The host whose own work the others waited for, or NULL. */
static const struct recorded_host *find_cause_elsewhere(struct hearing *hearing, const struct pause *pause,
                                                        struct subject *subject)
{
    FOREACH_HOST_OF_JOB(host, hearing) {
        const size_t middle = host_sample_after(host, (pause->period.from_ms + pause->period.to_ms) / 2);

        if (host != hearing->host && middle > 0 && middle < host->sample_count &&
            !sample_seems_busy(&host->samples[middle]) &&
            subject_on_host(hearing, host, pause->period, subject) > 0.6)
            return host;
    }
    return NULL;
}

static bool is_worth_an_incident(const struct trouble *trouble, bool is_saving, double least_alone_ms)
{
    for (size_t i = 0; i < trouble->repeat_count && !is_saving; i++)
        if (trouble->repeats[i].lost_ms >= least_alone_ms)
            return true;
    return trouble->repeat_count >= LEAST_REPEATS &&
           repeats_share(trouble) >= (is_saving ? SLOW_SAVING_SHARE : SLOW_SHARE);
}

static void add_trouble(struct hearing *hearing, const struct pause *latest, struct trouble found,
                        const struct recorded_host *host, const struct subject *subject)
{
    const bool is_saving =
        callee_saves(subject->callee) || (subject->line && text_starts(node_function(subject->line), "save"));

    if (!is_worth_an_incident(&found, is_saving,
                              (host_is_crowded(hearing->host, latest->period.to_ms) ? 2 : 1) * ALONE_MS)) {
        free(found.repeats);
        return;
    }

    struct trouble *trouble =
        hearing_add_trouble(hearing, INCIDENT_SLOW_STEP, subject->source, host, "pause\t%s\t%s",
                            subject->source ? subject->source : "", host ? host->name : "");

    trouble->repeats = found.repeats;
    trouble->repeat_count = found.repeat_count;
    trouble->lasts = repeats_still_slow(hearing, trouble);
    trouble->headline = text_format("A step took %s instead of %s, and the time goes to %s%s.",
                                    DURATION(latest->lost_ms + latest->usual_ms), DURATION(latest->usual_ms),
                                    subject->words.text, host ? hearing_on_host(hearing, host).text : "");
    trouble->explanation = text_format("%s. %s", repeats_describe(trouble).text,
                                       subject->advice ? subject->advice : ADVICE_FASTER);
    if (host && host->stacks_ms > latest->period.from_ms && host->stacks_ms < latest->period.to_ms)
        trouble->stacks = stacks_of_host(host->name, &host->stacks, text_equal(host->platform, "pathways"));
}

/* The pauses of one call, back as far as a lull that is far longer than their rhythm. */
static void ask_of_call(struct hearing *hearing, struct pause *all, size_t latest)
{
    const struct call *call = all[latest].call;
    AUTO_PROFILE struct profile profile = profile_new(hearing);
    const struct recorded_host *host = hearing->host;
    struct trouble found = {0};
    struct subject subject;

    for (size_t i = 0; i <= latest; i++) {
        if (all[i].call != call || !all[i].is_rare)
            continue;
        all[i].is_taken = true;
        if (found.repeat_count > 0 &&
            all[i].period.from_ms - found.repeats[found.repeat_count - 1].ended_ms > MINUTE_MS &&
            all[i].period.from_ms - found.repeats[found.repeat_count - 1].ended_ms >
                100 * (int64_t)all[i].lost_ms)
            found.repeat_count = 0;
        APPEND(found.repeats, found.repeat_count) =
            (struct repeat){all[i].period.from_ms, all[i].period.to_ms, 1, all[i].step, all[i].lost_ms};
        FOREACH_SAMPLE(at, hearing, all[i].period) {
            if (hearing->moments[at].call == call || !call)
                profile_add(&profile, hearing->host->samples[at].leaf, hearing->host->samples[at].ms);
        }
    }
    profile_sum(&profile);
    subject = subject_of(hearing, call, &profile,
                         (struct period){found.repeats->began_ms, all[latest].period.to_ms});

    const struct node *line = subject.line;

    host = call ? host : find_cause_elsewhere(hearing, &all[latest], &subject);
    if (!host)
        subject = (struct subject){words_of("waiting for the devices in %s", AT(line)), node_source(line),
                                   line, .advice = "If that comes again, take a trace that holds it."};
    if (host || (all[latest].lost_ms - queued_ms(hearing, &all[latest]) >= 2 * ALONE_MS &&
                 !host_is_crowded(hearing->host, all[latest].period.to_ms)))
        add_trouble(hearing, &all[latest], found, host, &subject);
    else
        free(found.repeats);
}

void ask_of_pauses(struct hearing *hearing)
{
    AUTO_FREE struct pause *pauses = NULL;
    const size_t count =
        hearing->loop.steps && hearing->loop.is_counted ? find_long_steps(hearing, &pauses) : 0;

    for (size_t i = 0; i < count; i++) {
        /* Saving is never a part of the pace. */
        if ((has_neighbour(pauses, count, i) && !(pauses[i].call && pauses[i].call->is_saving)) ||
            is_usual_visit(hearing, &pauses[i]))
            continue;
        /* Until enough steps have followed, it may be the first of many. */
        pauses[i].is_rare =
            hearing->loop.count - pauses[i].step >= RUN_AHEAD_STEPS || pauses[i].lost_ms >= ALONE_MS * 10;
        FOREACH_SAMPLE(at, hearing, pauses[i].period) {
            hearing->moments[at].is_pause =
                pauses[i].call && hearing->moments[at].call == pauses[i].call && !hearing->moments[at].waits;
        }
    }
    for (size_t i = count; i-- > 0 && hearing->is_live && hearing->host->stall_after_ms != 0;)
        if (pauses[i].is_rare && !pauses[i].is_taken)
            ask_of_call(hearing, pauses, i);
}
