#include "server/launch/spot_trace.h"

#include "capture/triggers/probe.h"
#include "core/base/clock.h"

enum {
    SETTLED_MS = 6000,
    LONGEST_MS = 10000,
    STEPS = 3,
    LEAST_BUSY_PERCENT = 20,
};

/* Pathways traces only to a bucket. CPUs that the samples find idle have nothing to show. */
static bool is_worth_tracing(const struct target *target, const struct judgement *judgement)
{
    return !schedule_driver(target->schedule)->pathways && judgement->open.trace_ms <= LONGEST_MS &&
           (!judgement->is_on_cpu ||
            json_get_number(judgement->details, "devices_busy_percent") >= LEAST_BUSY_PERCENT);
}

static void look(void *context)
{
    struct spot_trace *spot = context;
    struct target *target = spot->tracing->targets.first;
    const struct judgement *judgement = job_judgement(target ? target->health : NULL);
    char id[TRACE_ID_SIZE];
    struct error ignored; /* the account does without */

    if (!spot->first_step_ms && judgement->steps > STEPS)
        spot->first_step_ms = judgement->stepped_ms;
    if (target && spot->first_step_ms && judgement->stepped_ms >= spot->first_step_ms + SETTLED_MS &&
        is_worth_tracing(target, judgement))
        probe_start(target, judgement->open.trace_ms, id, &ignored);
    else
        loop_set_timer(engine_loop(spot->tracing->engine), &spot->timer, clock_now_ms() + SECOND_MS, look,
                       spot);
}

void spot_trace_await(struct spot_trace *spot, struct tracing *tracing)
{
    spot->tracing = tracing;
    engine_post(tracing->engine, look, spot);
}
