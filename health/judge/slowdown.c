/* Why steps have slowed. What a usual step does is taken away first, so the call is the one that has grown.
 */
#include "health/judge/hearing.h"

/* Steps that only dispatch work take microseconds, and their jitter is no slowdown. */
#define LEAST_SLOWDOWN_MS 1.0
#define LEAST_STRIDES 3

struct growth {
    double idle_ms, all_ms, waited_ms; /* in a step */
};

static double steps_in(const struct hearing *hearing, struct period period)
{
    return (double)MAX(loop_steps_in(&hearing->loop, period), 1);
}

static bool counts(const struct hearing *hearing, size_t at)
{
    return hearing->moments[at].call && moment_is_of_pace(hearing, at) &&
           !hearing->host->samples[at].is_traced;
}

static void add_period(const struct hearing *hearing, struct period period, double sign,
                       struct growth *growths)
{
    const double weight = sign / steps_in(hearing, period);

    FOREACH_SAMPLE(at, hearing, period) {
        const struct moment *moment = &hearing->moments[at];
        const double ms = weight * hearing->host->samples[at].ms;

        if (counts(hearing, at)) {
            growths[moment->call->number].all_ms += ms;
            growths[moment->call->number].idle_ms += moment->heading == HEADING_HOST ? ms : 0;
            growths[moment->call->number].waited_ms +=
                moment->waits && activity_of(&hearing->host->samples[at]) == ACTIVITY_DEVICE ? ms : 0;
        }
    }
}

/* An edit between two attempts moves lines, so the same function will do. */
static double earlier_ms_at(const struct earlier *earlier, const struct node *line)
{
    double ms = 0;

    for (size_t i = 0; i < earlier->work_count && line; i++) {
        if (text_equal(earlier->work[i].place.source, line->source))
            return (double)earlier->work[i].us / 1000;
        if (text_equal(earlier->work[i].place.function, node_function(line)))
            ms = fmax(ms, (double)earlier->work[i].us / 1000);
    }
    return ms;
}

static void take_earlier_away(const struct hearing *hearing, struct growth *growths)
{
    for (size_t i = 0; i < hearing->call_count; i++) {
        if (growths[i].idle_ms <= 0)
            continue;

        AUTO_PROFILE struct profile profile = profile_new(hearing);

        FOREACH_SAMPLE(at, hearing, hearing->slowdown.period) {
            if (hearing->moments[at].call == hearing->calls[i] && !hearing->moments[at].is_busy)
                profile_add(&profile, hearing->host->samples[at].leaf, hearing->host->samples[at].ms);
        }
        profile_sum(&profile);
        growths[i].idle_ms -= earlier_ms_at(&hearing->recording->earlier,
                                            profile_hot_line(&profile, hearing->calls[i]->frame, 0.5));
    }
}

/* A call that takes no longer than it did, but now leaves the devices idle, has been exposed by a new wait.
 */
static const struct call *find_call(const struct hearing *hearing, bool *is_new_wait)
{
    AUTO_FREE struct growth *growths = memory_new(hearing->call_count + 1, sizeof *growths);
    const struct slowdown *slowdown = &hearing->slowdown;
    const struct call *idlest = NULL, *longest_wait = NULL;
    double idle_ms = 0;

    add_period(hearing, slowdown->period, 1, growths);
    add_period(hearing, slowdown->usual, -1, growths);
    if (slowdown->is_since_restart)
        take_earlier_away(hearing, growths);
    for (size_t i = 0; i < hearing->call_count; i++) {
        idle_ms += growths[i].idle_ms;
        idlest =
            growths[i].idle_ms > (idlest ? growths[idlest->number].idle_ms : 0) ? hearing->calls[i] : idlest;
        longest_wait = growths[i].waited_ms > (longest_wait ? growths[longest_wait->number].waited_ms : 0)
                           ? hearing->calls[i]
                           : longest_wait;
    }
    if (!idlest || idle_ms < 0.4 * slowdown->lost_ms / (double)MAX(slowdown->steps, 1))
        return NULL;
    *is_new_wait = longest_wait && growths[idlest->number].all_ms < growths[idlest->number].idle_ms / 2 &&
                   growths[longest_wait->number].waited_ms > growths[idlest->number].idle_ms / 4;
    return *is_new_wait ? longest_wait : idlest;
}

const struct call *slowdown_call(struct hearing *hearing)
{
    bool is_new_wait = false;

    return find_call(hearing, &is_new_wait);
}

static struct subject subject_of_growth(struct hearing *hearing, const struct call *call)
{
    const struct period periods[] = {hearing->slowdown.period, hearing->slowdown.usual};
    AUTO_PROFILE struct profile profile = profile_new(hearing);

