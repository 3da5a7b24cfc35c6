#include "capture/engine/control.h"

#include "capture/engine/state.h"

static int finish(struct live_trace *live, struct error *error)
{
    if (live->trace->hosts.in_state[TRACE_SUCCEEDED] == 0)
        return FAIL(
            error, ERROR_WRONG_STATE,
            "no host of trace %s has delivered yet, so there is nothing to finish with; wait, stop it or "
            "cancel it",
            live->trace->id);
    lifecycle_finish(live);
    return 0;
}

/* Only the database knows the aliases. */
static struct live_trace *find_by_any_id(struct engine *engine, const char *id)
{
    struct live_trace *live = live_find(engine, id);
    struct trace_text stored = {0};
    struct error ignored;

    if (live || store_trace_text(engine->store, id, &stored, &ignored) < 0)
        return live;
    memory_release(&stored.text);
    return live_find(engine, stored.id);
}

int control_trace(struct engine *engine, const char *id, enum control control, struct error *error)
{
    struct live_trace *live = find_by_any_id(engine, id);

    if (!live || live_has_ended(live))
        return 0;
    if (control == CONTROL_FINISH)
        return finish(live, error);
    if (live->trace->source == SOURCE_JOB)
        return FAIL(error, ERROR_WRONG_STATE, "the job started trace %s itself, and only the job can end it",
                    id);
    (control == CONTROL_STOP ? lifecycle_stop : lifecycle_cancel)(live);
    return 0;
}

int control_keep_reading(struct engine *engine, struct verification *verification, struct error *error)
{
    AUTO_TRACE struct trace *trace = NULL;

    if (store_trace_get(engine->store, verification->trace->id, &trace, error) < 0 ||
        store_digest_put(engine->store, trace->id, verification->digest, error) < 0)
        return -1;
    if (trace->state != TRACE_SUCCEEDED || trace->verified)
        return 0;
    trace_take_outcome(trace, verification->trace);
    return store_trace_update(engine->store, trace, error);
}
