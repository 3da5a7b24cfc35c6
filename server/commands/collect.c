/* `pathprof collect` runs the service's engine for one trace, with its history in memory. */
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "capture/engine/control.h"
#include "capture/engine/submit.h"
#include "capture/targets/address.h"
#include "capture/tracing.h"
#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/model/location.h"
#include "core/model/options.h"
#include "server/commands/commands.h"
#include "server/commands/service.h"
#include "server/commands/terminal.h"
#include "storage/files/spool.h"

enum {
    TICK_MS = 50,
    LETTING_GO_MS = 1000
};

struct collection {
    const struct collect_arguments *arguments;
    struct loop *loop;
    struct signals signals;
    struct engine_config config;
    struct tracing *tracing;
    struct placement placement;
    json_t *request;
    struct receipt receipt;
    struct trace *trace; /* as last seen */
    int signals_handled;

    /* For a call on the engine's thread. */
    int (*call)(struct collection *collection);
    sem_t done;
    int result;
    struct error error;
};

static void make_call(void *context)
{
    struct collection *collection = context;

    collection->result = collection->call(collection);
    sem_post(&collection->done);
}

static int on_engine(struct collection *collection, int (*call)(struct collection *collection))
{
    collection->call = call;
    engine_post(collection->tracing->engine, make_call, collection);
    while (sem_wait(&collection->done) < 0)
        continue;
    return collection->result;
}

static int submit(struct collection *collection)
{
    const struct submission submission = {collection->request, &collection->placement, SOURCE_API};

    return submit_trace(collection->tracing->targets.first->schedule, &submission, &collection->receipt,
                        &collection->error);
}

/* The first Ctrl-C keeps the data, and the second gives it up. */
static int look(struct collection *collection)
{
    if (collection->signals_handled < collection->signals.count)
        control_trace(collection->tracing->engine, collection->receipt.id,
                      collection->signals_handled++ ? CONTROL_CANCEL : CONTROL_STOP, &collection->error);
    trace_free(TAKE(collection->trace));
    return store_trace_get(engine_store(collection->tracing->engine), collection->receipt.id,
                           &collection->trace, &collection->error);
}

static void show_progress(const struct trace *trace, enum trace_state before)
{
    static const char *const doing[TRACE_STATE_COUNT] = {
        [TRACE_QUEUED] = "Waiting", [TRACE_RUNNING] = "Tracing", [TRACE_COLLECTING] = "Collecting"};
    const int64_t since_ms = trace->stopped_ms   ? trace->stopped_ms
                             : trace->started_ms ? trace->started_ms
                                                 : trace->created_ms;

    if (isatty(STDERR_FILENO) && doing[trace->state])
        fprintf(stderr, "\r\033[K%s... %.1f s", doing[trace->state],
                (double)(clock_wall_ms() - since_ms) / SECOND_MS);
    else if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    else if (trace->state != before && doing[trace->state])
        fprintf(stderr, "%s...\n", doing[trace->state]);
}

static int follow(struct collection *collection)
{
    for (enum trace_state state = TRACE_QUEUED; !trace_state_ended(state); state = collection->trace->state) {
        loop_turn(collection->loop, TICK_MS);
        if (on_engine(collection, look) < 0)
            return -1;
        show_progress(collection->trace, state);
    }
    FOREACH_ITEM(warning, collection->trace->warnings) {
        terminal_line(stderr, "warning: %s: %s", json_get_text(warning, "code"),
                      json_get_text(warning, "message"));
    }
    collection->error = collection->trace->error;
    if (collection->trace->state == TRACE_CANCELLED)
        return FAIL_HINT(&collection->error, ERROR_INTERRUPTED, "Nothing was kept.",
                         "the trace was cancelled");
    return collection->trace->state == TRACE_SUCCEEDED ? 0 : -1;
}

static int take_trace(struct collection *collection, const char *log_dir, const struct allow_list *allow_list,
                      struct files *files)
{
    AUTO_FREE char *target = detect_target(collection->arguments->hosts);
    json_auto_t *targets = json_pack("[s]", target);
    const int64_t duration_ms = json_get_integer(collection->request, "duration_ms");

    collection->config = (struct engine_config){
        .log_dir = log_dir,
        .allow_list = allow_list,
        .files = files,
        .targets = targets,
        .target_token = getenv("PATHWAYS_PROFILING_AUTH_TOKEN"),
        .max_duration_ms = duration_ms ? duration_ms : DEFAULT_MAX_DURATION_MS,
        .max_queued = 1,
        .collect_timeout_ms = DEFAULT_COLLECT_TIMEOUT_MS,
        .read_timeout_ms = DEFAULT_READ_TIMEOUT_MS,
    };
    placement_find(&collection->config, collection->request, &collection->placement);
    if (tracing_new(&collection->config, &collection->tracing, &collection->error) < 0 ||
        engine_start(collection->tracing->engine, &collection->error) < 0)
        return -1;

