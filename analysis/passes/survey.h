/* One pass over every event of a trace, which gathers the figures that its digest is made of. */
#pragma once

#include "analysis/analysis.h"
#include "analysis/passes/ops.h"
#include "analysis/passes/steps.h"
#include "analysis/xspace/names.h"

#define PS_PER_MS 1e9

/* Where steps can be seen, the best first. */
enum step_source {
    STEPS_LINE,
    STEPS_HOST_ANNOTATION,
    STEPS_DOMINANT_MODULE,
    STEP_SOURCE_COUNT,
};

struct host {
    char *name;
    uint64_t bytes;
    size_t device_count;
    struct host_steps {
        uint64_t count;
        double median_ps;
    } steps[STEP_SOURCE_COUNT];
};

struct device {
    const struct host *host;
    char *name;
    double busy_percent;
};

/* A job goes at the pace of its slowest host, so that host's steps are the job's. */
struct job_steps {
    const struct host *slowest;
    struct steps steps;
};

/* Something amiss, on the first host that showed it. */
struct sighting {
    const struct host *host;
    char text[NAME_SIZE];
};

struct survey {
    uint64_t event_count;
    struct host **hosts;
    size_t host_count;

    /* Until an accelerator is seen, the hosts' CPUs count as the devices. Idle ones are left out. */
    bool saw_accelerator;
    struct device *devices;
    size_t device_count;
    struct ops ops; /* ranked */

    struct job_steps steps[STEP_SOURCE_COUNT];
    enum step_source step_source; /* the best with any steps, else STEP_SOURCE_COUNT */

    uint64_t compile_count;
    double compile_ps;
    struct sighting dropped_events, dropped_names, profiler_error;
};
