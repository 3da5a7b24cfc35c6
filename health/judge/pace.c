/* Whether steps have become slower than they were. The usual pace is that of the loop's first minutes, and it
 * moves only if the job gets faster, so no slowdown becomes usual by lasting or by creeping.
 *
 * Steps are timed without what other questions answer for: compiling, evaluating, saving, rare pauses and
 * traces. */
#include "health/judge/hearing.h"

enum {
    BLOCK_MS = 500,
    USUAL_MS = 180000,
    LEAST_USUAL_STEPS = 20,
    FASTER_MS = 60000,
    STRIDES_MS = 30000,
    QUARTER_MS = 3000,
    COMEBACK_MS = 10000,
};

#define RECOVERED 1.1
#define CREEP 1.04 /* from each quarter to the next */
#define CREEP_IN_ALL 1.25

/* The milder a slowdown, the longer it must last, in each half of that time. */
static const struct threshold {
    double factor, ms, steps;
} thresholds[] = {{3, 3000, 3}, {1.5, 10000, 10}, {1.15, 30000, 20}};

/* Sums, from the first block on. */
struct sum {
    double ms, steps;
    double cpu_ms, slept_ms, waited_ms, crowded_ms;
    double longest_ms; /* of the gaps between steps in a block; of a stretch, in its last block */
    int64_t at_ms;
};

struct blocks {
    struct sum *sums; /* the first is all 0 */
    size_t count;
};

/* Returns false if a trace or a hole in the recording spoils it. */
static bool measure(const struct hearing *hearing, struct period gap, struct sum *out)
{
    const struct recorded_host *host = hearing->host;
    const struct gauge *gauge = host_gauge_at(host, gap.to_ms);
    double seen_ms = 0;

    *out = (struct sum){period_ms(gap), .at_ms = gap.to_ms};
    for (size_t at = host_sample_after(host, gap.from_ms); at < host->sample_count; at++) {
        const struct sample *sample = &host->samples[at];
        const double ms =
            period_ms(period_within(gap, (struct period){sample->end_ms - sample->ms, sample->end_ms}));
        const enum activity activity = activity_of(sample);

        if (sample->end_ms - sample->ms >= gap.to_ms)
            break;
        if (sample->is_traced)
            return false;
        seen_ms += ms;
        out->ms -= moment_is_of_pace(hearing, at) ? 0 : ms;
        if (moment_is_of_pace(hearing, at) && !hearing->moments[at].is_busy) {
            out->slept_ms += sample_sleeps(sample) ? ms : 0;
            out->waited_ms +=
                activity == ACTIVITY_WAIT || activity == ACTIVITY_GC || activity == ACTIVITY_GIL ? ms : 0;
        }
    }
    out->cpu_ms = gauge ? out->ms * (double)gauge->cpu_ms / (double)gauge->ms : 0;
    out->crowded_ms = host_is_crowded(host, gap.to_ms) ? out->ms : 0;
    return seen_ms >= period_ms(gap) - BLOCK_MS;
}

/* A loop whose devices are busy while it never waits for them is still running ahead, faster than it can
 * last. */
static int64_t settled_at(const struct hearing *hearing)
{
    FOREACH_SAMPLE(at, hearing, hearing->loop.period) {
        const struct moment *moment = &hearing->moments[at];
        const int64_t steps = loop_steps_at(&hearing->loop, hearing->host->samples[at].end_ms);
        const bool is_unseen = hearing->is_blind && !moment->waits;

        if (steps >= (is_unseen ? 2 * RUN_AHEAD_STEPS : WARM_UP_STEPS) && (!moment->is_busy || moment->waits))
            return hearing->host->samples[at].end_ms;
    }
    return INT64_MAX;
}

static void add_to(struct sum *sum, const struct sum *more, double sign)
{
    sum->ms += sign * more->ms;
    sum->steps += sign * more->steps;
    sum->cpu_ms += sign * more->cpu_ms;
    sum->slept_ms += sign * more->slept_ms;
    sum->waited_ms += sign * more->waited_ms;
    sum->crowded_ms += sign * more->crowded_ms;
}

static struct blocks find_blocks(struct hearing *hearing)
{
    const struct program *steps = hearing->loop.steps;
    const size_t first = program_mark_after(steps, settled_at(hearing));
    struct judgement *judgement = &hearing->judgement;
    struct blocks blocks = {0};
    struct sum sum = {.at_ms = first < steps->mark_count ? steps->marks[first].at_ms : 0}, gap;

