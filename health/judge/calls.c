/* Which call a path belongs to. In the loop, that is the frame at which it parts from the path to the step's
 * launch. So an evaluation is one call, however much is under it, and two waits on two queues are two. */
#include "health/judge/hearing.h"

enum {
    MOST_CALLS = 1024
};

#define FRAMEWORKS WORDS("flax", "equinox", "optax", "haiku", "numpyro", "keras")

static struct call *keep_call(struct hearing *hearing, struct call wanted)
{
    if (hearing->call_count >= MOST_CALLS)
        wanted = (struct call){CALL_LINE, wanted.phase};
    for (size_t i = 0; i < hearing->call_count; i++) {
        struct call *call = hearing->calls[i];

        if (call->kind == wanted.kind && call->phase == wanted.phase && call->frame == wanted.frame &&
            (call->part ? call->part->key.name : NULL) == (wanted.part ? wanted.part->key.name : NULL))
            return call;
    }
    wanted.number = hearing->call_count;
    return APPEND(hearing->calls, hearing->call_count) = memcpy(NEW(struct call), &wanted, sizeof wanted);
}

static enum call_kind kind_of(const struct node *node)
{
    const enum activity activity = node_is_leaf(node) ? (enum activity)node->key.activity : ACTIVITY_HOST;

    return activity == ACTIVITY_GC ? CALL_GC : activity == ACTIVITY_GIL ? CALL_GIL : CALL_LINE;
}

static bool is_of_framework(const struct node *frame)
{
    return !node_is_leaf(frame) &&
           (frame->owner == OWNER_JAX || (!node_is_users(frame) && is_any(frame->package, FRAMEWORKS)));
}

/* The last of the user's frames before JAX or a framework. What those call back lies under that, while other
 * libraries, such as absl, only start the user's code. */
static const struct node *last_of_users(const struct node *node)
{
    const struct node *path[PATH_DEPTH], *last = NULL;
    const size_t depth = node_path(node, path);

    for (size_t i = 0; i < depth && !(last && is_of_framework(path[i])); i++)
        last = node_is_users(path[i]) ? path[i] : last;
    return last;
}

/* The line that launches the step may also fetch its batch. What it calls to launch is a wrapper, such as
 * nnx.jit. */
static bool is_on_way_to_launch(const struct program *main, const struct node *frame)
{
    const struct node *way = main->frame;

    while (way && way->depth > frame->depth)
        way = way->key.parent;
    return main->kind == PROGRAM_LOOP || frame->owner == OWNER_JAX ||
           (way && way->depth == frame->depth && way->key.name == frame->key.name);
}

struct call *call_in_loop(struct hearing *hearing, const struct node *node)
{
    const struct node *path[PATH_DEPTH], *step[PATH_DEPTH];
    const size_t depth = node_path(node, path) - node_is_leaf(node),
                 step_depth = node_path(hearing->loop.launch, step);
    size_t at = 0;

    if (kind_of(node) != CALL_LINE || depth == 0)
        return keep_call(hearing, (struct call){kind_of(node), PHASE_LOOP});
    if (step_depth == 0)
        return keep_call(hearing, (struct call){CALL_LINE, PHASE_LOOP, last_of_users(node)});
    while (at < MIN(depth, step_depth) && path[at] == step[at])
        at++;
    if (at == step_depth && (at == depth || is_on_way_to_launch(hearing->loop.main, path[at])))
        return keep_call(hearing, (struct call){CALL_STEP, PHASE_LOOP, hearing->loop.launch});
    /* Either another line of the same function, or another function that the same line calls. */
    if (at > 0 && (at == depth || at == step_depth || path[at]->key.name != step[at]->key.name))
        at--;

    struct call call = {CALL_LINE, PHASE_LOOP, path[at]};

    for (size_t i = at + 1; i < depth && !node_is_users(call.frame) && !call.part; i++)
        call.part = frame_is_wrapper(path[i]) ? NULL : path[i];
    return keep_call(hearing, call);
}

/* A function of the user's that is named for a checkpoint is taken at its word. */
static enum callee callee_of_frame(const struct node *frame)
{
    const char *name = node_function(frame);

    if (!node_is_users(frame))
        return callee_of(node_module(frame).text, name);
    if (!text_equal(name, "save") && !mentions_any(name, WORDS("checkpoint", "ckpt", "save_model",
                                                               "save_state", "save_params", "save_weights")))
        return CALLEE_OTHER;
    return mentions_any(name, WORDS("load", "restore", "resume"))                         ? CALLEE_RESTORE
           : mentions_any(name, WORDS("save", "write")) || text_equal(name, "checkpoint") ? CALLEE_OWN_SAVE
                                                                                          : CALLEE_OTHER;
}

