/* The inside of a survey, for the files of this folder. */
#pragma once

#include "analysis/analysis.h"
#include "analysis/passes/pass.h"

struct survey {
    struct host_file **hosts;
    size_t host_count;
    struct rank **ranks; /* at least one for each host */
    size_t rank_count;
    void **merged; /* by pass: the one note of each that merges, and else NULL */
};
