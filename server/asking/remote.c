#include "server/asking/remote.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/base/fetch.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"

enum {
    CONNECT_MS = 5000,
    PATIENCE_SECONDS = 90,
    LONG_PATIENCE_SECONDS = 900, /* a diagnosis on Pathways can take twelve minutes */
    PROGRESS_AFTER_MS = 300,
    MOST_REPLY_BYTES = 256 << 20,
    TOKEN_BYTES = 4096,
};

#define START_ONE "Start one with `pathprof serve`, or set PATHPROF_URL. `pathprof run train.py` needs none."

static char *variable(const char *name)
{
    AUTO_FREE char *value = getenv(name) ? text_trim(text_copy(getenv(name))) : NULL;

    return value && *value ? TAKE(value) : NULL;
}

/* In the service's own container, its settings tell where it listens. */
static char *find_url(void)
{
    AUTO_FREE char *given = variable("PATHPROF_URL"), *listen = variable("PATHPROF_LISTEN");
    const char *port = listen ? strrchr(listen, ':') : NULL;

    if (!given && port && !starts_with_any(listen, WORDS(":", "0.0.0.0:", "[::]:")))
        return text_format("http://%s", listen);
    if (!given)
        return text_format("http://127.0.0.1%s", port ? port : ":8642");
    while (text_ends(given, "/"))
        given[strlen(given) - 1] = '\0';
    return text_format("%s%s", strstr(given, "://") ? "" : "http://", given);
}

static int open_remote(struct remote *remote)
{
    AUTO_FREE char *path = variable("PATHPROF_TOKEN_FILE");

    remote->url = find_url();
    remote->token = variable("PATHPROF_TOKEN");
    remote->fetcher = fetcher_new();
    remote->began_ms = clock_now_ms();
    if (strchr(remote->url, '@'))
        return FAIL_HINT(&remote->error, ERROR_INVALID_REQUEST, "Give a token by PATHPROF_TOKEN.",
                         "PATHPROF_URL must hold no name or password");
    if (!remote->token && path && text_from_file(path, TOKEN_BYTES, &remote->token, &remote->error) < 0)
        return FAIL_IN(&remote->error, "PATHPROF_TOKEN_FILE");
    remote->token = remote->token ? remote->token : variable("PATHWAYS_PROFILING_AUTH_TOKEN");
    if (remote->token && text_has_control(remote->token))
        return FAIL_HINT(&remote->error, ERROR_INVALID_REQUEST,
                         "Check PATHPROF_TOKEN and PATHPROF_TOKEN_FILE.", "the token must be one line");
    return 0;
}

static void remote_clear(struct remote *remote)
{
    free(remote->url);
    free(remote->token);
    fetcher_release(&remote->fetcher);
}

static bool show_progress(void *context, bool sent)
{
    const struct remote *remote = context;
    const int64_t ms = clock_now_ms() - remote->began_ms;
    AUTO_FREE char *line =
        text_format("%s... %d s", sent ? remote->doing : "Connecting", (int)(ms / SECOND_MS));

    if (ms >= PROGRESS_AFTER_MS)
        terminal_progress(line);
    return false;
}

static int refuse(struct remote *remote, int status, const json_t *problem)
{
    const enum error_code code = error_code_named(json_get_text(problem, "code"));

    if (!code)
        return FAIL_HINT(&remote->error, ERROR_INVALID_REQUEST,
                         "Check PATHPROF_URL, and any proxy in between.",
                         "%s answered with status %d, and not as pathprof does", remote->url, status);
    if (code == ERROR_UNAUTHORIZED || code == ERROR_FORBIDDEN)
        return FAIL_HINT(&remote->error, code, "Put its full or its trigger token in PATHPROF_TOKEN.",
                         "the service %s",
                         remote->token ? "does not take this token for that" : "wants a token");
    return FAIL(&remote->error, code, "%s", json_get_text(problem, "detail"));
}

int remote_call(struct remote *remote, const json_t *body, json_t **reply, const char *format, ...)
{
    AUTO_BUFFER struct buffer url = {0}, text = {0};
    AUTO_FREE char *json = body ? json_print(body) : NULL;
    struct error why;
    va_list arguments;

    buffer_print(&url, "%s", remote->url);
    va_start(arguments, format);
    buffer_vprint(&url, format, arguments);
    va_end(arguments);

    const int status =
        fetcher_run(remote->fetcher,
                    &(struct fetch){url.data, json, remote->token, .direct = true,
                                    .most_bytes = MOST_REPLY_BYTES, .connect_ms = CONNECT_MS,
                                    .stall_seconds = body ? LONG_PATIENCE_SECONDS : PATIENCE_SECONDS,
                                    .abandon = show_progress, .context = remote},
                    &text, &why);

    if (status < 0)
        return FAIL_HINT(&remote->error, ERROR_NOT_FOUND, START_ONE, "no service answers at %s: %s",
                         remote->url, why.message);

    json_auto_t *answer = json_loads(text.data, 0, NULL);

    if (status >= 300 || !json_is_object(answer))
        return refuse(remote, status, answer);
    *reply = TAKE(answer);
    return 0;
}

int remote_choose_target(struct remote *remote)
{
    const char *given = remote->operand;
    json_auto_t *reply = NULL;
    AUTO_BUFFER struct buffer names = {0};
    const json_t *target, *chosen = NULL;
    size_t index, fitting = 0;

    if (remote_call(remote, NULL, &reply, "/targets") < 0)
        return -1;

    const json_t *targets = json_object_get(reply, "targets");

    json_array_foreach(targets, index, target) {
        const bool fits = given ? text_equal(given, json_get_text(target, "name"))
                                : json_array_size(targets) == 1 ||
                                      !text_equal(json_get_text(target, "state"), "disconnected");

        buffer_print(&names, "%s%s", index ? ", " : "Name one of these: ", json_get_text(target, "name"));
        chosen = fits ? target : chosen;
        fitting += fits;
    }
    if (json_array_size(targets) == 0)
        return FAIL_HINT(
            &remote->error, ERROR_UNKNOWN_TARGET,
            "Start one with `python -m pathprof train.py`. `pathprof runs` lists those that have ended.",
            "no job is attached to the service at %s", remote->url);
    if (fitting != 1)
        return FAIL_HINT(&remote->error, ERROR_UNKNOWN_TARGET, names.data, "%s%.128s",
                         given ? "there is no target " : "there are several targets", given ? given : "");
    TEXT_PRINT(remote->target, "%s", json_get_text(chosen, "name"));
    return 0;
}

int remote_run(struct command_line *line, int (*ask)(struct remote *remote, json_t **reply),
               int (*print)(struct remote *remote, const json_t *reply))
{
    AUTO(remote_clear) struct remote remote = {line->command->name, line->operands[0], .doing = "Asking"};
    json_auto_t *reply = NULL;

    terminal_always_wrap();
    if (command_line_read(line, &remote.flags, &remote.error) < 0)
        return terminal_misuse(remote.command, "%s", remote.error.message);

    int result = open_remote(&remote) < 0 ? -1 : ask(&remote, &reply);

    terminal_progress("");
    if (reply && remote.flags.json)
        terminal_json(reply);
    else if (result == 0)
        result = print(&remote, reply);
    if (result < 0 || output_flush(&remote.error) < 0)
        return (remote.flags.json && !reply ? terminal_fail_in_json : terminal_fail)(remote.command,
                                                                                     &remote.error);
    return 0;
}
