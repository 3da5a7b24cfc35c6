/* What holds of every live trace between two transitions. None of it costs more for a larger trace. */
#include "capture/engine/state.h"
#include "core/base/invariant.h"

static void check_record(const struct trace *trace)
{
    const struct hosts *hosts = &trace->hosts;
    const bool ended = trace_state_ended(trace->state);

    INVARIANT((trace->state == TRACE_FAILED) == (trace->error.code != ERROR_NONE));
    INVARIANT(ended == (trace->finished_ms != 0));
    INVARIANT(IMPLIES(ended, hosts_count_unended(hosts) == 0));
    INVARIANT(IMPLIES(trace->state == TRACE_QUEUED, !trace->started_ms && hosts_count(hosts) == 0));
    INVARIANT(IMPLIES(trace->state == TRACE_SUCCEEDED, hosts->in_state[TRACE_SUCCEEDED] > 0));
    INVARIANT(
        IMPLIES(trace->state == TRACE_SUCCEEDED && !trace->verified, json_array_size(trace->warnings) > 0));
    INVARIANT(IMPLIES(trace->verified, trace->files.first));
}

static void check_phase(const struct live_trace *live)
{
    const enum trace_state state = live->trace->state;
    const enum phase phase = live->phase;
    const bool verifying = phase == PHASE_LOCATING || phase == PHASE_READING;

    INVARIANT(IMPLIES(state == TRACE_QUEUED, phase == PHASE_WAITING));
    INVARIANT(IMPLIES(live_has_ended(live), phase == PHASE_CAPTURING || phase == PHASE_OVER));
    INVARIANT(IMPLIES(phase == PHASE_OVER, live_has_ended(live)));
    INVARIANT(IMPLIES(verifying, state == TRACE_COLLECTING && hosts_count_unended(&live->trace->hosts) == 0));
    INVARIANT((live->task != NULL) == (phase == PHASE_PREPARING || verifying));
    INVARIANT(IMPLIES(live->digest, state == TRACE_SUCCEEDED));
    INVARIANT(IMPLIES(live->row == ROW_FINAL, live_has_ended(live)));
}

/* These are the ones that keep the job from harm. */
static void check_hold_on_job(const struct live_trace *live)
{
    const bool at_the_job = live->phase == PHASE_PREPARING || live->phase == PHASE_CAPTURING;
    const bool ours = live->trace->source != SOURCE_JOB && live->trace->source != SOURCE_IMPORT;
    const bool active = live_has_profiler(live);

    INVARIANT(IMPLIES(at_the_job && ours, active && live->row >= ROW_ON_DISK));
    INVARIANT(IMPLIES(active, ours && live->trace->state != TRACE_QUEUED && live->phase < PHASE_READING));
    INVARIANT(IMPLIES(live->phase == PHASE_CAPTURING && live_has_ended(live), live->order >= ORDER_CANCEL));

    /* No wait is endless, but for the job to end a trace of its own, or for a driver told to let go. */
    INVARIANT(IMPLIES(live->phase != PHASE_WAITING && live->phase != PHASE_OVER,
                      live->deadline.position || !ours || live->order == ORDER_ABANDON));
}

void live_check(const struct live_trace *live)
{
    check_record(live->trace);
    check_phase(live);
    check_hold_on_job(live);
}
