#include "analysis/timeline/runs.h"

static size_t limit_of(const struct runs *runs)
{
    return SPANS_MAX >> runs->thrift;
}

void runs_add(struct runs *runs, const struct program *program, struct interval time)
{
    spans_add(&runs->list, (struct span){time, program->number, (uint32_t)runs->list.count}, limit_of(runs));
}

/* By id */

static int by_id(const void *a, const void *b)
{
    const struct span *x = a, *y = b;

    return x->number != y->number ? ORDER(x->number, y->number) : ORDER(x->what, y->what);
}

/* A run's ops are spread over threads, each of which gives a part. */
static void join_parts(struct spans *list)
{
    size_t kept = 0, sorted = 1;

    while (sorted < list->count && by_id(&list->all[sorted - 1], &list->all[sorted]) <= 0)
        sorted++;
    if (sorted < list->count)
        SORT(list->all, list->count, by_id);
    for (size_t i = 0; i < list->count; i++) {
        if (kept > 0 && by_id(&list->all[kept - 1], &list->all[i]) == 0)
            list->all[kept - 1].time = interval_hull(list->all[kept - 1].time, list->all[i].time);
        else
            list->all[kept++] = list->all[i];
    }
    list->count = kept;
}

static void make_room(struct runs *runs)
{
    struct spans *list = &runs->list;
    const size_t most = limit_of(runs) / 4 * 3;

    join_parts(list);
    if (list->count <= most)
        return;
    spans_sort(list);
    list->count = most;
    list->overflowed = true;
    runs->horizon = list->all[most].time.start;
}

void runs_add_part(struct runs *runs, const struct program *program, uint64_t id, struct interval time)
{
    struct spans *list = &runs->list;
    const struct span part = {time, program->number, (uint32_t)id};

    if (list->overflowed && time.start >= runs->horizon)
        return;
    if (list->count > 0 && by_id(&list->all[list->count - 1], &part) == 0) {
        list->all[list->count - 1].time = interval_hull(list->all[list->count - 1].time, time);
        return;
    }
    if (list->count >= limit_of(runs))
        make_room(runs);
    APPEND(list->all, list->count) = part;
}

/* By anchor */

static struct program_runs *program_of(const struct runs *runs, const struct op *op)
{
    return &runs->programs[op->key.program->number];
}

/* Ops in loops are seen more often than their program ran, so the anchor is the earliest of the rarest ops.
 * An end of the trace may cut a run, which leaves some of those with one sighting more. */
static void choose_anchors(struct runs *runs, const struct ops *ops)
{
    AUTO_FREE uint32_t *seen = memory_new(ops->count, sizeof *seen);
    AUTO_FREE uint32_t *fewest = memory_new(runs->program_count, sizeof *fewest);
    struct spans *sightings = &runs->sightings;
    size_t kept = 0;

    spans_sort(sightings);
    for (size_t i = 0; i < sightings->count; i++)
        seen[sightings->all[i].what]++;
    for (size_t i = 0; i < sightings->count; i++) {
        const struct op *op = ops->all[sightings->all[i].what];
        uint32_t *least = &fewest[op->key.program->number];

        *least = *least ? MIN(*least, seen[op->number]) : seen[op->number];
    }
    for (size_t i = 0; i < sightings->count; i++) {
        const struct op *op = ops->all[sightings->all[i].what];
        const uint32_t least = fewest[op->key.program->number];
        struct program_runs *program = program_of(runs, op);

        if (!program->anchor && seen[op->number] <= least + (least > 1))
            program->anchor = op;
        if (program->anchor == op)
            sightings->all[kept++] = sightings->all[i];
    }
    sightings->count = kept;
}

void runs_add_kernel(struct runs *runs, const struct ops *ops, const struct op *op, uint64_t kernel,
                     struct interval time)
{
    while (runs->program_count <= op->key.program->number)
        APPEND(runs->programs, runs->program_count) = (struct program_runs){.end = INT64_MIN};

    struct program_runs *program = program_of(runs, op);

    if (runs->sightings.overflowed)
        return;
    program->busy_ps += (double)interval_length(time);
    program->end = MAX(program->end, time.end);
    if (op->origin.repeats || kernel != op->first_kernel || (program->anchor && program->anchor != op))
        return;
    APPEND(runs->sightings.all, runs->sightings.count) = (struct span){time, op->number};
    if (runs->sightings.count == limit_of(runs)) {
        choose_anchors(runs, ops);
        runs->sightings.overflowed = runs->sightings.count > limit_of(runs) / 4 * 3;
    }
}

/* Only the last run's end is known. The others last as long as the program's kernels do on average. */
static void list_anchored(struct runs *runs, const struct ops *ops)
{
    AUTO_FREE uint32_t *counts = memory_new(runs->program_count, sizeof *counts);
    AUTO_FREE int64_t *next_starts = memory_new(runs->program_count, sizeof *next_starts);
    const struct spans *sightings = &runs->sightings;

    choose_anchors(runs, ops);
    for (size_t i = 0; i < sightings->count; i++) {
        const uint32_t number = ops->all[sightings->all[i].what]->key.program->number;

        counts[number]++;
        next_starts[number] = INT64_MAX;
    }
    for (size_t i = sightings->count; i-- > 0;) {
        const uint32_t number = ops->all[sightings->all[i].what]->key.program->number;
        const struct program_runs *program = &runs->programs[number];
        const int64_t start = sightings->all[i].time.start, latest = MIN(next_starts[number], program->end);
        const double mean_ps = program->busy_ps / counts[number];
        const bool is_cut_short = next_starts[number] == INT64_MAX || mean_ps >= (double)(latest - start);

        APPEND(runs->list.all, runs->list.count) =
            (struct span){{start, is_cut_short ? latest : start + (int64_t)mean_ps}, number};
        next_starts[number] = start;
    }
    runs->list.overflowed |= sightings->overflowed;
}

void runs_seal(struct runs *runs, const struct ops *ops, struct activity *activity)
{
    join_parts(&runs->list);
    for (size_t i = 0; i < runs->list.count; i++)
        activity_add(activity, runs->list.all[i].time, LAYER_RUNNING);
    if (runs->list.count == 0 && runs->sightings.count > 0)
        list_anchored(runs, ops);
    spans_sort(&runs->list);
    spans_clear(&runs->sightings);
    free(TAKE(runs->programs));
}

void runs_clear(struct runs *runs)
{
    spans_clear(&runs->list);
    spans_clear(&runs->sightings);
    free(runs->programs);
}
