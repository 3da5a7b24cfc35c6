/* What the recorder sends, as docs/recorder-protocol.md describes it. Every text is borrowed, within its
 * limit, valid UTF-8 and free of control characters, but for those that divide frames; one that was left out
 * is "". Every number is finite, and not negative unless it says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RECORD_PLACES = 12, /* the loop's 8, and 4 of other threads */
    RECORD_OFF_PARTS = 8,
    RECORD_EVENTS = 32,
    RECORD_THREADS = 64,
    RECORD_FRAMES = 64,
    RECORD_LINES = 64,
};

enum activity {
    ACTIVITY_HOST,
    ACTIVITY_DEVICE,
    ACTIVITY_DISPATCH,
    ACTIVITY_COMPILE,
    ACTIVITY_GC,
    ACTIVITY_WAIT, /* for a lock, a queue or a future */
    ACTIVITY_COUNT,
};

extern const char *const activity_names[ACTIVITY_COUNT];

/* Where a thread is in the user's code, and what it does there. */
struct place {
    const char *function, *source;
    const char *inside; /* the library's function that was called from there */
    const char *thread; /* "" for the loop's */
    enum activity activity;
};

/* Where the time of some steps went. */
struct spending {
    double ms, gc_ms, late_ms, blind_ms, cpu_ms, usual_cpu_ms;
    size_t place_count;
    struct spent {
        struct place place;
        double ms, cpu_ms;
        double usual_ms, usual_cpu_ms; /* only of long steps */
    } places[RECORD_PLACES];
};

struct thread {
    const char *name;
    bool loop;
    struct place place;
    const char *frames; /* lines of "u" or "l", the function and the source, with tabs between */
};

struct threads {
    size_t count;
    struct thread *all;
};

struct long_steps {
    int64_t count, step;
    double lost_ms, usual_ms, longest_ms;
    bool launched_programs;
    struct spending time;
};

struct compilation {
    const char *function, *source, *changed;
    int64_t count, step, nth;
    double ms;
    bool eager;
};

struct exception {
    const char *name, *message;
    bool fatal;
    struct thread thread;
};

enum event_type {
    EVENT_OTHER,
    EVENT_LONG_STEPS,
    EVENT_COMPILATION,
    EVENT_STACKS,
    EVENT_EXCEPTION,
    EVENT_EXIT,
    EVENT_TYPE_COUNT,
};

struct event {
    int64_t id, ago_ms;
    enum event_type type;
    union {
        struct long_steps long_steps;
        struct compilation compilation;
        struct threads stacks;
        struct exception exception;
    };
};

/* 0 is not known. */
struct memory_use {
    int64_t host_bytes, host_limit_bytes, device_bytes, device_limit_bytes;
};

struct last_step {
    const char *source;
    int64_t count, ago_ms; /* the count is 0 until a step has begun */
};

struct record {
    int64_t serial;
    struct last_step step;
    struct place now;
    int64_t compiled_ago_ms, program_ago_ms, stall_after_ms; /* -1 if left out */
    bool traced;
    struct spending time;
    struct memory_use memory;
    size_t off_count, event_count;
    struct off_part {
        const char *part, *reason;
    } off[RECORD_OFF_PARTS];
    struct event *events;
};

/* A host's live device arrays. */
struct arrays {
    int64_t bytes, count;
    size_t line_count;
    struct array_line {
        const char *function, *source;
        int64_t bytes, count;
    } lines[RECORD_LINES];
};
