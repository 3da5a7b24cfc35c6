/* Gives each sample its one heading. A line costs only the time in which the devices have no work. */
#include "health/judge/hearing.h"

/* What a dispatch may take: a fixed part, and one for each array. */
#define DISPATCH_MS 1.0
#define DISPATCH_MS_PER_LEAF 0.005

#define UNWINDING_MS 100

/* Of the loop's time. */
#define FULL_QUEUE_SHARE 0.1

/* Of the time in blocked launches. Behind a full queue, a few samples still find a wait for a result. */
#define STRAY_WAITS_SHARE 0.1

const char *const heading_names[HEADING_COUNT] = {"compute",     "host",       "start-up", "compiling",
                                                  "checkpoints", "evaluation", "stall",    "restarts",
                                                  "redone",      "unknown"};
const char *const heading_keys[HEADING_COUNT] = {"compute_ms",    "host_ms",       "startup_ms", "compile_ms",
                                                 "checkpoint_ms", "evaluation_ms", "stall_ms",   "restart_ms",
                                                 "redone_ms",     "unknown_ms"};

double dispatch_allowance_ms(const struct program *program)
{
    return DISPATCH_MS + DISPATCH_MS_PER_LEAF * (double)program->leaves;
}

/* A sample that had to wait for the GIL shows where Python let go of that, and not where it spent the time.
 */
static bool is_inside_launch(const struct sample *sample)
{
    return (activity_of(sample) == ACTIVITY_DISPATCH || activity_of(sample) == ACTIVITY_OP) &&
           !sample->is_late;
}

struct site {
    double ms, cpu_ms, allowed_ms;
    double after_ms; /* for which its programs were seen to run once their launch had returned */
};

/* JAX's own operations are counted together, so they share the last site. */
static struct site *site_of(const struct hearing *hearing, struct site *sites, const struct node *leaf)
{
    const struct node *frame = leaf->key.activity == ACTIVITY_OP ? NULL : launch_site(leaf);

    return &sites[frame ? frame->number : hearing->recording->paths.count];
}

static void add_programs(const struct hearing *hearing, struct site *sites)
{
    const struct recorded_host *host = hearing->host;
    AUTO_FREE double *running_ms = memory_new(host->program_count + 1, sizeof *running_ms);

    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        if (host->samples[at].devices == DEVICES_BUSY && host->samples[at].running < host->program_count)
            running_ms[host->samples[at].running] += host->samples[at].ms;
    }
    for (size_t i = PROGRAM_EAGER; i < host->program_count; i++) {
        const struct program *program = &host->programs[i];
        const struct node *frame = launch_site(program->frame);
        const bool is_jobs = program->kind == PROGRAM_JIT && frame;
        const int64_t launches =
            program_last(program).count - program_count_at(program, host->samples[0].end_ms - 1);
        struct site *site = &sites[frame ? frame->number : hearing->recording->paths.count];

        if (is_jobs || program->kind == PROGRAM_EAGER)
            site->allowed_ms += (double)launches * dispatch_allowance_ms(program);
        if (is_jobs)
            site->after_ms += running_ms[i];
    }
}

/* A launch that takes far longer than a dispatch is the devices' time: their queue is full, and the thread
 * sleeps; or they are CPUs, which run a program with few flops or with callbacks inside its launch. */
static void find_blocking_launches(struct hearing *hearing)
{
    AUTO_FREE struct site *sites = memory_new(hearing->recording->paths.count + 1, sizeof *sites);
    const struct sample *samples = hearing->host->samples;
    const bool is_cpu = text_equal(hearing->host->platform, "cpu");

    add_programs(hearing, sites);
    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        if (is_inside_launch(&samples[at]) && (hearing->is_blind || samples[at].devices != DEVICES_BUSY)) {
            site_of(hearing, sites, samples[at].leaf)->ms += samples[at].ms;
            site_of(hearing, sites, samples[at].leaf)->cpu_ms += samples[at].cpu_ms;
        }
    }
    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        if (is_inside_launch(&samples[at])) {
            const struct site *site = site_of(hearing, sites, samples[at].leaf);
            struct meaning *meaning = meaning_of(hearing, samples[at].leaf);

            meaning->runs_after = site->after_ms > site->ms / 4;
            meaning->blocks = site->allowed_ms > 0 && site->ms > site->allowed_ms &&
                              !hearing->host->deaf_ms && (is_cpu || site->cpu_ms < site->ms / 2);
        }
    }
}

