/* The engine without its thread, on a clock that moves only when a test says so. The database and the
 * files are real, in the test's scratch folder. */
#pragma once

#include <stdlib.h>
#include <sys/param.h>

#include "capture/engine/control.h"
#include "capture/engine/live.h"
#include "capture/engine/submit.h"
#include "capture/tracing.h"
#include "core/base/log.h"
#include "storage/files/local.h"
#include "tests/support/scratch.h"
#include "tests/unit/checks.h"

#define COLLECT_TIMEOUT_MS (15 * MINUTE_MS)

struct rig {
    struct engine_config config;
    struct allow_list *allow_list;
    struct tracing *tracing;
    struct engine *engine;
    int64_t now_ms;
};

/* One plane, "/host:CPU", with one line that has one event of 1 ms. */
static const char one_event[] = "\x0a\x17\x12\x09/host:CPU\x1a\x0a\x22\x08\x08\x01\x18\x80\x94\xeb\xdc\x03";

static inline void rig_settle(struct rig *rig)
{
    /* A commit can set a timer that is due at once, so it takes two quiet turns in a row. */
    for (int quiet = 0; quiet < 2;)
        quiet = engine_turn(rig->engine, quiet < 0) ? -1 : MAX(quiet, 0) + 1;
}

/* Time passes a second at a time, so that timers fire in their order. */
static inline void rig_pass(struct rig *rig, int64_t duration_ms)
{
    for (const int64_t end_ms = rig->now_ms + duration_ms; rig->now_ms < end_ms;) {
        rig->now_ms = end_ms - rig->now_ms > SECOND_MS ? rig->now_ms + SECOND_MS : end_ms;
        clock_inject(rig->now_ms);
        rig_settle(rig);
    }
}

static inline void rig_start(struct rig *rig)
{
    struct error error;

    assert_done(tracing_new(&rig->config, &rig->tracing, &error));
    rig->engine = rig->tracing->engine;
    rig_settle(rig);
}

static inline void rig_open(struct rig *rig, const char *folder)
{
    struct error error;

    log_configure(LOG_LEVEL_ERROR, false);
    *rig = (struct rig){.allow_list = allow_list_new(), .now_ms = INT64_C(1800000000000)};
    rig->config = (struct engine_config){.data_dir = folder,
                                         .log_dir = folder,
                                         .allow_list = rig->allow_list,
                                         .max_duration_ms = 10 * MINUTE_MS,
                                         .max_queued = 100,
                                         .collect_timeout_ms = COLLECT_TIMEOUT_MS,
                                         .read_timeout_ms = MINUTE_MS};
    clock_inject(rig->now_ms);
    assert_done(allow_list_add(rig->allow_list, folder, false, NULL, &error));
    assert_done(files_new(&(struct gcs_access){0}, &rig->config.files, &error));
    rig_start(rig);
}

/* As after a crash: nothing is stopped first. */
static inline void rig_restart(struct rig *rig)
{
    rig_settle(rig);
    assert_true(tracing_free(rig->tracing));
    rig_start(rig);
}

static inline void rig_close(struct rig *rig)
{
    rig_settle(rig);
    assert_true(tracing_free(rig->tracing));
    files_free(rig->config.files);
    allow_list_free(rig->allow_list);
}

static inline struct receipt rig_submit(struct rig *rig, struct schedule *schedule, const char *body)
{
    json_auto_t *given = json_of(body), *request = NULL;
    struct receipt receipt = {0};
    struct placement placement;
    struct error error;

    assert_done(options_clean(given, &request, &error));
    placement_find(&rig->config, request, &placement);
    assert_done(
        submit_trace(schedule, &(struct submission){request, &placement, SOURCE_API}, &receipt, &error));
    rig_settle(rig);
    return receipt;
}

/* The trace as the database has it. */
static inline struct trace *rig_trace(struct rig *rig, const char *id)
{
    struct trace *trace = NULL;
    struct error error;

    rig_settle(rig);
    assert_done(store_trace_get(engine_store(rig->engine), id, &trace, &error));
    return trace;
}

/* As in "succeeded: a succeeded, b timeout", with the code of a host's error in place of "failed". */
static inline void assert_states(struct rig *rig, const char *id, const char *expected)
{
    AUTO_TRACE struct trace *trace = rig_trace(rig, id);
    AUTO_BUFFER struct buffer text = {0};

    buffer_print(&text, "%s:", trace_state_name(trace->state));
    FOREACH_HOST(host, &trace->hosts) {
        buffer_print(&text, "%s %s %s", host == trace->hosts.first ? "" : ",", host->name,
                     host->error ? error_code_name(host->error->code) : trace_state_name(host->state));
    }
    assert_string_equal(text.data, expected);
}

static inline void write_trace_file(const char *folder, const char *name, size_t size)
{
    AUTO_WRITER struct writer *writer = NULL;
    struct error error;

    assert_done(local_make_folder(folder, false, &error));
    assert_done(writer_new(folder, name, &writer, &error));
    assert_done(writer_add(writer, one_event, size, &error));
    assert_done(writer_finish(writer, &error));
}

#define WHOLE (sizeof one_event - 1)
