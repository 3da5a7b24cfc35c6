/* The slow work before and after a driver's: sending it to a worker, and taking in what comes back. */
#include <stdlib.h>

#include "capture/engine/capture.h"
#include "capture/engine/plan.h"
#include "capture/engine/prepare.h"
#include "capture/engine/retention.h"
#include "capture/results/verify.h"

struct chore {
    struct capture *capture;
    struct files *files;
    const struct plan *plan;
    struct evidence evidence;
    struct outcome outcome;
};

static struct chore *chore_new(struct capture *capture)
{
    struct chore *chore = NEW(struct chore);

    *chore = (struct chore){capture, capture->engine->config.files, &capture->session.plan};
    chore->outcome.warnings = json_array();
    return chore;
}

/* Passes on the warnings, and frees the rest. */
static void chore_finish(struct chore *chore)
{
    size_t index;
    json_t *warning;

    json_array_foreach(chore->outcome.warnings, index, warning) {
        capture_on_warning(chore->capture, json_get_text(warning, "code"), json_get_text(warning, "message"));
    }
    evidence_clear(&chore->evidence);
    outcome_clear(&chore->outcome);
    free(chore);
}

static void prepare(void *context)
{
    struct chore *chore = context;

    prepare_location(chore->files, chore->plan, chore->outcome.warnings, &chore->evidence.folders_before,
                     &chore->outcome.error);
}

static void after_prepare(void *context)
{
    struct chore *chore = context;
    struct capture *capture = chore->capture;
    struct trace *trace = capture->trace;
    const struct error error = chore->outcome.error;

    capture->folders_before = TAKE(chore->evidence.folders_before);
    chore_finish(chore);
    if (error.code) {
        trace->owns_files = false;
        capture_fail(capture, &error);
    } else if (capture_has_ended(capture) && trace->owns_files) {
        retention_discard(capture->engine, trace->location, NULL);
    }
    if (capture_has_ended(capture)) {
        capture_release(capture);
        return;
    }
    capture_drive(capture);
}

void capture_launch(struct capture *capture)
{
    plan_make(capture);
    capture->phase = PHASE_PREPARING;
    engine_work(capture->engine, prepare, after_prepare, chore_new(capture));
}

static void verify(void *context)
{
    struct chore *chore = context;

    verify_trace(chore->files, chore->plan, &chore->evidence, &chore->outcome);
}

static void apply_outcome(struct capture *capture, struct outcome *outcome)
{
    struct trace *trace = capture->trace;
    size_t index;
    json_t *worker;

    free(trace->location);
    trace->location = TAKE(outcome->location);
    json_decref(trace->files);
    trace->files = TAKE(outcome->files);
    capture->digest = TAKE(outcome->digest);
    trace->verified = capture->digest != NULL;
    if (json_array_size(outcome->workers) > 0)
        json_array_clear(trace->hosts);
    json_array_foreach(outcome->workers, index, worker) {
        trace_set_host(trace, json_string_value(worker), TRACE_SUCCEEDED, NULL);
    }
}

static void after_verify(void *context)
{
    struct chore *chore = context;
    struct capture *capture = chore->capture;
    const struct error error = chore->outcome.error;

    if (!capture_has_ended(capture))
        apply_outcome(capture, &chore->outcome);
    chore_finish(chore);
    if (error.code)
        capture_fail(capture, &error);
    else
        capture_succeed(capture);
    capture_release(capture);
}

void capture_verify(struct capture *capture)
{
    const struct trace *trace = capture->trace;
    struct chore *chore = chore_new(capture);

    chore->evidence = (struct evidence){
        .files = json_deep_copy(trace->files),
        .folders_before = TAKE(capture->folders_before),
        .own_file = text_copy(json_get_text(trace->notes, "own_file")),
        .hosts = trace_count_hosts(trace, TRACE_SUCCEEDED),
        .allow_list = trace->source == SOURCE_JOB ? capture->engine->config.allow_list : NULL,
    };
    capture->phase = PHASE_VERIFYING;
    engine_work(capture->engine, verify, after_verify, chore);
}