/* On the CPU, one kind of program runs inside its launch. The other runs after it, and has begun only if it
 * has taken the loop's core before the launch could return: otherwise that is still at its arguments. */
static bool may_have_begun(struct hearing *hearing, const struct sample *sample)
{
    return text_equal(hearing->host->platform, "cpu") &&
           !(sample->is_unhindered && meaning_of(hearing, sample->leaf)->runs_after);
}

static void read_devices(struct hearing *hearing, const struct sample *sample, struct moment *moment)
{
    const enum devices devices = hearing->is_blind ? DEVICES_UNKNOWN : (enum devices)sample->devices;
    const bool blocks = is_inside_launch(sample) && meaning_of(hearing, sample->leaf)->blocks;
    const bool fetches = activity_of(sample) == ACTIVITY_DEVICE;

    moment->is_busy = devices == DEVICES_UNKNOWN
                          ? fetches || blocks
                          : devices == DEVICES_BUSY || (blocks && may_have_begun(hearing, sample));
    moment->waits = moment->is_busy && (fetches || is_inside_launch(sample));
}

/* Without a loop, the start-up ends with the first launch of a function of the job's. */
static int64_t end_of_start(const struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;
    int64_t first_ms = hearing->loop.steps ? hearing->loop.period.from_ms : INT64_MAX;

    for (size_t i = PROGRAM_EAGER + 1; i < host->program_count; i++) {
        const struct program *program = &host->programs[i];

        if (program->kind == PROGRAM_JIT &&
            (!hearing->loop.steps || (program->carries && loop_launches_often(&hearing->loop, program))))
            first_ms = MIN(first_ms, program->first_ms);
    }
    if (first_ms == INT64_MAX && (host->exit.at_ms || !host_is_there(host) || hearing->recording->exit.at_ms))
        return host->program_count > PROGRAM_EAGER ? host->programs[PROGRAM_EAGER].first_ms : host->began_ms;
    return first_ms;
}

static void place_samples(struct hearing *hearing)
{
    const struct loop_found *loop = &hearing->loop;
    const int64_t start_ms = end_of_start(hearing);

    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        const struct sample *sample = &hearing->host->samples[at];
        struct moment *moment = &hearing->moments[at];
        const bool is_in_period =
            loop->steps && sample->end_ms > loop->period.from_ms && sample->end_ms <= loop->period.to_ms;

        moment->phase = is_in_period ? PHASE_LOOP : sample->end_ms <= start_ms ? PHASE_START : PHASE_REST;
        read_devices(hearing, sample, moment);
        if (!sample->leaf)
            continue;

        struct meaning *meaning = meaning_of(hearing, sample->leaf);

        if (is_in_period && !meaning->calls[PHASE_LOOP])
            meaning->calls[PHASE_LOOP] = call_in_loop(hearing, sample->leaf);
        moment->call = is_in_period ? meaning->calls[PHASE_LOOP] : NULL;
        moment->is_op = activity_of(sample) == ACTIVITY_COMPILE
                            ? !sample_compiles_function(hearing, sample)
                            : activity_of(sample) == ACTIVITY_OP ||
                                  (sample->saw_op && !sample->saw_program && meaning->is_in_framework &&
                                   !callee_saves(meaning->callee) && activity_of(sample) == ACTIVITY_HOST);
    }
}

