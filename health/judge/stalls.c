/* Whether a job has stopped: for how long it has shown no sign of progress, against how long that may take.
 *
 * In the loop the signs are steps, launches and compiling. Real start-ups and last saves take many minutes,
 * so outside it the limit is ten times as long, and any work counts. A loop that polls shows none: it mostly
 * sleeps. */
#include "health/judge/hearing.h"
#include "health/stacks/stacks.h"

enum {
    USUAL_STEPS = 10,
    OUTSIDE_FACTOR = 10,
    OVERDUE_MS = 5000,
    EXCUSE_MS = 2000,
    SETTLED_MS = 2000, /* after so long, a host's sample is of the hang and not of its last step */
    MOVED_BYTES_PER_MS = 100,
};

#define POLLING_SHARE 0.8

struct watch {
    struct hearing *hearing;
    int64_t after_ms;
    int64_t *seen_ms; /* when the thread was last at each of the user's lines */
    struct period gap;
    double slept_ms;
    int64_t second_step_ms, stepped_ms, longest_wait_ms;
    const char *doing; /* the last sign, if that was no step */
};

static bool is_in_loop(const struct watch *watch, size_t at)
{
    const struct hearing *hearing = watch->hearing;

    return hearing->moments[at].phase == PHASE_LOOP &&
           hearing->host->samples[at].end_ms >= watch->second_step_ms &&
           loop_holds(&hearing->loop, hearing->host->samples[at].leaf);
}

static bool is_at_work(const struct recorded_host *host, int64_t at_ms)
{
    const struct gauge *gauge = host_gauge_at(host, at_ms);

    return gauge && (5 * (gauge->cpu_ms + gauge->children_cpu_ms) > gauge->ms ||
                     gauge->moved_bytes > MOVED_BYTES_PER_MS * gauge->ms);
}

static const char *sign_outside_loop(struct watch *watch, size_t at)
{
    const struct sample *sample = &watch->hearing->host->samples[at];
    const struct node *line = node_users_frame(sample->leaf);

    /* A notebook's kernel between two cells has nothing to get on with. */
    if (!line || watch->hearing->moments[at].is_busy || is_at_work(watch->hearing->host, sample->end_ms))
        return "at work";

    const bool is_new = sample->end_ms - watch->seen_ms[line->number] > OUTSIDE_FACTOR * watch->after_ms;

    watch->seen_ms[line->number] = sample->end_ms;
    return is_new ? "at work" : NULL;
}

static const char *sign_in(struct watch *watch, size_t at)
{
    const struct sample *sample = &watch->hearing->host->samples[at];
    const bool polls = watch->slept_ms + (sample_sleeps(sample) ? sample->ms : 0) >=
                       POLLING_SHARE * (period_ms(watch->gap) + sample->ms);

    if (activity_of(sample) == ACTIVITY_COMPILE && !(polls && watch->hearing->moments[at].is_op))
        return "compiling";
    if (sample->is_traced && (!sample->leaf || (sample->is_late && sample->ms >= SECOND_MS)))
        return "being traced";
    if ((!polls && (sample->saw_program || sample->saw_op)) ||
        (sample->saw_program && at > 0 && sample[-1].saw_program))
        return "running other programs, as in an evaluation";
    if (sample->end_ms <= watch->hearing->host->deaf_until_ms && sample->devices == DEVICES_UNKNOWN &&
        sample->cpu_ms > 0)
        return "launching more programs than can be counted";
    return is_in_loop(watch, at) ? NULL : sign_outside_loop(watch, at);
}

/* A loop that keeps waiting for its results has shown how long that takes. Any other may be as far ahead of
 * its devices as JAX lets it. */
static double queued_work_ms(const struct watch *watch, size_t at)
{
    const struct hearing *hearing = watch->hearing;
    const struct sample *sample = &hearing->host->samples[at];
    const bool is_other = sample->running > PROGRAM_EAGER && sample->running < hearing->host->program_count &&
                          hearing->program_calls[sample->running];
    const bool is_pace_unknown = loop_steps_at(&hearing->loop, sample->end_ms) <= RUN_AHEAD_STEPS &&
                                 watch->stepped_ms - hearing->loop.period.from_ms < SECOND_MS && sample->leaf;

    if (!hearing->moments[at].is_busy && sample->leaf)
        return 0;
    if (is_other || is_pace_unknown)
        return OUTSIDE_FACTOR * (double)watch->after_ms;
    return fmax(2 * (double)watch->longest_wait_ms,
                hearing->queue_fills ? RUN_AHEAD_STEPS * hearing->loop.mean_ms : 0);
}

