/* pathwaysutils' own profiling server: one request, which blocks until the trace is written. */
#include "capture/targets/drivers/capture.h"
#include "core/base/clock.h"
#include "core/base/fetch.h"

enum {
    CONNECT_MS = 4000,
    REPLY_BYTES = 65536
};

struct call {
    struct capture *capture;
    const char *host;
    enum trace_state state;
    int64_t sent_ms;
};

/* The server tells nothing until it is done, so the states go by the clock. A cancelled trace is
 * waited for too, since only the reply says that the profiler is free. */
static bool follow(void *context, bool sent)
{
    struct call *call = context;

    if (sent && call->state == TRACE_QUEUED) {
        call->sent_ms = clock_now_ms();
        capture_report_host(call->capture, call->host, call->state = TRACE_RUNNING, NULL);
    }
    if (call->state == TRACE_RUNNING && clock_now_ms() >= call->sent_ms + call->capture->plan.duration_ms)
        capture_report_host(call->capture, call->host, call->state = TRACE_COLLECTING, NULL);
    return call->capture->order == ORDER_ABANDON;
}

static int check_reply(int status, const struct buffer *reply, struct error *error)
{
    json_auto_t *json = json_loads(reply->data, 0, NULL);
    const char *hint =
        status == 401   ? "Give pathprof the job's PATHWAYS_PROFILING_AUTH_TOKEN."
        : status == 500 ? "The server gives no reason. Its profiler may be busy, or the bucket outside the "
                          "job's PATHWAYS_PROFILING_ALLOWED_GCS_BUCKETS; the job's log will say."
                        : "Check that this port is pathwaysutils' profiling server.";

    if (status == 200 && text_equal(json_get_text(json, "response"), "profiling completed"))
        return 0;
    return FAIL_HINT(error, ERROR_TARGET_ERROR, hint, "the profiling server answered %d: %.300s", status,
                     reply->data);
}

static int request_trace(struct call *call, struct error *error)
{
    const struct plan *plan = &call->capture->plan;
    json_auto_t *json = json_pack("{sI ss}", "duration_ms", (json_int_t)plan->duration_ms, "repository_path",
                                  plan->options.log_dir);
    AUTO_FREE char *body = json_print(json);
    AUTO_FREE char *url = text_format("http://%s/profiling", call->host);
    AUTO_FETCHER struct fetcher *fetcher = fetcher_new();
    AUTO_BUFFER struct buffer reply = {0};
    const struct fetch fetch = {url,
                                body,
                                plan->token,
                                .direct = true,
                                .most_bytes = REPLY_BYTES,
                                .connect_ms = CONNECT_MS,
                                .abandon = follow,
                                .context = call};
    const int status = fetcher_run(fetcher, &fetch, &reply, error);

    if (status < 0 && error->code == ERROR_TARGET_UNREACHABLE)
        error_hint(error,
                   "Check that the job is running and has called jax.profiler.start_server with this port, "
                   "after pathwaysutils.initialize.");
    return status < 0 ? -1 : check_reply(status, &reply, error);
}

static void run(struct capture *capture)
{
    struct call call = {capture, capture->plan.address->hosts[0], TRACE_QUEUED};
    const int64_t began_ms = clock_now_ms();
    struct error error;

    capture_report_host(capture, call.host, TRACE_QUEUED, NULL);
    if (request_trace(&call, &error) == 0) {
        /* The job names its folder after the second, so a trace in the same one would overwrite this. */
        clock_sleep_ms(began_ms + SECOND_MS - clock_now_ms());
        capture_report_host(capture, call.host, TRACE_SUCCEEDED, NULL);
    } else if (capture->order != ORDER_ABANDON) {
        capture_report_host(capture, call.host, TRACE_FAILED, &error);
    }
}

const struct remote_driver http_driver = {
    .driver = {.kind = "http",
               .route = "an http:// target",
               .pathways = true,
               .cannot_stop = true,
               .start = capture_start,
               .pass_order = capture_pass_order},
    .run = run,
};
