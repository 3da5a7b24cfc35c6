#include "server/launch/spot_trace.h"

#include <sys/param.h>

#include "capture/engine/submit.h"
#include "core/base/clock.h"
#include "core/model/options.h"

enum {
    SETTLED_MS = 6000,
    SHORTEST_MS = 500,
    LONGEST_MS = 10000,
    STEPS = 3,
    LEAST_BUSY_PERCENT = 20,
};

static void submit(const struct target *target, int64_t duration_ms)
{
    json_auto_t *asked = json_pack("{sI}", "duration_ms", (json_int_t)duration_ms), *request = NULL;
    struct placement placement = {0};
    struct receipt receipt;
    struct error ignored; /* the account does without */

    if (options_clean(asked, &request, &ignored) < 0)
        return;
    placement_find(engine_config(target->targets->engine), request, &placement);
    submit_trace(target->schedule, &(struct submission){request, &placement, SOURCE_API}, &receipt, &ignored);
}

/* Pathways traces only to a bucket. CPUs that the samples find idle have nothing to show. */
static bool is_worth_tracing(const struct target *target, const struct judgement *judgement)
{
    return !schedule_driver(target->schedule)->pathways && judgement->step_ms * STEPS <= LONGEST_MS &&
           (!judgement->is_on_cpu ||
            json_get_number(judgement->details, "devices_busy_percent") >= LEAST_BUSY_PERCENT);
}

static void look(void *context)
{
    struct spot_trace *spot = context;
    const struct target *target = spot->tracing->targets.first;
    const struct judgement *judgement = job_judgement(target ? target->health : NULL);

    if (!spot->first_step_ms && judgement->steps > STEPS)
        spot->first_step_ms = judgement->stepped_ms;
    if (target && spot->first_step_ms && judgement->stepped_ms >= spot->first_step_ms + SETTLED_MS &&
        is_worth_tracing(target, judgement))
        submit(target, MAX(SHORTEST_MS, (int64_t)(STEPS * judgement->step_ms)));
    else
        loop_set_timer(engine_loop(spot->tracing->engine), &spot->timer, clock_now_ms() + SECOND_MS, look,
                       spot);
}

void spot_trace_await(struct spot_trace *spot, struct tracing *tracing)
{
    spot->tracing = tracing;
    engine_post(tracing->engine, look, spot);
}
