#include "analysis/timeline/activity.h"

#include "core/base/table.h"

enum {
    MAX_EXACT = 1 << 16,
    RING_WORDS = 1 << 17,
    MILESTONES = 1 << 13, /* evenly spaced ones; there are up to three times as many in all */
};

static void credit(struct usage *usage, enum layer layer, double ps)
{
    double *const parts[LAYER_COUNT] = {&usage->compute, &usage->collective, &usage->copy,
                                        &usage->compute, &usage->collective, &usage->running};

    *parts[layer] += ps;
    usage->barrier += layer == LAYER_BARRIER ? ps : 0;
}

/* Sampling */

static int64_t ring_words(const struct activity *activity)
{
    return RING_WORDS >> activity->thrift;
}

/* The number of the first tested instant that is not before a time. */
static int64_t instant_at(const struct activity *activity, int64_t time)
{
    return -(-time >> activity->shift);
}

/* The first and the last word that a time touches. */
static struct interval words_touched(const struct activity *activity, struct interval time)
{
    return (struct interval){instant_at(activity, time.start) >> 6, instant_at(activity, time.end) >> 6};
}

static uint64_t even_bits(uint64_t word)
{
    word &= 0x5555555555555555;
    word = (word | word >> 1) & 0x3333333333333333;
    word = (word | word >> 2) & 0x0F0F0F0F0F0F0F0F;
    word = (word | word >> 4) & 0x00FF00FF00FF00FF;
    word = (word | word >> 8) & 0x0000FFFF0000FFFF;
    return (word | word >> 16) & 0xFFFFFFFF;
}

/* Forgets every second instant, so that the rings cover twice the time. */
static void coarsen(struct activity *activity)
{
    const struct interval words = words_touched(activity, activity->whole);
    const int64_t mask = ring_words(activity) - 1;

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        AUTO_FREE uint64_t *old = activity->rings[layer];

        if (!old)
            continue;
        activity->rings[layer] = memory_new((size_t)mask + 1, sizeof *old);
        for (int64_t word = words.start; word <= words.end; word++)
            if (old[word & mask])
                activity->rings[layer][word >> 1 & mask] |= even_bits(old[word & mask]) << (word & 1) * 32;
    }
    activity->shift++;
}

static void make_rings_cover(struct activity *activity, struct interval time)
{
    while (interval_length(words_touched(activity, time)) >= ring_words(activity))
        coarsen(activity);
}

static void paint(struct activity *activity, struct interval time, enum layer layer)
{
    const int64_t end = instant_at(activity, time.end), mask = ring_words(activity) - 1;

    if (!activity->rings[layer])
        activity->rings[layer] = memory_new((size_t)mask + 1, sizeof(uint64_t));
    for (int64_t at = instant_at(activity, time.start), count; at < end; at += count) {
        count = MIN(end - at, 64 - (at & 63));
        activity->rings[layer][at >> 6 & mask] |= UINT64_MAX >> (64 - count) << (at & 63);
    }
}

static void start_sampling(struct activity *activity)
{
    make_rings_cover(activity, activity->whole);
    for (size_t i = 0; i < activity->exact.count; i++)
        paint(activity, activity->exact.all[i].time, activity->exact.all[i].what);
    spans_clear(&activity->exact);
    activity->is_sampled = true;
}

static void add_exact(struct activity *activity, struct interval time, enum layer layer)
{
    struct spans *exact = &activity->exact;
    struct span *last = exact->count > 0 ? &exact->all[exact->count - 1] : NULL;

    if (last && last->what == layer && time.start >= last->time.start && time.start <= last->time.end)
        last->time.end = MAX(last->time.end, time.end);
    else
        APPEND(exact->all, exact->count) = (struct span){time, layer};
    if (exact->count > (size_t)MAX_EXACT >> activity->thrift)
        start_sampling(activity);
}

void activity_add(struct activity *activity, struct interval time, enum layer layer)
{
    if (layer < LAYER_BARRIER) {
        activity->ops = activity->has_ops ? interval_hull(activity->ops, time) : time;
        activity->has_ops = true;
    }
    if (activity->is_sampled) {
        make_rings_cover(activity, interval_hull(activity->whole, time));
        activity->whole = interval_hull(activity->whole, time);
        paint(activity, time, layer);
    } else {
        activity->whole = activity->exact.count > 0 ? interval_hull(activity->whole, time) : time;
        add_exact(activity, time, layer);
    }
}