static bool is_too_long(const struct watch *watch, size_t at, struct period gap, int64_t after_ms)
{
    const struct hearing *hearing = watch->hearing;

    if (after_ms <= 0 || period_ms(gap) < (double)after_ms)
        return false;
    if (!is_in_loop(watch, at))
        return period_ms(gap) >= OUTSIDE_FACTOR * (double)after_ms;

    const struct program *steps = hearing->loop.steps;
    const size_t next = program_mark_after(steps, gap.from_ms);

    if (period_ms(gap) <= (double)hearing->host->resolution_ms && next < steps->mark_count &&
        !program_waited_before(steps, next))
        return false;

    const double step_ms =
        loop_mean_ms(&hearing->loop, (struct period){gap.from_ms - MINUTE_MS, gap.from_ms});

    return period_ms(gap) >= fmax(USUAL_STEPS * step_ms, queued_work_ms(watch, at));
}

/* While one host compiles or evaluates, the others wait for it. */
static int64_t last_sign_of_others(const struct hearing *hearing, struct period gap)
{
    int64_t latest_ms = gap.from_ms;

    FOREACH_HOST_OF_JOB(host, hearing) {
        for (size_t i = host_sample_after(host, gap.to_ms);
             host != hearing->host && i-- > 0 && host->samples[i].end_ms > latest_ms + SETTLED_MS / 2;)
            if (activity_of(&host->samples[i]) == ACTIVITY_COMPILE || host->samples[i].saw_program ||
                (!hearing->loop.steps && activity_of(&host->samples[i]) != ACTIVITY_JOIN &&
                 is_at_work(host, host->samples[i].end_ms)))
                latest_ms = host->samples[i].end_ms;
    }
    return latest_ms;
}

/* The stacks that a host took during the hang, or else its last sample. */
static void add_host(const struct hearing *hearing, const struct recorded_host *host, struct period gap,
                     struct stacks *stacks)
{
    const size_t after = host_sample_after(host, gap.to_ms);
    const struct node *leaf = after ? host->samples[after - 1].leaf : NULL, *line = node_users_frame(leaf);
    AUTO_BUFFER struct buffer frames = {0};

    if (host->until_ms < gap.to_ms - SILENCE_MS && hearing->is_live) {
        stacks_add_silent(stacks, host->name);
    } else if (host->stacks.count && host->stacks_ms > gap.from_ms + SETTLED_MS / 2 &&
               host->stacks_ms <= gap.to_ms + SECOND_MS &&
               (!line || text_equal(host->stacks.all[0].place.source, line->source) ||
                sample_sleeps(&host->samples[after - 1]) ||
                activity_of(&host->samples[after - 1]) == ACTIVITY_OP)) {
        stacks_add(stacks, host->name, host->index, &host->stacks);
    } else if (leaf && leaf->key.parent) {
        for (const struct node *frame = leaf->key.parent; frame; frame = frame->key.parent)
            buffer_print(&frames, "%s\t%s\t%s\n", node_is_users(frame) ? "u" : "l", node_function(frame),
                         frame->source);

        struct thread loop = {
            "MainThread",
            THREAD_LOOP,
            {node_function(line ? line : leaf->key.parent), line ? line->source : "", leaf->key.activity},
            frames.data};

        stacks_add(stacks, host->name, host->index, &(struct threads){1, &loop});
    } else {
        stacks_add_unable(stacks, host->name);
    }
}

static const struct exception *find_dead_thread(const struct hearing *hearing, int64_t before_ms)
{
    const struct exception *found = NULL;

    FOREACH_HOST_OF_JOB(host, hearing) {
        for (size_t i = 0; i < host->exception_count; i++)
            found = host->exceptions[i].at_ms < before_ms && host->exceptions[i].thread.role != THREAD_LOOP
                        ? &host->exceptions[i]
                        : found;
    }
    return found;
}

