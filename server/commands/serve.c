#include <sys/param.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "server/commands/commands.h"
#include "server/commands/service.h"
#include "server/commands/terminal.h"

enum {
    FIRST_RETRY_MS = 250,
    LONGEST_RETRY_MS = 5000
};

static int serve(const struct settings *settings, struct loop *loop, const struct signals *signals,
                 struct error *error)
{
    struct service *service;

    if (service_new(settings, loop, &service, error) < 0)
        return -1;
    service_run(service, &signals->count);
    if (!service_free(service))
        _exit(0); /* every record is on disk */
    return 0;
}

/* With --never-exit, a sidecar's failure must not count against its job. Settings that are wrong stay
 * wrong, but are reported in the same way. */
static int serve_until_stopped(const struct settings *settings, const struct error *mistake,
                               struct loop *loop)
{
    struct signals signals;
    struct error error = *mistake, reported = {0};

    if (signals_watch(&signals, loop, &error) < 0)
        return terminal_fail("serve", &error);
    for (int64_t wait_ms = FIRST_RETRY_MS; signals.count == 0; wait_ms = MIN(wait_ms * 2, LONGEST_RETRY_MS)) {
        if (!mistake->code && serve(settings, loop, &signals, &error) == 0)
            break;
        if (!text_equal(error.message, reported.message))
            log_failure(LOG_LEVEL_ERROR,
                        settings->never_exit ? "cannot start, and will keep trying" : "cannot start", &error);
        if (!settings->never_exit)
            return 1;
        reported = error;
        loop_turn(loop, (int)wait_ms);
    }
    return 0;
}

static int run(struct command_line *line)
{
    AUTO_SETTINGS struct settings settings = {0};
    struct error mistake = {0}, error;
    struct loop *loop;

    if (settings_read(line, &settings, &mistake) < 0 && !settings.never_exit)
        return terminal_misuse("serve", "%s", mistake.message);
    log_configure(LOG_LEVEL_INFO, text_equal(settings.log_format, "json"));
    if (loop_new(&loop, &error) < 0)
        return terminal_fail("serve", &error);

    const int status = serve_until_stopped(&settings, &mistake, loop);

    loop_free(loop);
    return status;
}

const struct command serve_command = {
    .name = "serve",
    .purpose = "run the service: the HTTP API and the status page",
    .usage = "[FLAGS]",
    .about = "Serves the HTTP API and the status page. A job that runs the agent needs no flag.\n"
             "Each flag is also a variable: --data-dir is PATHPROF_DATA_DIR. Flags win.\n",
    .flags = settings_flags,
    .run = run,
};
