/* `pathprof run` runs a job with the agent in it, and a service of its own for as long as the job lasts. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "api/report.h"
#include "core/base/log.h"
#include "health/runs/runs.h"
#include "health/runs/timeline.h"
#include "server/commands/commands.h"
#include "server/commands/service.h"
#include "server/commands/terminal.h"
#include "server/launch/logbook.h"
#include "server/launch/package.h"
#include "server/launch/relay.h"
#include "server/launch/run_folder.h"
#include "server/launch/spot_trace.h"
#include "storage/files/local.h"

enum {
    RANDOM_NAME_SIZE = 33,
    WIND_DOWN_MS = 500,
    STATUS_CANNOT_RUN = 126, /* as a shell has them */
    STATUS_NOT_FOUND = 127,
};

struct flags {
    const char *json, *report, *record;
    bool no_trace;
};

static const struct field flag_table[] = {
    {"--json", offsetof(struct flags, json), FIELD_TEXT, .tags = FLAG_VERBATIM,
     .help = "FILE\twrite the run there, as JSON"},
    {"--report", offsetof(struct flags, report), FIELD_TEXT, .tags = FLAG_VERBATIM,
     .help = "FILE\twrite a report there, as one HTML file"},
    {"--record", offsetof(struct flags, record), FIELD_TEXT, .tags = FLAG_VERBATIM,
     .help = "FILE\twrite the recording there, to summarise or compare later"},
    {"--no-trace", offsetof(struct flags, no_trace), FIELD_BOOLEAN, .help = "\ttake no trace"},
    {0},
};

struct launch {
    struct flags flags;
    const char *const *words; /* the job's */
    bool in_python;
    char run_name[RANDOM_NAME_SIZE], full_token[RANDOM_NAME_SIZE], agent_token[RANDOM_NAME_SIZE];
    struct child child;
    struct loop *loop;
    struct relay relay;
    struct run_folder folder;
    struct settings settings;
    struct service *service;
    struct logbook logbook;
    struct spot_trace spot_trace;
};

static int read_arguments(struct command_line *line, struct launch *launch, struct error *error)
{
    const struct flags *flags = &launch->flags;

    if (command_line_read(line, &launch->flags, error) < 0)
        return -1;
    launch->in_python = !text_equal(line->operands[0], "--");
    launch->words = line->operands + !launch->in_python;
    if (line->operand_count == 1 && (!launch->in_python || text_equal(line->operands[0], "-m")))
        return FAIL(error, ERROR_INVALID_REQUEST, "%s must be followed by a %s", line->operands[0],
                    launch->in_python ? "module" : "command");

    const char *const outputs[] = {flags->json, flags->report, flags->record};

    for (size_t i = 0; i < COUNT(outputs); i++)
        if (outputs[i] && output_check(outputs[i], error) < 0)
            return -1;
    return 0;
}

static int make_random_name(char *out, struct error *error)
{
    uint64_t noise[2];

    if (getrandom(noise, sizeof noise, 0) != sizeof noise)
        return FAIL(error, ERROR_OVERLOADED, "cannot get random bytes: %s", strerror(errno));
    text_print(out, RANDOM_NAME_SIZE, "%016" PRIx64 "%016" PRIx64, noise[0], noise[1]);
    return 0;
}

static int start_service(struct launch *launch, struct error *error)
{
    struct settings *settings = &launch->settings;

    if (make_random_name(launch->run_name, error) < 0 || make_random_name(launch->full_token, error) < 0 ||
        make_random_name(launch->agent_token, error) < 0)
        return -1;
    *settings = settings_without_variables();
    settings->listen = "127.0.0.1:0";
    settings->data_dir = launch->folder.path;
    settings->allow_network_data_dir = true;
    settings->min_free_bytes = 0;
    settings->shutdown_grace_ms = WIND_DOWN_MS;
    settings->tokens[ACCESS_FULL] = launch->full_token;
    settings->tokens[ACCESS_AGENT] = launch->agent_token;
    settings->engine.record = logbook_add;
    settings->engine.recorder = &launch->logbook;
    return service_new(settings, launch->loop, &launch->service, error);
}