/* The outermost that is known counts, but a library's before the user's, and a checkpoint before all. */
static enum callee callee_of_path(const struct hearing *hearing, const struct node *leaf)
{
    enum callee found = CALLEE_OTHER;

    for (const struct node *frame = leaf->key.parent; frame; frame = frame->key.parent) {
        if (hearing->loop.launch && node_is_under(hearing->loop.launch, frame))
            break;

        const enum callee callee = callee_of_frame(frame);

        if (callee != CALLEE_OTHER &&
            (callee_saves(found) ? callee_saves(callee) && !node_is_users(frame) : true))
            found = callee;
    }
    return found;
}

/* Several functions may be compiled under one frame. A leaf has the name that JAX gave, which for pmap is
 * another. */
static int fit_of(const struct compilation *compilation, const struct node *leaf)
{
    return compilation->frame != leaf->key.parent ? 0
           : compilation->name == leaf->key.name  ? 3
           : compilation->is_eager                ? 2
                                                  : 1;
}

static const struct compilation *compilation_at(const struct recorded_host *host, const struct node *leaf)
{
    const struct compilation *found = NULL;

    for (size_t i = 0; i < host->compilation_count && leaf->key.activity == ACTIVITY_COMPILE; i++)
        if (fit_of(&host->compilations[i], leaf) >= (found ? fit_of(found, leaf) : 1))
            found = &host->compilations[i];
    return found;
}

struct meaning *meaning_of(struct hearing *hearing, const struct node *leaf)
{
    struct meaning *meaning = &hearing->meanings[leaf->number];
    const struct node *frame = leaf->key.parent;

    if (meaning->is_known)
        return meaning;
    meaning->is_known = true;
    meaning->callee = leaf->key.activity == ACTIVITY_IMPORT ? CALLEE_OTHER : callee_of_path(hearing, leaf);
    meaning->is_in_loop = loop_holds(&hearing->loop, leaf);
    meaning->is_in_framework = frame && is_of_framework(frame);
    meaning->compilation = compilation_at(hearing->host, leaf);
    return meaning;
}

bool sample_compiles_function(struct hearing *hearing, const struct sample *sample)
{
    if (activity_of(sample) != ACTIVITY_COMPILE)
        return false;

    const struct compilation *compilation = meaning_of(hearing, sample->leaf)->compilation;

    /* One that is still under way has no fact yet, and neither has a function that is only traced. */
    return compilation ? !compilation->is_eager
                       : sample->end_ms > hearing->compiling_since_ms && *sample->leaf->key.name;
}

static bool is_outside_cost(struct hearing *hearing, size_t at, enum phase phase)
{
    const struct sample *sample = &hearing->host->samples[at];

    return hearing->moments[at].phase == phase && sample->leaf && moment_is_lost(&hearing->moments[at]) &&
           !sample_compiles_function(hearing, sample);
}

/* What costs too little by itself goes to the line that called it, up to the lines that lead to the loop. */
static void gather_small_costs(const struct hearing *hearing, double *ms)
{
    const struct paths *paths = &hearing->recording->paths;
    const double least_ms = (double)(hearing->host->until_ms - hearing->host->began_ms) * LEAST_PERCENT / 100;

    for (size_t i = paths->count; i-- > 0;) {
        const struct node *parent = paths->nodes[i]->key.parent;

        if (ms[i] > 0 && ms[i] < least_ms && parent && node_is_users(parent) && parent->depth > 1 &&
            !node_is_under(hearing->loop.launch, parent)) {
            ms[parent->number] += ms[i];
            ms[i] = -1;
        }
    }
}

void calls_find_outside(struct hearing *hearing, enum phase phase)
{
    AUTO_FREE double *ms = memory_new(hearing->recording->paths.count + 1, sizeof *ms);
    const struct sample *samples = hearing->host->samples;

    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        const struct node *frame =
            is_outside_cost(hearing, at, phase) ? last_of_users(samples[at].leaf) : NULL;

        if (frame && activity_of(&samples[at]) != ACTIVITY_IMPORT)
            ms[frame->number] += samples[at].ms;
    }
    gather_small_costs(hearing, ms);
    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        if (!is_outside_cost(hearing, at, phase))
            continue;

        struct call **call = &meaning_of(hearing, samples[at].leaf)->calls[phase];
        const struct node *frame = *call ? NULL : last_of_users(samples[at].leaf);

        while (frame && ms[frame->number] < 0)
            frame = frame->key.parent;
        if (!*call)
            *call = keep_call(hearing, activity_of(&samples[at]) == ACTIVITY_IMPORT
                                           ? (struct call){CALL_IMPORTS, phase}
                                           : (struct call){CALL_LINE, phase, frame});
        hearing->moments[at].call = *call;
    }
}
