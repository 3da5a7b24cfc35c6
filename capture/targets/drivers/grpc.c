/* The grpc:// route: one capture on each of a job's profiler servers.
 *
 * All hosts are probed first, so that those that answer can start together on open connections. A
 * reply is held in memory whole, so only a few are read at a time; the rest wait in their jobs. */
#include <stdlib.h>
#include <sys/param.h>

#include "capture/targets/drivers/profiler.h"
#include "core/base/clock.h"

enum {
    TICK_MS = 10,
    PROBE_MS = 4000,
    STRAGGLER_MS = 1000, /* how long the others wait for a host, from the last one to answer */
    ALIGN_MS = 25, /* how far ahead several hosts are told to start, beyond what reaching them all took */
    MOST_ALIGN_MS = 1500, /* nothing can interrupt that wait in the job */
    READS_AT_ONCE = 2,
    SILENT_MS = 10000, /* a host that leaves a probe unanswered for this long gives up its turn to be read */
    HOPELESS_MS = 20000, /* and is given up, once all the others have been done for this long */
    RELEASE_MS = 300,    /* a job frees its profiler within 200 ms of a cancelled call */
};

enum stage {
    PROBING,
    CLEARING,
    READY,
    CAPTURING,
    ANSWERED,
    READING,
    DONE
};

struct server {
    struct profiler profiler;
    enum stage stage;
    int64_t since_ms;  /* when the stage began, or the last probe in it */
    struct rpc *call;  /* the probe, then the capture */
    struct rpc *aside; /* Terminate, or a later probe */
    bool terminated, stopped, probing_pulse;
};

struct fleet {
    struct capture *capture;
    grpc_completion_queue *queue;
    struct server *servers;
    struct rpc *rpcs; /* two for each host */
    size_t count, in_stage[DONE + 1], delivered;
    int64_t opened_ms, last_answer_ms, ends_ms, released_ms;
};

static void enter(struct fleet *fleet, struct server *server, enum stage stage)
{
    fleet->in_stage[server->stage]--;
    fleet->in_stage[stage]++;
    server->stage = stage;
    server->since_ms = clock_now_ms();
}

static void report(struct fleet *fleet, const struct server *server, enum trace_state state,
                   const struct error *error)
{
    capture_report_host(fleet->capture, server->profiler.name, state, error);
}

/* Gives up a host and cancels its call. error is NULL if the engine ordered that, and so needs no report. */
static void drop(struct fleet *fleet, struct server *server, const struct error *error)
{
    if (server->stage == CAPTURING || server->stage == CLEARING)
        fleet->released_ms = clock_now_ms() + RELEASE_MS;
    rpc_cancel(server->call);
    enter(fleet, server, DONE);
    if (error)
        report(fleet, server, TRACE_FAILED, error);
}

static void after_probe(struct fleet *fleet, struct server *server)
{
    struct error error;

    if (!profiler_answered_probe(server->call)) {
        rpc_error(server->call, &error);
        error_hint(&error,
                   "Check that the job is running, has called jax.profiler.start_server with this port, and "
                   "can be reached from here. Under pathwaysutils that server needs an http:// target.");
        drop(fleet, server, &error);
    } else if (fleet->capture->plan.name_was_stopped) {
        profiler_use_up_stop(&server->profiler, server->call, &fleet->capture->plan);
        enter(fleet, server, CLEARING);
    } else {
        fleet->last_answer_ms = clock_now_ms();
        enter(fleet, server, READY);
    }
}

static void after_reply(struct fleet *fleet, struct server *server)
{
    struct error error;
    const bool large =
        server->call->reply && grpc_byte_buffer_length(server->call->reply) > MEMORY_TRIM_BYTES;

    enter(fleet, server, DONE);
    if (profiler_keep_reply(&server->profiler, server->call, fleet->capture, &error) < 0) {
        report(fleet, server, TRACE_FAILED, &error);
    } else {
        fleet->delivered++;
        report(fleet, server, TRACE_SUCCEEDED, NULL);
    }
    rpc_end(server->call);
    if (large)
        memory_trim();
    fleet->last_answer_ms = clock_now_ms();
}