static void tally_calls(struct hearing *hearing)
{
    const struct program *steps = hearing->loop.steps;
    size_t next = program_mark_after(steps, hearing->loop.period.from_ms - 1);

    FOREACH_SAMPLE(at, hearing, hearing->loop.period) {
        const struct sample *sample = &hearing->host->samples[at];
        struct moment *moment = &hearing->moments[at];
        struct call *call = moment->call;

        for (; next < steps->mark_count && steps->marks[next].at_ms <= sample->end_ms; next++)
            moment->stepped = true;
        if (!call || sample_compiles_function(hearing, sample))
            continue;
        call->ms += sample->ms;
        call->op_ms += moment->is_op ? sample->ms : 0;
        call->device_ms += !moment->is_op && moment->waits ? sample->ms : 0;
        call->eager_ms += moment->is_busy && sample->running == PROGRAM_EAGER ? sample->ms : 0;
        call->saving_ms += callee_saves(meaning_of(hearing, sample->leaf)->callee) ? sample->ms : 0;
        call_note_sample(hearing, call, sample, next);
    }
}

/* A library's loop, such as Keras's evaluate, launches the same program whoever calls it. */
static bool is_in_loop_of(const struct program *program, const struct node *leaf)
{
    const struct node *loop = program->frame;

    while (loop && !node_is_users(loop) && !(loop->loop && loop->owner == OWNER_LIBRARY))
        loop = loop->key.parent;
    while (loop && leaf && leaf->key.name != loop->key.name)
        leaf = leaf->key.parent;
    return loop && leaf && !node_is_users(loop);
}

static void place_programs(struct hearing *hearing)
{
    for (size_t i = PROGRAM_EAGER + 1; i < hearing->host->program_count; i++) {
        const struct program *program = &hearing->host->programs[i];

        if (program->kind != PROGRAM_JIT || !program->frame || loop_launches_often(&hearing->loop, program))
            continue;

        struct call *call = call_in_loop(hearing, program->frame);

        call->has_program = true;
        hearing->program_calls[i] = call;
    }
    FOREACH_SAMPLE(at, hearing, hearing->loop.period) {
        const struct sample *sample = &hearing->host->samples[at];

        if (sample->running < hearing->host->program_count && hearing->program_calls[sample->running] &&
            hearing->moments[at].call &&
            is_in_loop_of(&hearing->host->programs[sample->running], sample->leaf))
            hearing->moments[at].call->has_program = true;
    }
}

/* A beat alone makes no evaluation: an optimizer has one too, where gradients are accumulated. */
static void judge_call(const struct hearing *hearing, struct call *call)
{
    const bool is_long = call_is_too_long_for_every_step(hearing, call);
    const bool computes = call->op_ms > (call->ms - call->device_ms) / 2 || call->eager_ms > call->ms / 2;

    call->is_occasional = call->kind == CALL_LINE && (is_long || call_keeps_a_beat(call));
    call->is_saving = call->saving_ms > call->ms / 2;
    call->is_evaluation =
        call->kind == CALL_LINE && !call->is_saving && (call->has_program || (is_long && computes));
}

/* A loop that waits for its result in every step has no queue, however slow its launches. Where the devices
 * are not seen, only that keeps all of its own work from passing for hidden. */
static bool finds_full_queue(const struct hearing *hearing)
{
    double blocked_ms = 0, synced_ms = 0;

    FOREACH_SAMPLE(at, hearing, hearing->loop.period) {
        const struct sample *sample = &hearing->host->samples[at];
        const struct call *call = hearing->moments[at].call;

        if (!hearing->moments[at].waits || hearing->moments[at].phase != PHASE_LOOP)
            continue;
        if (activity_of(sample) != ACTIVITY_DEVICE)
            blocked_ms += sample->ms;
        else if (hearing->is_blind && call_is_of_every_step(call))
            synced_ms += sample->ms;
    }
    return blocked_ms > FULL_QUEUE_SHARE * period_ms(hearing->loop.period) &&
           synced_ms < STRAY_WAITS_SHARE * blocked_ms;
}

static enum heading heading_of_work(struct hearing *hearing, const struct sample *sample,
                                    struct moment *moment)
{
    const size_t running =
        hearing->is_blind || sample->running >= hearing->host->program_count ? 0 : sample->running;