    APPEND(blocks.sums, blocks.count) = sum;
    for (size_t i = first + 1; i < steps->mark_count; i++) {
        if (!measure(hearing, (struct period){steps->marks[i - 1].at_ms, steps->marks[i].at_ms}, &gap))
            continue;
        gap.steps = (double)(steps->marks[i].count - steps->marks[i - 1].count);
        if (gap.at_ms > hearing->host->until_ms - STRIDES_MS)
            APPEND(judgement->strides, judgement->stride_count) =
                (struct stride){gap.at_ms, (int64_t)gap.steps, gap.ms};
        add_to(&sum, &gap, 1);
        sum.longest_ms = fmax(sum.longest_ms, gap.ms - gap.steps * sum.ms / sum.steps);
        sum.at_ms = gap.at_ms;
        if (sum.ms >= blocks.sums[blocks.count - 1].ms + BLOCK_MS) {
            APPEND(blocks.sums, blocks.count) = sum;
            sum.longest_ms = 0;
        }
    }
    return blocks;
}

static struct sum between(const struct blocks *blocks, size_t from, size_t to)
{
    struct sum sum = blocks->sums[to];

    add_to(&sum, &blocks->sums[from], -1);
    return sum;
}

static double pace_of(struct sum sum)
{
    return sum.steps > 0 ? sum.ms / sum.steps : 0;
}

static bool is_long_enough(const struct blocks *blocks, size_t from, size_t to, double ms, double steps)
{
    return blocks->sums[to].ms - blocks->sums[from].ms >= ms &&
           blocks->sums[to].steps - blocks->sums[from].steps >= steps;
}

/* The latest start from which the stretch up to a block is long enough, or SIZE_MAX. It is looked for at
 * doubling distances, since it is near as a rule, and a month has tens of thousands of blocks. */
static size_t reach_back(const struct blocks *blocks, size_t to, double ms, double steps)
{
    size_t low = 0, high = to;

    if (to == SIZE_MAX || !is_long_enough(blocks, 0, to, ms, steps))
        return SIZE_MAX;
    for (size_t stride = 1; stride < high && !low; stride *= 2)
        *(is_long_enough(blocks, high - stride, to, ms, steps) ? &low : &high) = high - stride;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;

        *(is_long_enough(blocks, middle, to, ms, steps) ? &low : &high) = middle;
    }
    return low;
}

/* Where others crowd the machine, all that computes takes longer. Then only more work counts, or a new wait.
 */
static bool is_jobs_own(struct sum now, struct sum usual, double factor)
{
    const double least_ms = 0.8 * (factor - 1) * pace_of(usual), steps = now.steps / usual.steps;

    if (now.crowded_ms < now.ms / 5)
        return true;
    return now.slept_ms >= 2 * usual.slept_ms * steps + least_ms * now.steps ||
           now.waited_ms >= 2 * usual.waited_ms * steps + fmax(least_ms, pace_of(usual) / 2) * now.steps ||
           now.cpu_ms >= 2 * usual.cpu_ms * steps + least_ms * now.steps;
}

/* The longest gap that the job has usually is allowed for: a stretch may hold one more of those than its due.
 */
static bool is_slower(struct sum now, struct sum usual, double factor, double allowance_ms)
{
    return (now.ms - allowance_ms) / now.steps >= factor * (usual.ms + allowance_ms) / usual.steps &&
           is_jobs_own(now, usual, factor);
}

struct watch {
    const struct blocks *blocks;
    size_t usual_from, usual_to; /* the end moves on until it is frozen */
    bool is_frozen;
    double *longest_ms; /* by block: among the usual ones up to there */
    size_t slow_from, slow_to;
    const struct threshold *slow; /* the one that it has passed, while it lasts */
};

static struct sum usual_before(const struct watch *watch, size_t at)
{
    return between(watch->blocks, watch->usual_from, MAX(MIN(at, watch->usual_to), watch->usual_from));
}

/* The block from which the most time has been lost. */
static size_t find_onset(const struct watch *watch, size_t from, size_t to, double limit_ms)
{
    size_t onset = from;
    double most_ms = 0;

    for (size_t at = MAX(from > 2 * (to - from) ? from - (to - from) : from / 2,
                         MAX(watch->slow_to, watch->usual_from + 1));
         at < to; at++) {
        const struct sum sum = between(watch->blocks, at, to);

        if (sum.ms - sum.steps * limit_ms > most_ms && usual_before(watch, at).steps >= LEAST_USUAL_STEPS) {
            most_ms = sum.ms - sum.steps * limit_ms;
            onset = at;
        }
    }
    return onset;
}

