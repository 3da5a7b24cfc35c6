#include "capture/engine/plan.h"

#include <stdlib.h>

#define STOP_MEMORY_MS (90 * DAY_MS) /* longer than a job lives */

/* JAX remembers a stop that finds no capture, by the session's name, and applies it to the next. */
static char *stop_mark(const struct capture *capture)
{
    return text_format("stopped/%s/%s", capture->target->name,
                       json_get_text(capture->trace->options, "session_id"));
}

void plan_note_stop(const struct capture *capture)
{
    AUTO_FREE char *mark = stop_mark(capture);
    struct error ignored; /* the commit reports it */

    if (capture->driver->remembers_stops && !capture->trace->owns_files)
        store_mark_put(capture->engine->store, mark, 1, STOP_MEMORY_MS, &ignored);
}

void plan_make(struct capture *capture)
{
    const struct trace *trace = capture->trace;
    const struct engine *engine = capture->engine;
    struct plan *plan = &capture->session.plan;
    AUTO_FREE char *mark = stop_mark(capture);
    struct error ignored;
    int64_t value;

    plan_clear(plan);
    plan->options_json = json_deep_copy(trace->options);
    plan->options = options_view(plan->options_json);
    plan->profile_request = json_deep_copy(trace->profile_request);
    plan->folder = text_copy(trace->location);
    plan->duration_ms =
        plan->options.duration_ms ? plan->options.duration_ms : engine->config.max_duration_ms;
    plan->job_writes = !trace->owns_files;
    plan->pathways = capture->driver->pathways;
    plan->address = capture->target->address;
    plan->token = engine->config.target_token;
    plan->name_was_stopped = plan->job_writes && store_mark_get(engine->store, mark, &value, &ignored) != 0;
}

void plan_clear(struct plan *plan)
{
    json_decref(TAKE(plan->options_json));
    json_decref(TAKE(plan->profile_request));
    free(TAKE(plan->folder));
}
