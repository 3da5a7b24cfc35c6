/* A job's step times over the last ten minutes or more, for a chart. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum {
    SERIES_POINTS = 300
};

/* Starts as {0}. */
struct series {
    struct series_point {
        int64_t began_ms, ended_ms; /* monotonic: when its first and its last steps were added */
        int64_t steps;
        double ms, longest_ms;
    } ring[SERIES_POINTS];
    size_t count;
    double longest_ms; /* among the steps that will be added next */
};

void series_note_long_step(struct series *series, double ms);

/* ms is what the steps took together. */
void series_add(struct series *series, int64_t steps, double ms, int64_t ended_ms);
json_t *series_to_json(const struct series *series);