static void explain(struct hearing *hearing, struct period gap, struct trouble *trouble)
{
    const bool is_pathways = text_equal(hearing->host->platform, "pathways");
    const struct exception *dead = find_dead_thread(hearing, gap.to_ms);
    struct stacks *stacks = stacks_new(true, is_pathways);
    struct standstill standstill;

    FOREACH_HOST_OF_JOB(host, hearing) {
        if (host->presence != SEEN_LEFT || host->presence_ms > gap.from_ms)
            add_host(hearing, host, gap, stacks);
    }
    stacks_judge(stacks, &standstill);
    for (size_t i = 0; i < standstill.host_count; i++)
        json_array_append_new(trouble->hosts, json_text(standstill.hosts[i]));
    trouble->source = text_copy(*standstill.source ? standstill.source : NULL);
    trouble->stacks = stacks_to_json(stacks, true);
    trouble->is_in_devices = standstill.awaits_devices && !dead;
    trouble->explanation = text_trim(text_format(
        "%s %s", standstill.finding,
        dead ? words_of("Thread %s died in %s, with %s.", dead->thread.name, LINE(&dead->thread.place),
                        dead->name)
                   .text
        : is_pathways && standstill.awaits_devices
            ? "The stacks cover only the Pathways head, so read the logs of the proxy and the workers."
            : standstill.advice));
    stacks_free(stacks);
}

static void add_stall(struct watch *watch, size_t at, struct period gap, bool lasts)
{
    struct hearing *hearing = watch->hearing;
    struct trouble *trouble = hearing_add_trouble(hearing, INCIDENT_STALL, NULL, NULL, "%s", "");

    trouble->is_state = true;
    trouble->lasts = lasts;
    APPEND(trouble->repeats, trouble->repeat_count) =
        (struct repeat){gap.from_ms, gap.to_ms, 1, 0, period_ms(gap)};
    trouble->headline = text_format("The job %s no %s for %s.", lasts ? "has made" : "made",
                                    is_in_loop(watch, at) ? "step" : "progress", DURATION(period_ms(gap)));
    if (hearing->host->off[OFF_RECORDER])
        trouble->explanation = text_copy("Without the recorder there are no stacks, and a long compilation "
                                         "or evaluation would look the same.");
    else if (lasts || !hearing->is_live)
        explain(hearing, gap, trouble);
    FOREACH_SAMPLE(each, hearing, gap) {
        hearing->moments[each].heading = HEADING_STALL;
    }
}

static void close_gap(struct watch *watch, size_t at, int64_t next_ms)
{
    struct period gap = watch->gap;

    if (at > 0 && is_too_long(watch, at - 1, gap, watch->after_ms)) {
        gap.from_ms = last_sign_of_others(watch->hearing, gap);
        if (is_too_long(watch, at - 1, gap, watch->after_ms))
            add_stall(watch, at - 1, gap, false);
    } else if (at > 0 && watch->hearing->moments[at - 1].phase == PHASE_LOOP && !watch->doing &&
               (watch->hearing->moments[at - 1].waits || !watch->hearing->host->samples[at].leaf)) {
        watch->longest_wait_ms = MAX(watch->longest_wait_ms, gap.to_ms - gap.from_ms);
    }
    watch->gap = (struct period){next_ms, next_ms};
    watch->slept_ms = 0;
}

/* A host that has just hung up is about to be a crash, and one that has not told of the hang yet may be its
 * cause. */
static bool are_all_heard(const struct hearing *hearing, struct period gap)
{
    FOREACH_HOST_OF_JOB(host, hearing) {
        const bool is_silent = host->until_ms < hearing->now_ms - SILENCE_MS;

        if (host->presence == SEEN_CLOSING || (host_is_there(host) && host->exit.at_ms) ||
            (host_is_there(host) && !is_silent && host->until_ms < MIN(gap.from_ms + SETTLED_MS, gap.to_ms)))
            return false;
    }
    return true;
}

