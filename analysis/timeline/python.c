#include "analysis/timeline/python.h"

/* The Python tracer gives only a file's base name, so a library that is not listed can pass for the user's
 * code. Its inner files need no listing, as only its outer ones call them. */
static const char *const *const library_files = WORDS(
    /* JAX, Flax and Optax */
    "api.py", "api_util.py", "array.py", "array_methods.py", "array_constructors.py", "array_creation.py",
    "core.py", "dispatch.py", "lax.py", "lax_numpy.py", "pjit.py", "pxla.py", "random.py", "prng.py",
    "reductions.py", "ufunc_api.py", "ufuncs.py", "indexing.py", "tree.py", "tree_util.py", "mesh.py",
    "stages.py", "sharding_impls.py", "named_sharding.py", "multihost_utils.py", "source_info_util.py",
    "graph.py", "graphlib.py", "variablelib.py", "compilation.py",
    /* NumPy, and loaders and checkpointers */
    "fromnumeric.py", "numeric.py", "shape_base.py", "npyio.py", "iterator_ops.py", "dataset_ops.py",
    "checkpoint_manager.py", "checkpointer.py", "async_checkpointer.py", "standard_checkpointer.py",
    "grain_pool.py", "prefetch.py",
    /* Python */
    "queue.py", "queues.py", "threading.py", "selectors.py", "connection.py", "socket.py", "ssl.py",
    "pool.py", "subprocess.py", "synchronize.py", "pathlib.py", "shutil.py", "pickle.py", "gzip.py",
    "copy.py", "encoder.py", "decoder.py", "dataclasses.py", "typing.py", "enum.py", "weakref.py",
    "inspect.py");

static const char *const *const wrapper_files =
    WORDS("contextlib.py", "functools.py", "traceback_util.py", "profiler.py", "runpy.py", "std.py");

/* The files through which the job's own thread enters the agent. */
static const char *const *const agent_files =
    WORDS("in_code.py", "jax_api.py", "job_traces.py", "job_record.py", "step_log.py", "ownership.py");

static enum frame_kind kind_of(const char *file, const char *function)
{
    if (is_any(file, agent_files) || (is_any(file, WORDS("profiler.py", "profiling.py")) &&
                                      is_any(function, WORDS("start_trace", "stop_trace"))))
        return FRAME_PROFILER;
    if (is_any(file, WORDS("api.py", "array.py")) &&
        is_any(function, WORDS("block_until_ready", "device_get", "_value")))
        return FRAME_WAIT;
    if (text_equal(file, "compiler.py") && text_starts(function, "backend_compile"))
        return FRAME_COMPILE;
    if (is_any(file, wrapper_files))
        return FRAME_WRAPPER;
    return file[0] == '_' || !file_is_users(file) || is_any(file, library_files) ? FRAME_LIBRARY
                                                                                 : FRAME_UNKNOWN;
}

struct python_frame python_frame_of(const char *event, const struct hlo_store *store, struct texts *texts)
{
    char file[NAME_SIZE], text[2 * NAME_SIZE];

    TEXT_PRINT(file, "%s", event + 1);

    char *space = strrchr(file, ' ');
    const char *function = space ? space + 1 : file;

    if (space)
        *space = '\0';

    char *line = strrchr(file, ':');

    if (!line || !space) {
        const bool has_module = space && file[0] != '<' && !text_equal(file, "builtins");

        TEXT_PRINT(text, "%s%s%s", has_module ? file : "", has_module ? "." : "", function);
        return (struct python_frame){text_equal(function, "block_until_ready") ? FRAME_WAIT : FRAME_BUILTIN,
                                     texts_keep(texts, text)};
    }
    *line++ = '\0';

    const char *path = hlo_user_file(store, file);
    const enum frame_kind kind = kind_of(file, function);

    TEXT_PRINT(text, "%s:%s", path ? path : file, line);
    file[strcspn(file, ".")] = '\0';
    return (struct python_frame){path && kind == FRAME_UNKNOWN ? FRAME_USERS : kind,
                                 texts_keep(texts, function), texts_keep(texts, text),
                                 path ? CALLEE_OTHER : callee_of(file, function)};
}