    if (!hearing->loop.steps)
        return HEADING_COMPUTE;
    if (running > PROGRAM_EAGER && !hearing->program_calls[running])
        return HEADING_COMPUTE;
    if (moment->phase != PHASE_LOOP)
        return moment->phase == PHASE_START ? HEADING_STARTUP : HEADING_EVALUATION;
    if (running > PROGRAM_EAGER && hearing->program_calls[running]->is_evaluation &&
        !is_in_loop_of(&hearing->host->programs[running], sample->leaf))
        moment->call = hearing->program_calls[running];
    return moment->call && moment->call->is_evaluation ? HEADING_EVALUATION : HEADING_COMPUTE;
}

/* Devices that are not seen have work throughout if their queue holds the loop up. But a launch also does
 * that where the program runs inside it, as with a callback on a CPU: a trace then shows idle time. */
static bool infers_full_queue(const struct hearing *hearing)
{
    const struct traced *traced = &hearing->recording->traced;

    return hearing->is_blind && hearing->queue_fills &&
           (!traced->doubted_ms || traced->busy_percent >= 100 - HEALTHY_PERCENT);
}

static enum heading heading_of(struct hearing *hearing, const struct sample *sample, struct moment *moment)
{
    const struct call *call = moment->call;
    const enum activity activity = activity_of(sample);

    if (moment->is_busy && (activity != ACTIVITY_COMPILE || moment->phase == PHASE_LOOP))
        return heading_of_work(hearing, sample, moment);
    if (!sample->leaf && (hearing->host->off[OFF_RECORDER] || hearing->is_blind))
        return HEADING_UNKNOWN;
    if (activity == ACTIVITY_COMPILE)
        return HEADING_COMPILE;
    if ((call && call->is_saving) ||
        (sample->leaf && callee_saves(meaning_of(hearing, sample->leaf)->callee)))
        return HEADING_CHECKPOINT;
    if (moment->phase == PHASE_START ||
        (moment->phase == PHASE_REST && activity == ACTIVITY_IMPORT && !hearing->loop.steps))
        return HEADING_STARTUP;
    if (call ? call->is_evaluation : hearing->loop.steps && (moment->is_op || activity == ACTIVITY_DISPATCH))
        return HEADING_EVALUATION;
    return infers_full_queue(hearing) && call && !call->is_occasional ? HEADING_COMPUTE : HEADING_HOST;
}

/* Where the devices are not seen, an evaluation behind a full queue first waits for the steps in that. */
static void count_queued_steps(struct hearing *hearing)
{
    const struct loop_found *loop = &hearing->loop;
    double queued_ms = 0;

    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        const struct sample *sample = &hearing->host->samples[at];
        struct moment *moment = &hearing->moments[at];
        const int64_t steps =
            loop_steps_in(loop, (struct period){sample->end_ms - sample->ms, sample->end_ms});

        queued_ms = fmin(queued_ms + (double)steps * loop->mean_ms, RUN_AHEAD_STEPS * loop->mean_ms);
        if (moment->heading != HEADING_EVALUATION)
            continue;
        if (moment->waits && queued_ms > 0)
            moment->heading = HEADING_COMPUTE;
        queued_ms = fmax(queued_ms - sample->ms, 0);
    }
}

/* A job that is interrupted in a compilation takes a moment to end. */
static int64_t compiling_since(const struct recorded_host *host)
{
    size_t at = host->sample_count;

    while (at > 0 && (activity_of(&host->samples[at - 1]) == ACTIVITY_COMPILE ||
                      host->samples[at - 1].end_ms > host->until_ms - UNWINDING_MS))
        at--;
    return at > 0 ? host->samples[at - 1].end_ms : 0;
}

