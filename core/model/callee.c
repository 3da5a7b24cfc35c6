#include "core/model/callee.h"

#include "core/base/text.h"

#define ORBAX_MODULES \
    WORDS("checkpoint_manager", "checkpointer", "async_checkpointer", "standard_checkpointer")

/* The first row that fits counts. */
static const struct {
    enum callee callee;
    const char *const *modules;
    const char *const *functions; /* NULL for all */
} known[] = {
    {CALLEE_ORBAX_WAIT, ORBAX_MODULES, WORDS("wait_until_finished", "close", "__exit__")},
    {CALLEE_ORBAX, ORBAX_MODULES, WORDS("save")},
    {CALLEE_RESTORE, ORBAX_MODULES, WORDS("restore")},
    {CALLEE_RESTORE, WORDS("_serialisation", "serialization", "saving_api", "checkpoints"),
     WORDS("tree_deserialise_leaves", "from_bytes", "load_model", "load_weights", "restore_checkpoint")},
    {CALLEE_KERAS_SAVE, WORDS("model_checkpoint", "backup_and_restore"), WORDS("_save_model")},
    {CALLEE_SERIALIZER, WORDS("_serialisation", "serialization", "saving_api", "checkpoints"),
     WORDS("tree_serialise_leaves", "to_bytes", "save_model", "save_weights", "save_checkpoint")},
    {CALLEE_SERIALIZER, WORDS("npyio", "_npyio_impl"), WORDS("savez", "savez_compressed")},
    {CALLEE_GRAIN, WORDS("grain_pool", "prefetch", "data_loader"), WORDS("__next__")},
    {CALLEE_KERAS_DATA, WORDS("py_dataset_adapter")},
    {CALLEE_NNX, WORDS("compilation"), WORDS("__call__", "jit_wrapper", "wrapper")},
    {CALLEE_NNX, WORDS("graph", "graphlib"), WORDS("split", "merge", "update_context_manager_wrapper")},
    {CALLEE_EQUINOX, WORDS("_jit")},
    {CALLEE_THREADS, WORDS("queue", "queues"), WORDS("get", "put")},
    {CALLEE_THREADS, WORDS("threading"), WORDS("wait", "join", "acquire")},
    {CALLEE_THREADS, WORDS("iterator_ops"), WORDS("__next__")},
    {CALLEE_THREADS, WORDS("dataset_ops"), WORDS("__next__", "next")},
};

enum callee callee_of(const char *module, const char *function)
{
    for (size_t i = 0; i < COUNT(known); i++)
        if (is_any(module, known[i].modules) && (!known[i].functions || is_any(function, known[i].functions)))
            return known[i].callee;
    return CALLEE_OTHER;
}

const char *callee_advice(enum callee callee)
{
    static const char *const advice[CALLEE_COUNT] = {
        [CALLEE_THREADS] =
            "That line waits for other threads or processes, which cannot keep up: give them more "
            "workers, or make their work faster.",
        [CALLEE_ORBAX] =
            "That is Orbax saving a checkpoint: save less often, and asynchronously if it does not yet.",
        [CALLEE_ORBAX_WAIT] =
            "That waits until Orbax has written a checkpoint: call wait_until_finished() only "
            "before the job ends, or save less often.",
        [CALLEE_NNX] =
            "That is NNX walking the model in Python at each call: nnx.split it once and give the state "
            "to jax.jit, or use nnx.cached_partial.",
        [CALLEE_EQUINOX] =
            "That is Equinox filtering the model in Python at each call: flatten it once outside the "
            "loop, or run several steps in one lax.scan.",
        [CALLEE_GRAIN] =
            "That is Grain, which cannot keep up: raise its worker_count or num_threads, or add mp_prefetch.",
        [CALLEE_KERAS_DATA] = "Make the PyDataset faster, or give it workers, so that Keras loads ahead.",
        [CALLEE_KERAS_SAVE] = "Save less often with save_freq, or only the weights with save_weights_only.",
        [CALLEE_SERIALIZER] = "Save less often, or with Orbax, which writes in the background.",
        [CALLEE_OWN_SAVE] =
            "Save less often, or write on another thread, as asynchronous checkpointing does.",
        [CALLEE_RESTORE] = "Restore from faster storage, or only what the job needs.",
    };

    return advice[callee];
}