static void look_for_slowdown(struct watch *watch, size_t to)
{
    for (const struct threshold *threshold = thresholds;
         threshold < thresholds + COUNT(thresholds) && !watch->slow; threshold++) {
        const size_t middle = reach_back(watch->blocks, to, threshold->ms / 2, threshold->steps);
        const size_t from = reach_back(watch->blocks, middle, threshold->ms / 2, threshold->steps);

        if (from == SIZE_MAX || from < watch->slow_to || from <= watch->usual_from)
            continue;

        const struct sum usual = usual_before(watch, from);
        const double allowance_ms = watch->longest_ms[MIN(from, watch->usual_to)];

        if (usual.steps < LEAST_USUAL_STEPS ||
            usual.ms < (threshold->factor < 1.5 ? threshold->ms / 6 : BLOCK_MS) ||
            !is_slower(between(watch->blocks, from, middle), usual, threshold->factor, allowance_ms) ||
            !is_slower(between(watch->blocks, middle, to), usual, threshold->factor, allowance_ms))
            continue;
        watch->slow = threshold;
        watch->slow_from = find_onset(watch, from, to, pace_of(usual) * (1 + threshold->factor) / 2);
        watch->usual_to = MIN(watch->usual_to, watch->slow_from);
        watch->is_frozen = true;
    }
}

static void look_for_recovery(struct watch *watch, size_t to)
{
    const size_t from =
        reach_back(watch->blocks, to, watch->slow->ms / 2 + (watch->slow == thresholds ? SECOND_MS : 0),
                   2 * watch->slow->steps);
    const struct sum usual = usual_before(watch, to), slow = between(watch->blocks, watch->slow_from, to);
    const double factor = watch->slow->factor < 1.5 ? 1.05 : RECOVERED;

    if (from == SIZE_MAX || from <= watch->slow_from)
        return;

    const struct sum now = between(watch->blocks, from, to);

    /* A crowd that comes later does not end a slowdown that was the job's own. */
    if (pace_of(now) >= factor * pace_of(usual) &&
        (is_jobs_own(now, usual, factor) || pace_of(now) > 0.8 * pace_of(slow)))
        return;
    watch->slow = NULL;
    watch->slow_to = from;
}

static void follow_usual(struct watch *watch, size_t to)
{
    const struct sum *sums = watch->blocks->sums;
    const size_t from = reach_back(watch->blocks, to, FASTER_MS, 2 * RUN_AHEAD_STEPS);

    if (from != SIZE_MAX && from > watch->usual_from && from >= watch->slow_to &&
        usual_before(watch, from).steps > 0 &&
        (between(watch->blocks, from, to).ms + watch->longest_ms[watch->usual_to]) /
                between(watch->blocks, from, to).steps <
            pace_of(usual_before(watch, from)) / thresholds[2].factor) {
        *watch = (struct watch){watch->blocks, from, from, false, watch->longest_ms};
        watch->longest_ms[from] = 0;
    }
    for (; !watch->is_frozen && watch->usual_to < to; watch->usual_to++)
        watch->longest_ms[watch->usual_to + 1] =
            fmax(watch->longest_ms[watch->usual_to], sums[watch->usual_to + 1].longest_ms);
    watch->is_frozen |=
        usual_before(watch, to).ms >= USUAL_MS && usual_before(watch, to).steps >= 5 * RUN_AHEAD_STEPS;
}

/* Whether each quarter is slower than the one before, and if so where they meet. */
static bool creeps(const struct blocks *blocks, size_t from, size_t to, double allowance_ms, size_t edges[5])
{
    const double quarter_ms = between(blocks, from, to).ms / 4;

    edges[4] = to;
    for (size_t i = 4; i > 1; i--)
        edges[i - 1] = reach_back(blocks, edges[i], quarter_ms - BLOCK_MS / 2.0, LEAST_USUAL_STEPS);
    edges[0] = from;
    if (quarter_ms < QUARTER_MS || edges[1] == SIZE_MAX || edges[1] <= from)
        return false;
    for (size_t i = 1; i < 4; i++)
        if (pace_of(between(blocks, edges[i], edges[i + 1])) <
            CREEP * pace_of(between(blocks, edges[i - 1], edges[i])))
            return false;
    return is_slower(between(blocks, edges[3], to), between(blocks, from, edges[1]), CREEP_IN_ALL,
                     allowance_ms);
}

static struct slowdown slowdown_between(const struct watch *watch, size_t from, size_t to, size_t usual_to)
{
    const struct sum *sums = watch->blocks->sums;
    const struct sum slow = between(watch->blocks, from, to);

    return (struct slowdown){{sums[from].at_ms, sums[to].at_ms},
                             {sums[watch->usual_from].at_ms, sums[usual_to].at_ms},
                             pace_of(slow),
                             pace_of(usual_before(watch, usual_to)),
                             (int64_t)slow.steps,
                             to + 1 == watch->blocks->count,
                             .lost_ms =
                                 fmax(slow.ms - slow.steps * pace_of(usual_before(watch, usual_to)), 0)};
}