/* A save and the wait for it are two lines, and one cost. */
static void join_saves(struct hearing *hearing)
{
    struct call *longest = NULL;

    for (size_t i = 0; i < hearing->call_count; i++)
        if (hearing->calls[i]->is_saving && hearing->calls[i]->frame &&
            hearing->calls[i]->ms > (longest ? longest->ms : 0))
            longest = hearing->calls[i];
    FOREACH_SAMPLE(at, hearing, hearing->loop.period) {
        struct call **call = &hearing->moments[at].call;

        if (longest && *call && (*call)->is_saving && (*call)->frame && node_is_users((*call)->frame) &&
            (*call)->frame->key.parent == longest->frame->key.parent)
            *call = longest;
    }
}

void moments_find(struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;

    hearing->meanings = memory_new(hearing->recording->paths.count + 1, sizeof *hearing->meanings);
    hearing->moments = memory_new(host->sample_count + 1, sizeof *hearing->moments);
    hearing->program_calls = memory_new(host->program_count + 1, sizeof(struct call *));
    if (host->sample_count == 0)
        return;
    hearing->compiling_since_ms = compiling_since(host);
    find_blocking_launches(hearing);
    place_samples(hearing);
    if (hearing->loop.steps) {
        tally_calls(hearing);
        place_programs(hearing);
    }
    for (size_t i = 0; i < hearing->call_count; i++)
        judge_call(hearing, hearing->calls[i]);
    hearing->queue_fills = finds_full_queue(hearing);
    join_saves(hearing);
    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        hearing->moments[at].heading = heading_of(hearing, &host->samples[at], &hearing->moments[at]);
    }
    if (infers_full_queue(hearing))
        count_queued_steps(hearing);
    calls_find_outside(hearing, PHASE_START);
    calls_find_outside(hearing, PHASE_REST);
}

double moments_add_up(const struct hearing *hearing, struct period period, double ms[HEADING_COUNT])
{
    double busy_ms = 0;

    memset(ms, 0, HEADING_COUNT * sizeof *ms);
    FOREACH_SAMPLE(at, hearing, period) {
        ms[hearing->moments[at].heading] += hearing->host->samples[at].ms;
        busy_ms += hearing->moments[at].is_busy ? hearing->host->samples[at].ms : 0;
    }
    return busy_ms;
}

bool moment_is_of_pace(const struct hearing *hearing, size_t at)
{
    const struct moment *moment = &hearing->moments[at];

    return !moment->is_pause && (moment->heading <= HEADING_HOST || moment->heading == HEADING_UNKNOWN);
}

/* Python's shutdown comes after the recorder's end. A killed job has not told of its last moments, but they
 * are in vain if the steps before them are. */
enum heading heading_after_samples(const struct hearing *hearing)
{
    if (hearing->life_count && hearing->lives[hearing->life_count - 1].redone_steps > 0)
        return HEADING_REDONE;
    return hearing->host->exit.at_ms ? HEADING_HOST : HEADING_UNKNOWN;
}

/* Python's own start comes before the recorder's. */
void headings_add_up(const struct hearing *hearing, double ms[HEADING_COUNT])
{
    const struct recorded_host *host = hearing->host;
    double rest_ms = period_ms(hearing->period);

    moments_add_up(hearing, hearing->period, ms);
    if (host->sample_count > 0 && host->has_start)
        ms[HEADING_STARTUP] += period_ms(
            (struct period){hearing->period.from_ms, host->samples[0].end_ms - host->samples[0].ms});
    ms[heading_after_samples(hearing)] += period_ms((struct period){host->until_ms, hearing->period.to_ms});
    for (size_t i = 0; i < HEADING_COUNT; i++) {
        ms[i] = i == HEADING_UNKNOWN ? rest_ms : fmin(ms[i], rest_ms);
        rest_ms -= ms[i];
    }
}

json_t *headings_to_json(const struct hearing *hearing, double ms[HEADING_COUNT])
{
    json_t *time = json_object();

    headings_add_up(hearing, ms);
    for (size_t i = 0; i < HEADING_COUNT; i++)
        json_object_set_new(time, heading_keys[i], json_integer(llround(ms[i])));
    return time;
}
