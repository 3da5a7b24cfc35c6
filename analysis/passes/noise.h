/* How far a mean step may lie from that of another trace of the same job. */
#pragma once

#include <stddef.h>

struct noise {
    double margin; /* NAN for fewer than three steps */

    /* A trace that is no whole number of periods has a pause too many or too few. This is by how much that is
     * known to raise its mean. */
    double phase;
};

/* From the lengths of one trace's steps, in order. */
struct noise noise_of_mean(const double *lengths, size_t count);