    for (size_t i = 0; i < COUNT(periods); i++) {
        const double weight = (i ? -1 : 1) / steps_in(hearing, periods[i]);

        FOREACH_SAMPLE(at, hearing, periods[i]) {
            if (counts(hearing, at) && hearing->moments[at].call == call)
                profile_add(&profile, hearing->host->samples[at].leaf,
                            weight * hearing->host->samples[at].ms);
        }
    }
    profile_sum(&profile);
    return subject_of(hearing, call, &profile, periods[0]);
}

static struct subject find_subject(struct hearing *hearing, const struct recorded_host **host)
{
    bool is_new_wait = false;
    const struct call *call = find_call(hearing, &is_new_wait);
    struct subject subject = call ? subject_of_growth(hearing, call) : (struct subject){0};

    *host = call ? hearing->host : find_straggler(hearing, hearing->slowdown.period).host;
    if (!call && *host)
        subject_on_host(hearing, *host, hearing->slowdown.period, &subject);
    if (is_new_wait) {
        subject.words = words_of("a new wait for the devices in %s", AT(subject.line));
        subject.advice = "Read that result a step later, or only every so many steps.";
    } else if (!*host && hearing->host->off[OFF_RECORDER]) {
        subject = (struct subject){.advice = "Without the recorder no line is named. " ASK_WHY};
    } else if (!*host) {
        subject = (struct subject){words_of("waiting for the devices"), .advice = ASK_WHY};
    } else if (!subject.advice) {
        subject.advice = hearing->slowdown.creeps ? ADVICE_GROWTH : ADVICE_FASTER;
    }
    return subject;
}

/* A slowdown is one thing, unless it is made of pauses that the samples have each seen. */
static int64_t count_times(struct hearing *hearing)
{
    const struct call *call = slowdown_call(hearing);
    int64_t times = 0, last_step = -1;

    if (!call || !call->is_occasional || call->samples < 2 * call->visits)
        return 1;
    FOREACH_SAMPLE(at, hearing, hearing->slowdown.period) {
        if (hearing->moments[at].call != call)
            continue;

        const int64_t step = loop_steps_at(&hearing->loop, hearing->host->samples[at].end_ms);

        times += step != last_step;
        last_step = step;
    }
    return 2 * times < hearing->slowdown.steps ? times : 1;
}

void slowdown_explain(struct hearing *hearing)
{
    const struct slowdown *slowdown = &hearing->slowdown;
    const struct recorded_host *host;
    const struct subject subject = find_subject(hearing, &host);
    struct trouble *trouble =
        hearing_add_trouble(hearing, INCIDENT_SLOW_STEP, subject.source, host, "%s", "");

    trouble->is_state = true;
    trouble->is_in_devices = !host;
    trouble->lasts = slowdown->lasts && hearing->quiet.is_in_loop && host_is_there(hearing->host);
    APPEND(trouble->repeats, trouble->repeat_count) = (struct repeat){
        slowdown->period.from_ms, slowdown->period.to_ms, count_times(hearing), 0, slowdown->lost_ms};
    trouble->headline =
        text_format("Steps %s from %s%s to %s%s%s%s.", slowdown->creeps ? "keep slowing," : "slowed",
                    DURATION(slowdown->usual_ms), slowdown->is_since_restart ? " in the last attempt" : "",
                    DURATION(slowdown->ms), *subject.words.text ? ", and the time goes to " : "",
                    subject.words.text, host ? hearing_on_host(hearing, host).text : "");
    trouble->explanation = text_copy(subject.advice);
}

/* A stride may hold many steps, of which only one was long. So it takes several in a row, as it does steps.
 */
double judgement_slow_run(const struct judgement *judgement, double factor, int64_t steps, int64_t since_ms)
{
    const double limit_ms = fmax(factor * judgement->usual_ms, judgement->usual_ms + LEAST_SLOWDOWN_MS);
    struct stride run = {0};
    int64_t strides = 0;

    for (size_t i = 0; i < judgement->stride_count && judgement->usual_ms > 0; i++) {
        const struct stride *stride = &judgement->strides[i];
        const bool is_slow = stride->ms > limit_ms * (double)stride->steps;

        strides = is_slow ? strides + 1 : 0;
        run = is_slow ? (struct stride){stride->ended_ms, run.steps + stride->steps, run.ms + stride->ms}
                      : (struct stride){0};
        if (run.ended_ms > since_ms && run.steps >= steps && strides >= MIN(steps, LEAST_STRIDES))
            return run.ms / (double)run.steps;
    }
    /* A loop that runs ahead of its devices has one long step in each burst. */
    return judgement->slowed_ms > limit_ms && judgement->stepped_ms > since_ms ? judgement->slowed_ms : 0;
}
