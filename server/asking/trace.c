/* `pathprof trace` has the service take a trace, and prints its summary. */
#include "core/base/words.h"
#include "server/asking/remote.h"
#include "server/commands/terminal.h"

#define FLAG(name, member) name, offsetof(struct asking_flags, member)

static const struct field flag_table[] = {
    {FLAG("--duration-ms", duration_ms), FIELD_INTEGER, 1, INT32_MAX,
     .help = "N\ttrace for so long, and not for 2 s"},
    {FLAG("--steps", steps), FIELD_INTEGER, 1, 1000000, .help = "N\ttrace so many whole steps instead"},
    {FLAG("--max-num-hosts", max_num_hosts), FIELD_INTEGER, 1, INT32_MAX,
     .help = "N\ttrace so many of Pathways' workers"},
    {FLAG("--log-dir", log_dir), FIELD_TEXT, .max = 1024, .help = "LOCATION\twrite it there"},
    JSON_FLAG,
    {0},
};

static json_t *number_if_given(int64_t number)
{
    return number ? json_integer(number) : NULL;
}

static int ask(struct remote *remote, json_t **trace)
{
    const struct asking_flags *flags = &remote->flags;

    if (remote_choose_target(remote) < 0)
        return -1;

    json_auto_t *request =
        json_pack("{ss so* so* so* ss*}", "target", remote->target, "duration_ms",
                  number_if_given(flags->duration_ms), "steps", number_if_given(flags->steps),
                  "max_num_hosts", number_if_given(flags->max_num_hosts), "log_dir", flags->log_dir);

    if (remote_call(remote, request, trace, "/traces") < 0)
        return -1;
    while (is_any(json_get_text(*trace, "state"), WORDS("queued", "running", "collecting"))) {
        json_auto_t *before = TAKE(*trace);

        remote->doing =
            text_equal(json_get_text(before, "state"), "collecting") ? "Collecting the trace" : "Tracing";
        if (remote_call(remote, NULL, trace, "/traces/%s?wait=1", json_get_text(before, "id")) < 0)
            return FAIL_IN(&remote->error, "trace %s may go on, but", json_get_text(before, "id"));
    }
    if (text_equal(json_get_text(*trace, "state"), "cancelled"))
        return FAIL_HINT(&remote->error, ERROR_WRONG_STATE, "Ask again.", "someone has cancelled the trace");
    if (text_equal(json_get_text(*trace, "state"), "succeeded"))
        return 0;
    error_from_json(&remote->error, json_object_get(*trace, "error"));
    return -1;
}

/* One that could not be read has no summary, and a warning that says why. */
static int print(struct remote *remote, const json_t *trace)
{
    const json_t *output = json_object_get(trace, "output");
    json_auto_t *summary = NULL;

    if (remote_call(remote, NULL, &summary, "/traces/%s/summary", json_get_text(trace, "id")) < 0 &&
        json_get_boolean(output, "verified"))
        return -1;
    terminal_progress("");
    if (summary) {
        print_summary(summary);
        putchar('\n');
    }
    account_print_notes(stdout, json_object_get(trace, "warnings"));
    terminal_wrap(stdout, "",
                  words_of("The trace is at %s/#%s", remote->url, json_get_text(trace, "id")).text);
    puts("Its files are in");
    terminal_wrap(stdout, "", json_get_text(output, "location"));
    return 0;
}

static int run(struct command_line *line)
{
    return remote_run(line, ask, print);
}

const struct command trace_command = {
    "trace",
    "take a trace of a running job, and summarise it",
    "[FLAGS] [TARGET]",
    "Waits for the trace, and exits with 1 if it fails. After Ctrl-C it goes on.\n" REMOTE_HELP,
    flag_table,
    .most_operands = 1,
    .operands_wanted = "name at most one target",
    .run = run,
};
