/* A made-up job under watch, on a clock that moves only when a test says so. In each step its loop works for
 * own_ms, launches a program that takes device_ms, and waits for that. Its hosts are sampled as real ones
 * are, and tell their facts once in poll_ms. */
#pragma once

#include "health/job.h"

/* Where a thread can be, as the numbers of the leaves in ward.c. */
enum spot {
    NOWHERE,
    LOADING = 21, /* load_batch (train.py:42) */
    POLLING,      /* the same line, asleep */
    COLLECTING,   /* the same line, in Python's collector */
    WITHOUT_GIL,
    LAUNCHING, /* train (train.py:85) */
    COMPILING,
    WAITING,    /* train (train.py:90) */
    SAVING,     /* save (train.py:60) */
    LOCKED,     /* train (train.py:70) */
    EVALUATING, /* evaluate (train.py:50), which launches a program of its own */
    STARTING,   /* fetch_config (train.py:12), before the loop */
    JOINING,
    ENDING,  /* upload (train.py:65), after the loop */
    READING, /* read (train.py:18), on another thread */
};

enum {
    WARD_HOSTS = 3,
    WARD_QUEUE = 32,
};

struct patient {
    char name[8], agent[24];
    struct buffer lines;
    int64_t began_ms, told_ms, chunks;
    int64_t host_bytes, growth; /* the latter in a second */
    bool is_silent, is_gone;
};

struct ward {
    /* For a test to set at any time. */
    int64_t own_ms, device_ms, poll_ms;
    enum spot place; /* of the loop's own work */
    int odd;         /* the only host that does that work or is held up, while the others wait; or -1 */
    bool runs_ahead; /* the loop does not wait for a step's result */
    bool is_traced, is_crowded;
    bool is_blind;        /* as on Pathways */
    const char *sighting; /* the fields of another thread, to go with each sample of the loop's own work */
    struct patient hosts[WARD_HOSTS];

    /* For a test to read. */
    struct job_health *job;
    int64_t now_ms, steps, busy_ms;
    json_t *incidents;               /* by id */
    json_t *attempts;                /* that have ended */
    struct buffer recording, events; /* the latter as "opened ended " */
    bool wants_arrays;

    size_t host_count;
    json_t *causes;
    uint64_t seed;
    enum spot held;
    int64_t worked_ms, launched_ms, done_ms[WARD_QUEUE], told_steps, evaluations, sampled_ms, due_ms,
        polled_ms;
    bool is_waiting;
};

#define WARD(name, host_count, device_ms) \
    AUTO(ward_close) struct ward(name);   \
    ward_open(&(name), host_count, device_ms)

void ward_open(struct ward *ward, size_t host_count, int64_t device_ms);
void ward_close(struct ward *ward);

/* The job starts again, with new processes. */
void ward_restart(struct ward *ward);

void ward_pass(struct ward *ward, double seconds);
void ward_pass_steps(struct ward *ward, int64_t steps);

/* The loop makes no step meanwhile. */
void ward_hold(struct ward *ward, enum spot spot, double seconds);

/* Adds a line to a host's facts, with spaces for tabs and ~ for spaces. */
void ward_tell(struct ward *ward, size_t host, const char *format, ...) PRINTF(3);
int64_t ward_age_ms(const struct ward *ward);

/* Sends at once what the hosts have. */
void ward_poll(struct ward *ward);
void ward_lose(struct ward *ward, size_t host, enum presence_seen presence);

/* The run, as the recording so far gives it to one who reads it anew. */
json_t *ward_account(const struct ward *ward);