static void judge_the_present(struct watch *watch)
{
    struct hearing *hearing = watch->hearing;
    const size_t last = hearing->host->sample_count - 1;
    const bool is_there = host_is_there(hearing->host) && hearing->is_live;
    const bool has_compiled = text_equal(watch->doing, "compiling") && period_ms(watch->gap) >= SECOND_MS;
    struct period gap = watch->gap;

    if (is_there && gap.to_ms < hearing->now_ms - SILENCE_MS)
        gap.to_ms = hearing->now_ms;
    if (period_ms(gap) >= (double)MIN(OVERDUE_MS, watch->after_ms))
        gap.from_ms = last_sign_of_others(hearing, gap);
    hearing->quiet = (struct quiet){gap.from_ms, NULL, false, is_in_loop(watch, last)};
    hearing->quiet.is_overdue = hearing->quiet.is_in_loop && is_too_long(watch, last, gap, OVERDUE_MS);
    if (hearing->quiet.is_in_loop && period_ms(gap) < OVERDUE_MS &&
        (double)(gap.to_ms - watch->stepped_ms) > fmax(EXCUSE_MS, 2 * hearing->loop.mean_ms))
        hearing->quiet.excuse = watch->doing && !has_compiled      ? watch->doing
                                : gap.from_ms > watch->gap.from_ms ? "waiting for another host"
                                                                   : NULL;
    if (is_too_long(watch, last, gap, watch->after_ms) && (!is_there || are_all_heard(hearing, gap)))
        add_stall(watch, last, gap, is_there);
}

static int64_t second_step_ms(const struct loop_found *loop)
{
    for (size_t i = 0; loop->steps && i < loop->steps->mark_count; i++)
        if (loop_steps_at(loop, loop->steps->marks[i].at_ms) > 1)
            return loop->steps->marks[i].at_ms;
    return INT64_MAX;
}

void ask_of_stalls(struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;
    AUTO_FREE int64_t *seen_ms = memory_new(hearing->recording->paths.count + 1, sizeof *seen_ms);
    struct watch watch = {
        hearing, host->stall_after_ms >= 0 ? host->stall_after_ms : hearing->recording->stall_after_ms,
        seen_ms, .second_step_ms = second_step_ms(&hearing->loop)};

    if (host->sample_count == 0)
        return;
    watch.gap = (struct period){host->samples[0].end_ms, host->samples[0].end_ms};
    /* A service that has restarted knows of the last step, but has no sample from then. */
    if (loop_steps_at(&hearing->loop, watch.gap.from_ms) > 1 &&
        program_last(hearing->loop.steps).at_ms < watch.gap.from_ms)
        watch.gap.from_ms = watch.stepped_ms = program_last(hearing->loop.steps).at_ms;
    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        const struct sample *sample = &host->samples[at];
        const bool is_after_hole = at > 0 && sample->end_ms - sample->ms > sample[-1].end_ms;
        const char *sign = hearing->moments[at].stepped || is_after_hole ? NULL : sign_in(&watch, at);

        if (hearing->moments[at].stepped) {
            const size_t next = program_mark_after(hearing->loop.steps, sample->end_ms);

            watch.stepped_ms = hearing->loop.steps->marks[next - 1].at_ms;
            close_gap(&watch, at, watch.stepped_ms);
        } else if (sign || is_after_hole) {
            close_gap(&watch, at, sample->end_ms);
        }
        watch.doing = sign || hearing->moments[at].stepped ? sign : watch.doing;
        watch.gap.to_ms = sample->end_ms;
        watch.slept_ms += !sign && sample_sleeps(sample) ? sample->ms : 0;
    }
    judge_the_present(&watch);
}

char *standstill_explain(struct hearing *hearing)
{
    const struct period gap = {hearing->quiet.since_ms, hearing->host->until_ms};
    struct trouble trouble = {.hosts = json_array()};

    if (gap.from_ms && period_ms(gap) >= OVERDUE_MS && hearing->host->stall_after_ms != 0)
        explain(hearing, gap, &trouble);
    json_decref(trouble.hosts);
    json_decref(trouble.stacks);
    free(trouble.source);
    return trouble.explanation;
}

void find_stalls(struct hearing *hearing)
{
    for (size_t i = 0; i < hearing->judgement.trouble_count; i++) {
        const struct trouble *trouble = &hearing->judgement.troubles[i];

        if (trouble->kind != INCIDENT_STALL)
            continue;

        const struct period gap = {trouble->repeats->began_ms, trouble->repeats->ended_ms};
        const struct finding finding = {"stalled",
                                        .host = json_string_value(json_array_get(trouble->hosts, 0)),
                                        .source = trouble->source, .advice = trouble->explanation,
                                        .lost_ms = period_ms(period_within(gap, hearing->period))};

        hearing_add_loss(hearing, finding, "a hang");
    }
}
