#include "capture/triggers/probe.h"

#include "capture/engine/live.h"
#include "capture/engine/submit.h"
#include "capture/triggers/budget.h"
#include "core/model/options.h"

/* A loop of small ops fills so much in a tenth of a second, and that takes seconds to collect. */
#define MOST_GROWTH_BYTES (24 << 20)

static json_t *make_request(const struct driver *driver, int64_t duration_ms)
{
    return json_pack(
        "{sI s{ss} so* so*}", "duration_ms", (json_int_t)duration_ms, "labels", TRIGGER_LABEL, "diagnosis",
        "max_growth_bytes",
        driver->carries & CARRIES_STEPS && !driver->pathways ? json_integer(MOST_GROWTH_BYTES) : NULL,
        "max_num_hosts",
        driver->pathways && driver->carries & CARRIES_HOST_LIMIT ? json_integer(PROBE_MOST_WORKERS) : NULL);
}

int probe_start(struct target *target, int64_t duration_ms, char id[TRACE_ID_SIZE], struct error *error)
{
    struct engine *engine = target->targets->engine;
    json_auto_t *asked = make_request(schedule_driver(target->schedule), duration_ms), *request = NULL;
    struct placement placement = {0};
    struct receipt receipt;

    if (!live_find(engine, target->probe)) {
        if (!engine_is_ready(engine))
            return FAIL(error, ERROR_STORAGE, "the database cannot be written, or pathprof is shutting down");
        if (options_clean(asked, &request, error) < 0)
            return -1;
        placement_find(engine_config(engine), request, &placement);
        if (submit_trace(target->schedule, &(struct submission){request, &placement, SOURCE_API}, &receipt,
                         error) < 0)
            return -1;
        TEXT_PRINT(target->probe, "%s", receipt.id);
    }
    text_print(id, TRACE_ID_SIZE, "%s", target->probe);
    return 0;
}