    const int result = on_engine(collection, submit) < 0 ? -1 : follow(collection);

    engine_wind_down(collection->tracing->engine, LETTING_GO_MS);
    while (!engine_is_down(collection->tracing->engine))
        clock_sleep_ms(1);
    if (tracing_free(collection->tracing))
        return result;
    if (result == 0)
        error_set(&collection->error, ERROR_STORAGE, "the trace was taken, but reading %s does not end",
                  log_dir);
    _exit(terminal_fail("collect", &collection->error)); /* a thread is stuck in a read or a call */
}

static int offer_to_perfetto(struct collection *collection)
{
    const struct collect_arguments *arguments = collection->arguments;
    AUTO_FREE char *output = text_format("%s/remote.trace.json.gz", collection->trace->location);
    AUTO_TRACE_PATHS struct trace_paths *paths = NULL;

    if (location_in_bucket(output)) {
        if (!arguments->no_perfetto_link)
            fputs("There is no Perfetto link for a trace in a bucket.\n", stderr);
        return 0;
    }
    if (trace_paths_find(1, (const char **)&collection->trace->location, &arguments->gcs, &paths,
                         &collection->error) < 0 ||
        output_perfetto(paths, output, &collection->error) < 0)
        return -1;
    if (arguments->no_perfetto_link || collection->signals.count > 0)
        return 0;
    return perfetto_link_serve(output, (int)arguments->perfetto_port, collection->loop, &collection->signals,
                               &collection->error);
}

static int collect(struct collection *collection, struct allow_list *allow_list, struct files *files)
{
    const char *given = collection->arguments->log_dir;
    AUTO_FREE char *made = text_format("%s/pathprof-XXXXXX", spool_folder());
    AUTO_FREE char *log_dir = NULL;

    if (!given && !mkdtemp(made))
        return FAIL(&collection->error, ERROR_STORAGE, "cannot make %s: %s", made, strerror(errno));
    if (allow_list_add(allow_list, given ? given : made, false, &log_dir, &collection->error) < 0 ||
        take_trace(collection, log_dir, allow_list, files) < 0) {
        if (!given)
            rmdir(made);
        return -1;
    }
    terminal_line(stdout, "Dumped profiling information in: %s", log_dir);
    terminal_line(stdout, "The trace is %s", collection->trace->location);
    fflush(stdout);
    return offer_to_perfetto(collection);
}

static int run(struct command_line *line)
{
    AUTO_COLLECT_ARGUMENTS struct collect_arguments arguments = {0};
    struct collection collection = {&arguments};
    struct error *error = &collection.error;
    json_auto_t *request = NULL;
    struct files *files = NULL;

    if (collect_arguments_read(line, &arguments, error) < 0 ||
        options_clean(arguments.request, &request, error) < 0 || files_new(&arguments.gcs, &files, error) < 0)
        return terminal_misuse("collect", "%s", error->message);
    log_configure(LOG_LEVEL_OFF, false);
    collection.request = request;
    sem_init(&collection.done, 0, 0);

    struct allow_list *allow_list = allow_list_new();
    const bool failed = loop_new(&collection.loop, error) < 0 ||
                        signals_watch(&collection.signals, collection.loop, error) < 0 ||
                        collect(&collection, allow_list, files) < 0;

    trace_free(collection.trace);
    loop_free(collection.loop);
    allow_list_free(allow_list);
    files_free(files);
    return failed ? terminal_fail("collect", error) : 0;
}

const struct command collect_command = {
    .name = "collect",
    .purpose = "take one trace from a job's profiler server, with no service",
    .usage = "PORT[,PORT...] DURATION_MS [FLAGS] [--OPTION=VALUE]...",
    .about =
        "Takes one trace from jax.profiler.start_server, be it JAX's or pathwaysutils', with no service.\n"
        "It takes the arguments of jax.collect_profile and pathwaysutils.collect_profile. The one "
        "difference\n"
        "is that the Python tracer is off, since it can slow, exhaust or crash a job: turn it on with\n"
        "--python_tracer_level=1. Ctrl-C stops early and keeps the data; a DURATION_MS of 0 runs until "
        "then.\n"
        "An OPTION that is no field of a request goes into advanced_configuration, such as tpu_trace_mode.\n",
    .flags = collect_flags,
    .least_operands = 2,
    .most_operands = 2,
    .operands_wanted = "it needs PORT and DURATION_MS, and all else as --OPTION=VALUE",
    .other_flags = "any field of a request, such as host_tracer_level, delay_ms or session_id",
    .run = run,
};
