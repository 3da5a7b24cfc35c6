#include "capture/tracing.h"

#include <stdlib.h>

#include "capture/results/import.h"

/* Recovery comes last, since it is the first to change a trace. */
static int set_up(struct tracing *tracing, struct error *error)
{
    tracing->targets.notifier = notifier_new(tracing->engine);
    if (targets_configure(&tracing->targets, tracing->engine, error) < 0)
        return -1;
    budget_start(&tracing->budget, &tracing->targets);
    if (rules_new(&tracing->budget, &tracing->rules, error) < 0 ||
        targets_recover(&tracing->targets, error) < 0)
        return -1;
    return engine_commit(tracing->engine, error);
}

int tracing_new(const struct engine_config *config, struct tracing **out, struct error *error)
{
    struct engine *engine;

    if (engine_new(config, &engine, error) < 0)
        return -1;

    struct tracing *tracing = NEW(struct tracing);

    tracing->engine = engine;
    if (config->data_dir)
        import_clean_up(config->data_dir);
    if (set_up(tracing, error) < 0) {
        tracing_free(tracing);
        return -1;
    }
    *out = tracing;
    return 0;
}

bool tracing_free(struct tracing *tracing)
{
    if (!tracing)
        return true;
    if (!engine_halt(tracing->engine))
        return false;
    rules_free(tracing->rules);
    targets_clear(&tracing->targets);
    notifier_free(tracing->targets.notifier);
    engine_free(tracing->engine);
    free(tracing);
    return true;
}