static void handle(struct fleet *fleet, struct rpc *rpc)
{
    struct server *server = &fleet->servers[(rpc - fleet->rpcs) / 2];

    if (rpc == server->aside) {
        server->probing_pulse = false;
        server->since_ms = clock_now_ms();
    } else if (server->stage == PROBING) {
        after_probe(fleet, server);
    } else if (server->stage == CLEARING) {
        fleet->last_answer_ms = clock_now_ms();
        enter(fleet, server, READY);
    } else if (server->stage == CAPTURING) {
        enter(fleet, server, ANSWERED);
    } else if (server->stage == READING) {
        after_reply(fleet, server);
    }
}

static void start_together(struct fleet *fleet)
{
    const struct plan *plan = &fleet->capture->plan;
    const int64_t ahead_ms = fleet->in_stage[READY] > 1
                                 ? MIN(ALIGN_MS + fleet->last_answer_ms - fleet->opened_ms, MOST_ALIGN_MS)
                                 : 0;
    const int64_t start_ns = ahead_ms ? (clock_wall_ms() + ahead_ms) * 1000000 : 0;
    struct error late;

    error_set(&late, ERROR_TARGET_UNREACHABLE, "the host did not answer in time to start with the others");
    fleet->ends_ms = clock_now_ms() + ahead_ms + plan->duration_ms;
    for (struct server *server = fleet->servers; server < fleet->servers + fleet->count; server++) {
        if (server->stage == READY) {
            profiler_capture(&server->profiler, server->call, plan, start_ns);
            enter(fleet, server, CAPTURING);
        }
    }
    for (struct server *server = fleet->servers; server < fleet->servers + fleet->count; server++) {
        if (server->stage == CAPTURING)
            report(fleet, server, TRACE_RUNNING, NULL);
        else if (server->stage != DONE)
            drop(fleet, server, &late);
    }
}

/* A host may be slow for good reason, so what counts is whether it still answers. */
static void check_pulse(struct server *server, int64_t now_ms)
{
    if (server->probing_pulse || now_ms < server->since_ms + SECOND_MS)
        return;
    if (server->aside->pending) {
        rpc_cancel(server->aside); /* a Terminate that was never answered */
        return;
    }
    server->probing_pulse = true;
    server->since_ms = now_ms;
    profiler_probe(&server->profiler, server->aside, 0);
}

static bool is_silent(const struct server *server, int64_t now_ms)
{
    return (server->stage == CAPTURING || server->stage == READING) && server->probing_pulse &&
           now_ms > server->since_ms + SILENT_MS;
}

/* Counts the reads that are under way. If only silent hosts are left, it gives them up in the end. */
static size_t review_silence(struct fleet *fleet, int64_t now_ms)
{
    size_t silent = 0, reads = 0;
    struct error error;

    for (const struct server *server = fleet->servers; server < fleet->servers + fleet->count; server++) {
        silent += is_silent(server, now_ms);
        reads += server->stage == READING && !is_silent(server, now_ms);
    }
    if (fleet->delivered == 0 || silent + fleet->in_stage[DONE] < fleet->count ||
        now_ms < fleet->last_answer_ms + HOPELESS_MS)
        return reads;
    error_set(&error, ERROR_TIMEOUT, "the host stopped answering, while the others delivered");
    error_hint(&error, "Check whether this host is frozen or cut off.");
    for (struct server *server = fleet->servers; server < fleet->servers + fleet->count; server++)
        if (server->stage != DONE)
            drop(fleet, server, &error);
    return 0;
}

static void tend_capture(struct fleet *fleet, struct server *server, enum order order, int64_t now_ms)
{
    const bool over = server->terminated || now_ms >= fleet->ends_ms;

    /* Once the job is collecting, only its reply says when the profiler is free. */
    if (order == ORDER_CANCEL && !over) {
        drop(fleet, server, NULL);
    } else if (order == ORDER_STOP && !over) {
        server->terminated = true;
        profiler_terminate(&server->profiler, server->aside, &fleet->capture->plan);
    } else if (over && !server->stopped) {
        server->stopped = true;
        server->since_ms = now_ms;
        report(fleet, server, TRACE_COLLECTING, NULL);
    } else if (over && fleet->delivered > 0) {
        check_pulse(server, now_ms);
    }
}

