/* Writes the events of XSpaces as Chrome trace JSON: a process for each plane, a thread for each line.
 * The text is put together by hand, as a tree for each of millions of events would be slow. */
#pragma once

#include "analysis/xspace/programs.h"

#define CHROME_MAX_LANES 64
#define CHROME_MAX_DEPTH 256

/* Viewers drop an event that overlaps another of its thread without nesting, as asynchronous copies do.
 * So a line spreads over as many threads, or lanes, as it needs. */
struct lane {
    uint64_t tid;
    size_t depth;
    int64_t ends_ns[CHROME_MAX_DEPTH]; /* of the events that are still open */
};

/* Starts as {0}. */
struct chrome {
    struct buffer text, taken; /* with no NUL at the end */

    uint64_t last_id, pid; /* pid is 0 until the plane has an event */
    struct lane lanes[CHROME_MAX_LANES];
    size_t lane_count;

    /* The plane's ops, by the label of their name less 1. */
    struct labelled_op {
        uint64_t program_id;
        const char *scope, *source;
    } * ops, spare_op;
    size_t op_count;
};

void chrome_begin(struct chrome *chrome);

/* Adds the reader's current event, whose line starts at line_ns on the export's clock. */
void chrome_add_event(struct chrome *chrome, struct xspace *space, struct programs *programs,
                      int64_t line_ns);
void chrome_end_line(struct chrome *chrome, const struct xline *line);
void chrome_end_plane(struct chrome *chrome, const char *host, const struct xplane *plane);
void chrome_end(struct chrome *chrome);

/* The text since the last call. It stays as it is until the next, while more is written. */
const struct buffer *chrome_take_text(struct chrome *chrome);
void chrome_clear(struct chrome *chrome);
