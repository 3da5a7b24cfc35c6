/* The call paths of a job, as one tree that all of its hosts share. Nodes and texts compare by address, and
 * cost a large job no more than a small one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/base/table.h"
#include "core/base/words.h"

enum owner {
    OWNER_LIBRARY,
    OWNER_USER,
    OWNER_JAX,
    OWNER_COUNT,
};

extern const char *const owner_names[OWNER_COUNT];

enum activity {
    ACTIVITY_HOST,
    ACTIVITY_DEVICE,   /* waits for a result */
    ACTIVITY_DISPATCH, /* in the call of a compiled program, which blocks while the devices' queue is full */
    ACTIVITY_COMPILE,
    ACTIVITY_GC,
    ACTIVITY_WAIT, /* for a lock, a queue, a future or a child */
    ACTIVITY_OP,   /* one of JAX's own operations, outside jit */
    ACTIVITY_IMPORT,
    ACTIVITY_GIL,     /* another thread has it */
    ACTIVITY_JOIN,    /* in jax.distributed.initialize, which waits for all hosts */
    ACTIVITY_BACKEND, /* JAX starts its backends */
    ACTIVITY_COUNT,
};

extern const char *const activity_names[ACTIVITY_COUNT];

struct code_file {
    const char *path, *package; /* the latter is "" unless the code is installed or Python's own */
    enum owner owner;
};

struct code_line {
    const char *function;
    int32_t line, loop;
    bool is_generator;
};

/* A frame, or at the end of a path a leaf, which says what the thread does there. */
struct node {
    struct node_key {
        const struct node *parent; /* or NULL */
        const char *name;          /* a frame's function, with its class; what a leaf calls, or "" */
        const char *file;          /* NULL for a leaf */
        int32_t line, activity;
    } key;
    const char *package;
    const char *source; /* FILE:LINE */
    enum owner owner;
    int32_t loop; /* the first line of the outermost loop around the frame's line, or 0 */
    bool is_generator;
    uint32_t number, depth; /* a parent's are lower */
    UT_hash_handle hh;
};

enum {
    PATH_DEPTH = 128
};

/* Starts as {0}. */
struct paths {
    struct node *by_key, **nodes;
    size_t count;
    struct kept_text *texts;
    size_t text_bytes;
};

/* What these return lasts until paths_clear(). Once there is no more room, a new text is "", a new frame is
 * its parent, and a new leaf has only its activity. */
const char *paths_text(struct paths *paths, const char *text);
const struct node *paths_frame(struct paths *paths, const struct node *parent, const struct code_file *file,
                               struct code_line at);
const struct node *paths_leaf(struct paths *paths, const struct node *parent, enum activity activity,
                              const char *callee);
void paths_clear(struct paths *paths);

/* The same frame as one of other paths, which may be NULL. `copies` remembers them, by the originals'
 * numbers, and starts as zeros. */
const struct node *paths_copy_frame(struct paths *paths, const struct node *frame,
                                    const struct node **copies);

static inline bool node_is_leaf(const struct node *node)
{
    return !node->key.file;
}

static inline bool node_is_users(const struct node *node)
{
    return node->owner == OWNER_USER;
}

/* In these, the node may be NULL. */

/* Fills in the nodes from the outermost to this one, and returns how many they are. */
size_t node_path(const struct node *node, const struct node *out[PATH_DEPTH]);
bool node_is_under(const struct node *node, const struct node *ancestor);

/* The innermost frame of the user's own code, from this one outwards, or NULL. */
const struct node *node_users_frame(const struct node *node);

/* That frame's FILE:LINE, or NULL. */
const char *node_source(const struct node *node);

/* That frame as "load_batch (train.py:40)". Without one, the innermost function. */
struct words node_place(const struct node *node);

/* A frame's function without its class. */
const char *node_function(const struct node *frame);

/* The last part of a frame's file, without .py. */
struct words node_module(const struct node *frame);

#define AT(node) (node_place(node).text)