/* Milestones */

/* The latest milestone gives way to the new one, unless that would blur more than so much time. */
static void add_milestone(struct activity *activity, struct milestone next, int64_t blur)
{
    if (activity->count >= 2 && next.time - activity->milestones[activity->count - 2].time < blur)
        activity->milestones[activity->count - 1] = next;
    else
        APPEND(activity->milestones, activity->count) = next;
}

static void seal_sampled(struct activity *activity)
{
    const struct interval words = words_touched(activity, activity->whole);
    const int64_t tick = (int64_t)1 << activity->shift, mask = ring_words(activity) - 1;
    struct milestone at = {words.start * 64 * tick};

    add_milestone(activity, at, 0);
    for (int64_t word = words.start; word <= words.end; word++) {
        uint64_t taken = 0;

        for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
            const uint64_t won = activity->rings[layer] ? activity->rings[layer][word & mask] & ~taken : 0;

            if (won)
                credit(&at.so_far, layer, (double)(__builtin_popcountll(won) * tick));
            taken |= won;
        }
        at.time += 64 * tick;
        if (word == words.end || word % (RING_WORDS / MILESTONES / 2) == 0)
            add_milestone(activity, at, 0);
    }
}

/* Moves a milestone on to a time, given how far each layer reaches. */
static void advance(struct activity *activity, struct milestone *at, const int64_t *reach, int64_t time,
                    int64_t blur)
{
    while (at->time < time) {
        enum layer top = 0;

        while (top < LAYER_COUNT && reach[top] <= at->time)
            top++;

        const int64_t next = top < LAYER_COUNT ? MIN(time, reach[top]) : time;

        if (top < LAYER_COUNT)
            credit(&at->so_far, top, (double)(next - at->time));
        at->time = next;
        add_milestone(activity, *at, blur);
    }
}

static void seal_exact(struct activity *activity)
{
    const size_t room = MILESTONES >> activity->thrift;
    const int64_t blur = activity->exact.count > room ? interval_length(activity->whole) / (int64_t)room : 0;
    struct milestone at = {activity->whole.start};
    int64_t reach[LAYER_COUNT];

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        reach[layer] = at.time;
    spans_sort(&activity->exact);
    add_milestone(activity, at, 0);
    for (size_t i = 0; i < activity->exact.count; i++) {
        const struct span *span = &activity->exact.all[i];

        advance(activity, &at, reach, span->time.start, blur);
        reach[span->what] = MAX(reach[span->what], span->time.end);
    }
    advance(activity, &at, reach, activity->whole.end, blur);
}

static void forget_intervals(struct activity *activity)
{
    spans_clear(&activity->exact);
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        free(TAKE(activity->rings[layer]));
}

void activity_seal(struct activity *activity)
{
    if (activity->is_sampled)
        seal_sampled(activity);
    else
        seal_exact(activity);
    forget_intervals(activity);
}

/* The last milestone that is not after a time, which lies between the first and the last. */
static size_t milestone_before(struct activity *activity, int64_t time)
{
    const struct milestone *all = activity->milestones;
    size_t low = activity->last_asked, high = MIN(low + 2, activity->count - 1);

    if (all[low].time > time)
        low = 0;
    if (all[high].time <= time)
        high = activity->count - 1;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;

        *(all[middle].time <= time ? &low : &high) = middle;
    }
    return activity->last_asked = low;
}

static struct usage usage_until(struct activity *activity, int64_t time)
{
    if (time <= activity->milestones[0].time)
        return (struct usage){0};
    if (time >= activity->milestones[activity->count - 1].time)
        return activity->milestones[activity->count - 1].so_far;

    const struct milestone *before = &activity->milestones[milestone_before(activity, time)];
    const struct usage a = before[0].so_far, b = before[1].so_far;
    const double share = (double)(time - before[0].time) / (double)(before[1].time - before[0].time);

    return usage_plus(a, share, usage_plus(b, -1, a));
}

struct usage activity_during(struct activity *activity, struct interval time)
{
    const struct usage a = usage_until(activity, time.start), b = usage_until(activity, time.end);

    return usage_plus(b, -1, a);
}

void activity_clear(struct activity *activity)
{
    forget_intervals(activity);
    free(activity->milestones);
    *activity = (struct activity){0};
}
