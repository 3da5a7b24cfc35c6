#include "health/runs/flame.h"

#include "core/base/json.h"

enum {
    MOST_PATHS = 100 /* of a slice: a frame with less than its part of the time is counted as its caller */
};

void flame_add(struct flame *flame, size_t slice, const struct node *frame, int64_t ms, bool is_idle)
{
    if (!frame)
        return;
    while (flame->latest_count <= frame->number)
        APPEND(flame->latest, flame->latest_count) = 0;

    size_t *latest = &flame->latest[frame->number];

    if (!*latest || flame->sums[*latest - 1].slice != slice) {
        APPEND(flame->sums, flame->sum_count) = (struct flame_sum){slice, frame};
        *latest = flame->sum_count;
    }
    flame->sums[*latest - 1].ms += ms;
    flame->sums[*latest - 1].idle_ms += is_idle ? ms : 0;
}

void flame_clear(struct flame *flame)
{
    paths_clear(&flame->paths);
    free(flame->sums);
    free(flame->latest);
}

struct listing {
    json_t *frames;
    struct listed {
        size_t place;        /* among those, plus 1; or 0 */
        int64_t total_ms;    /* in the slice at hand, with all that is under it */
        int64_t ms, idle_ms; /* and what is counted as its own */
    } * of;                  /* by a frame's number */
};

/* A frame is listed after its callers. */
static json_int_t list_frame(struct listing *listing, const struct node *frame)
{
    const struct node *path[PATH_DEPTH];
    const size_t depth = node_path(frame, path);
    size_t place = 0;

    for (size_t i = 0; i < depth; i++) {
        struct listed *listed = &listing->of[path[i]->number];

        if (!listed->place) {
            json_array_append_new(listing->frames,
                                  json_pack("{so so sb so?}", "name", json_text(path[i]->key.name), "source",
                                            json_text(path[i]->source), "user", node_is_users(path[i]),
                                            "parent", place ? json_integer((json_int_t)place - 1) : NULL));
            listed->place = json_array_size(listing->frames);
        }
        place = listed->place;
    }
    return (json_int_t)place - 1;
}

static void add_to_totals(const struct listing *listing, const struct node *frame, int64_t ms)
{
    do
        listing->of[frame->number].total_ms += ms;
    while ((frame = frame->key.parent));
}

static const struct node *fold(const struct listing *listing, const struct node *frame, int64_t slice_ms)
{
    while (frame->key.parent && listing->of[frame->number].total_ms * MOST_PATHS < slice_ms)
        frame = frame->key.parent;
    return frame;
}

static json_t *samples_to_json(struct listing *listing, const struct flame_sum *sums, size_t from, size_t to)
{
    AUTO_FREE const struct node **folded = memory_new(to - from + 1, sizeof(struct node *));
    json_t *samples = json_array();
    int64_t slice_ms = 0;

    for (size_t i = from; i < to; i++) {
        slice_ms += sums[i].ms;
        add_to_totals(listing, sums[i].frame, sums[i].ms);
    }
    for (size_t i = from; i < to; i++) {
        folded[i - from] = fold(listing, sums[i].frame, slice_ms);

        struct listed *listed = &listing->of[folded[i - from]->number];

        listed->ms += sums[i].ms;
        listed->idle_ms += sums[i].idle_ms;
    }
    for (size_t i = from; i < to; i++) {
        struct listed *listed = &listing->of[folded[i - from]->number];

        if (listed->ms > 0)
            json_array_append_new(samples, json_pack("[III]", list_frame(listing, folded[i - from]),
                                                     (json_int_t)listed->ms, (json_int_t)listed->idle_ms));
        listed->ms = listed->idle_ms = 0;
        add_to_totals(listing, sums[i].frame, -sums[i].ms);
    }
    return samples;
}

json_t *flame_to_json(const struct flame *flame, json_t *slices)
{
    AUTO_FREE struct listed *of = memory_new(flame->paths.count + 1, sizeof *of);
    struct listing listing = {json_array(), of};
    size_t index, to = 0;
    json_t *slice;

    json_array_foreach(slices, index, slice) {
        const size_t from = to;

        while (to < flame->sum_count && flame->sums[to].slice == index)
            to++;
        json_object_set_new(slice, "samples", samples_to_json(&listing, flame->sums, from, to));
    }
    return listing.frames;
}
