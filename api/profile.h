/* A run's samples, summed by call path, in the forms that other tools read. */
#pragma once

#include "core/base/buffer.h"
#include "health/recording/recording.h"

/* Starts as {0}. */
struct run_profile {
    struct paths paths;
    struct profile_sum {
        int64_t ms, idle_ms;
    } * sums; /* by the number of a path's last frame */
    size_t count;
};

/* Adds the loop's thread of the host that stands for the job. */
void run_profile_add(struct run_profile *profile, const struct recording *recording);
void run_profile_clear(struct run_profile *profile);

/* "outer (a.py:1);inner (a.py:9) 120", in ms. */
void run_profile_collapse(const struct run_profile *profile, struct buffer *out);

/* With the values `idle`, in which the devices had no work, and `wall`. */
void run_profile_to_pprof(const struct run_profile *profile, struct buffer *out);