static void tend(struct fleet *fleet)
{
    const enum order order = fleet->capture->order;
    const int64_t now_ms = clock_now_ms();
    size_t reads = review_silence(fleet, now_ms);

    if (!fleet->ends_ms && order < ORDER_CANCEL && fleet->in_stage[READY] > 0 &&
        (fleet->in_stage[PROBING] + fleet->in_stage[CLEARING] == 0 ||
         now_ms > fleet->last_answer_ms + STRAGGLER_MS))
        start_together(fleet);
    for (struct server *server = fleet->servers; server < fleet->servers + fleet->count; server++) {
        if (server->stage == DONE)
            continue;
        if (server->stage == CAPTURING && order != ORDER_ABANDON) {
            tend_capture(fleet, server, order, now_ms);
        } else if (order >= ORDER_CANCEL) {
            drop(fleet, server, NULL);
        } else if (server->stage == ANSWERED && reads < READS_AT_ONCE) {
            reads++;
            rpc_start(server->call, RPC_ANSWER, NULL, NULL);
            enter(fleet, server, READING);
        } else if (server->stage == READING && fleet->count > 1) {
            check_pulse(server, now_ms);
        }
    }
}

static void open_fleet(struct fleet *fleet, const json_t *names)
{
    const size_t limit = (size_t)fleet->capture->plan.options.max_num_hosts;

    fleet->count = limit ? MIN(limit, json_array_size(names)) : json_array_size(names);
    fleet->servers = memory_new(fleet->count, sizeof *fleet->servers);
    fleet->opened_ms = clock_now_ms();
    fleet->queue = grpc_completion_queue_create_for_next(NULL);
    fleet->rpcs = memory_new(2 * fleet->count, sizeof *fleet->rpcs);
    fleet->in_stage[PROBING] = fleet->count;
    for (size_t i = 0; i < fleet->count; i++) {
        struct server *server = &fleet->servers[i];

        server->profiler.name = json_string_value(json_array_get(names, i));
        server->profiler.channel = rpc_channel_new(server->profiler.name, false);
        server->profiler.queue = fleet->queue;
        server->call = &fleet->rpcs[2 * i];
        server->aside = &fleet->rpcs[2 * i + 1];
        profiler_probe(&server->profiler, server->call, PROBE_MS);
        report(fleet, server, TRACE_QUEUED, NULL);
    }
}

static void close_fleet(struct fleet *fleet)
{
    for (size_t i = 0; i < 2 * fleet->count; i++)
        rpc_cancel(&fleet->rpcs[i]);
    rpc_queue_free(fleet->queue);
    for (size_t i = 0; i < 2 * fleet->count; i++)
        rpc_end(&fleet->rpcs[i]);
    for (size_t i = 0; i < fleet->count; i++)
        grpc_channel_destroy(fleet->servers[i].profiler.channel);
    free(fleet->servers);
    free(fleet->rpcs);
}

static void run(struct capture *capture)
{
    const struct address *address = capture->plan.address;
    struct fleet fleet = {capture};
    json_auto_t *names = NULL;
    struct error error;

    if (address_resolve(address, &names, &error) < 0) {
        capture_report_host(capture, address->hosts[0], TRACE_FAILED, &error);
        return;
    }
    open_fleet(&fleet, names);
    while (fleet.in_stage[DONE] < fleet.count) {
        struct rpc *rpc = rpc_next(fleet.queue, TICK_MS);

        if (rpc)
            handle(&fleet, rpc);
        tend(&fleet);
    }
    close_fleet(&fleet);
    clock_sleep_ms(fleet.released_ms - clock_now_ms());
}

const struct remote_driver grpc_driver = {
    .driver = {.kind = "grpc",
               .route = "a grpc:// target",
               .carries = CARRIES_TRACING | CARRIES_DEVICE_LEVEL | CARRIES_SWITCHES | CARRIES_HOST_LIMIT,
               .start = capture_start,
               .pass_order = capture_pass_order},
    .remembers_stops = true,
    .warm_up = rpc_init,
    .run = run,
};