static int set_variables(const struct launch *launch, struct error *error)
{
    const struct child *child = &launch->child;
    const char *given = getenv("PYTHONPATH");
    AUTO_FREE char *ours = NULL;

    if (package_unpack(launch->folder.path, &ours, error) < 0)
        return -1;

    /* An empty entry would put the working folder on the path. */
    AUTO_FREE char *path = given && *given ? text_format("%s:%s", ours, given) : text_copy(ours);

    child_set_variable(child, "PYTHONPATH", path);
    child_set_variable(child, "PATHPROF_URL", service_url(launch->service));
    child_set_variable(child, "PATHPROF_TOKEN", launch->agent_token);
    child_set_variable(child, "PATHPROF_TARGET", "default");
    child_set_variable(child, "PATHPROF_RUN", launch->run_name);
    child_set_variable(child, "PATHPROF_UNDER_RUN", "1");
    child_set_variable(child, "PATHPROF_TOKEN_FILE", NULL);
    child_set_variable(child, "PATHPROF_RECORDER", NULL);
    child_set_variable(child, "PATHPROF_ATTACHED_PID", NULL); /* whatever started pathprof is another job */
    return 0;
}

/* Every fork comes before the service, which starts threads. */
static int prepare(struct launch *launch, struct error *error)
{
    log_configure(LOG_LEVEL_OFF, false);
    local_forgo_syncs();
    relay_block_signals();
    if (child_hold(&launch->child, launch->words, launch->in_python, error) < 0 ||
        loop_new(&launch->loop, error) < 0 ||
        relay_start(&launch->relay, &launch->child, launch->words[0], launch->loop, error) < 0 ||
        run_folder_make(&launch->folder, error) < 0 ||
        logbook_open(&launch->logbook, launch->folder.path, error) < 0 || start_service(launch, error) < 0)
        return -1;
    return set_variables(launch, error);
}

static int write_report(const struct launch *launch, const json_t *run, struct error *error)
{
    json_auto_t *timeline = NULL;

    if (timeline_read(launch->logbook.path, run, &timeline, error) < 0)
        return -1;

    AUTO_FREE char *html =
        report_of_run(&(struct run_report){launch->words[text_equal(*launch->words, "-m")], run, timeline});

    return output_text(html, launch->flags.report, error);
}

static int write_outputs(const struct launch *launch, const json_t *run, struct error *error)
{
    const struct flags *flags = &launch->flags;
    AUTO_FREE char *compact = flags->json ? json_print(run) : NULL,
                   *json = compact ? text_format("%s\n", compact) : NULL;
    int result = flags->record ? output_copy(launch->logbook.path, flags->record, error) : 0;

    result |= json ? output_text(json, flags->json, error) : 0;
    return result | (flags->report ? write_report(launch, run, error) : 0);
}

/* It is read back from the recording, so it is the very account that the file gives later. */
static int give_account(struct launch *launch, struct error *error)
{
    json_auto_t *run = NULL;

    if (logbook_close(&launch->logbook, launch->child.status, launch->child.ended_ms, error) < 0 ||
        run_read(launch->logbook.path, &run, error) < 0)
        return -1;
    fputc('\n', stderr);
    account_print(stderr, run);
    return write_outputs(launch, run, error);
}

/* Returns 0 once the job has ended, or else the status to exit with. */
static int see_through(struct launch *launch)
{
    struct error error = {0};

    if (prepare(launch, &error) < 0)
        return terminal_fail("run", &error);
    child_release(&launch->child);
    if (!launch->flags.no_trace)
        spot_trace_await(&launch->spot_trace, service_tracing(launch->service));
    service_run(launch->service, &launch->relay.job_ended);
    if (child_check_start(&launch->child, &error) < 0) {
        terminal_fail("run", &error);
        return error.code == ERROR_NOT_FOUND ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    if (give_account(launch, &error) < 0)
        terminal_fail("run", &error);
    return 0;
}

static int run(struct command_line *line)
{
    struct launch launch = {0};
    struct error error = {0};

    if (read_arguments(line, &launch, &error) < 0)
        return terminal_misuse("run", "%s", error.message);

    const int failure = see_through(&launch);
    const bool is_stuck = launch.service && !service_free(launch.service);

    if (!is_stuck)
        logbook_clear(&launch.logbook);
    child_clear(&launch.child);
    relay_clear(&launch.relay);
    run_folder_remove(&launch.folder);

    const int status = failure ? failure : child_end_alike(launch.child.status);

    if (is_stuck)
        _exit(status);
    loop_free(launch.loop);
    return status;
}

const struct command run_command = {
    .name = "run",
    .purpose = "run a JAX job, and say where its time went, with no service",
    .usage = "[FLAGS] SCRIPT.py | -m MODULE | -- COMMAND [ARGUMENT]...",
    .about = "Runs a job with the agent attached. It needs no service and no installed package.\n"
             "A script or module runs in python, as found on the PATH. All that follows it is the job's,\n"
             "and so are the input, the output, the signals and the exit status.\n",
    .flags = flag_table,
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .operands_wanted = "name the job: SCRIPT.py, -m MODULE or -- COMMAND",
    .ends_with_job = true,
    .run = run,
};
