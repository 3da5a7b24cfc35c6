/* The samples of a timeline: for each of its slices, time by call path. */
#pragma once

#include "health/recording/paths.h"

/* Starts as {0}. */
struct flame {
    struct paths paths;
    struct flame_sum {
        size_t slice;
        const struct node *frame;
        int64_t ms, idle_ms;
    } * sums; /* in order of their slices */
    size_t sum_count;
    size_t *latest; /* by a frame's number: the place of its last sum plus 1, or 0 */
    size_t latest_count;
};

/* The frame is of the flame's own paths, or NULL. No slice may come after a later one. */
void flame_add(struct flame *flame, size_t slice, const struct node *frame, int64_t ms, bool is_idle);
void flame_clear(struct flame *flame);

/* Gives each of the slices its `samples`, and returns the frames that those refer to. */
json_t *flame_to_json(const struct flame *flame, json_t *slices);