/* A job that comes back slower has had no better pace in this attempt. On a crowded machine that
 * counts only if a line of its own explains it. */
static void compare_with_earlier(struct hearing *hearing, const struct blocks *blocks)
{
    const struct threshold *mildest = &thresholds[COUNT(thresholds) - 1];
    const double earlier_ms = (double)hearing->recording->earlier.step_us / 1000;
    const size_t last = blocks->count - 1, from = reach_back(blocks, last, COMEBACK_MS, mildest->steps);

    if (earlier_ms <= 0 || from == SIZE_MAX || hearing->slowdown.lasts)
        return;

    const struct sum all = blocks->sums[last], lately = between(blocks, from, last);

    if (fmin(pace_of(all), pace_of(lately) + (mildest->factor - RECOVERED) * earlier_ms) <
        mildest->factor * earlier_ms)
        return;

    const struct slowdown own = hearing->slowdown;

    hearing->slowdown = (struct slowdown){{blocks->sums[0].at_ms, all.at_ms},
                                          .ms = pace_of(all),
                                          .usual_ms = earlier_ms,
                                          .steps = (int64_t)all.steps,
                                          .lasts = true,
                                          .is_since_restart = true,
                                          .lost_ms = all.ms - all.steps * earlier_ms};
    if (all.crowded_ms >= all.ms / 5 && !slowdown_call(hearing))
        hearing->slowdown = own;
}

static void conclude(struct hearing *hearing, const struct watch *watch)
{
    const struct blocks *blocks = watch->blocks;
    const size_t last = blocks->count - 1, lately = reach_back(blocks, last, SECOND_MS, 3);
    const struct sum usual = usual_before(watch, last);
    const double allowance_ms = watch->longest_ms[watch->usual_to];
    size_t edges[5];

    if (watch->slow_from)
        hearing->slowdown =
            slowdown_between(watch, watch->slow_from,
                             watch->slow ? last : MAX(watch->slow_to, watch->slow_from + 1), watch->usual_to);
    hearing->slowdown.lasts = watch->slow != NULL;
    if (creeps(blocks, watch->usual_from, last, allowance_ms, edges) ||
        (watch->slow && creeps(blocks, watch->slow_from, last, allowance_ms, edges))) {
        if (!watch->slow || edges[0] == watch->usual_from)
            hearing->slowdown =
                slowdown_between(watch, watch->slow ? MIN(watch->slow_from, edges[1]) : edges[1], last,
                                 MIN(edges[1], watch->usual_to));
        hearing->slowdown.creeps = true;
        hearing->slowdown.ms = pace_of(between(blocks, edges[3], last));
    }
    compare_with_earlier(hearing, blocks);
    hearing->judgement.usual_ms = hearing->slowdown.lasts            ? hearing->slowdown.usual_ms
                                  : usual.steps >= LEAST_USUAL_STEPS ? pace_of(usual)
                                                                     : 0;
    hearing->judgement.slowed_ms = hearing->slowdown.lasts ? hearing->slowdown.ms : 0;
    hearing->judgement.is_in_doubt =
        !hearing->slowdown.lasts && (blocks->sums[last].ms < 15 * SECOND_MS ||
                                     (lately != SIZE_MAX && pace_of(between(blocks, lately, last)) >
                                                                1.5 * pace_of(usual) + allowance_ms));
}

/* Nothing begins with such a block, and a long run has so many that they are worth passing over. */
static bool is_old_and_usual(const struct watch *watch, size_t to, int64_t now_ms)
{
    return watch->is_frozen && watch->blocks->sums[to].at_ms < now_ms - 10 * MINUTE_MS &&
           fabs(pace_of(between(watch->blocks, to - 1, to)) / pace_of(usual_before(watch, to)) - 1) <
               RECOVERED - 1;
}

void ask_of_pace(struct hearing *hearing)
{
    if (!hearing->loop.steps || !hearing->loop.is_counted)
        return;

    const struct blocks blocks = find_blocks(hearing);
    AUTO_FREE double *longest_ms = memory_new(blocks.count, sizeof *longest_ms);
    struct watch watch = {&blocks, .longest_ms = longest_ms};

    for (size_t to = 1; to < blocks.count; to++) {
        if (watch.slow) {
            look_for_recovery(&watch, to);
        } else if (!is_old_and_usual(&watch, to, hearing->host->until_ms)) {
            follow_usual(&watch, to);
            look_for_slowdown(&watch, to);
        }
    }
    conclude(hearing, &watch);
    free(blocks.sums);
    /* A server waits for its requests, so its pace is theirs. */
    if (hearing->host->stall_after_ms == 0)
        hearing->slowdown = (struct slowdown){0};
    if (hearing->is_live && period_ms(hearing->slowdown.period) > 0)
        slowdown_explain(hearing);
}
