#include "analysis/timeline/callees.h"

#include "analysis/xspace/names.h"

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
    {CALLEE_NNX, WORDS("compilation"), WORDS("__call__", "jit_wrapper", "wrapper")},
    {CALLEE_NNX, WORDS("graph", "graphlib"), WORDS("split", "merge", "update_context_manager_wrapper")},
    {CALLEE_EQUINOX, WORDS("_jit")},
    {CALLEE_THREADS, WORDS("queue", "queues"), WORDS("get", "put")},
    {CALLEE_THREADS, WORDS("threading"), WORDS("wait", "join", "acquire")},
    {CALLEE_THREADS, WORDS("iterator_ops", "grain_pool", "prefetch"), WORDS("__next__")},
    {CALLEE_THREADS, WORDS("dataset_ops"), WORDS("__next__", "next")},
};

enum callee callee_of(const char *module, const char *function)
{
    for (size_t i = 0; i < COUNT(known); i++)
        if (is_any(module, known[i].modules) && (!known[i].functions || is_any(function, known[i].functions)))
            return known[i].callee;
    return CALLEE_OTHER;
}
