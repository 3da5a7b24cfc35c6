/* How a job is now: `status`, `why` and `stacks`. */
#include "core/base/words.h"
#include "health/stacks/stacks.h"
#include "server/asking/remote.h"
#include "server/commands/terminal.h"

static const struct field flag_table[] = {JSON_FLAG, {0}};

static void print_health(const json_t *document, const char *name, const char *state)
{
    const char *health = json_get_text(document, "health");
    const enum colour colour = text_equal(health, "ok")        ? COLOUR_GREEN
                               : text_equal(health, "slow")    ? COLOUR_YELLOW
                               : text_equal(health, "stalled") ? COLOUR_RED
                                                               : COLOUR_NONE;

    terminal_heading(colour, colour || !*state ? health : state, name);
    terminal_wrap(stdout, "", json_get_text(document, "verdict"));
}

/* status */

static int ask_status(struct remote *remote, json_t **reply)
{
    json_auto_t *all = NULL;

    if (!remote->operand && remote_call(remote, NULL, &all, "/targets") < 0)
        return -1;
    if (all && json_array_size(json_object_get(all, "targets")) != 1) {
        *reply = TAKE(all);
        return 0;
    }
    if (remote_choose_target(remote) < 0)
        return -1;
    return remote_call(remote, NULL, reply, "/targets/%s", remote->target);
}

static void print_target(const json_t *target)
{
    const size_t hosts = json_array_size(json_object_get(target, "hosts"));
    const int64_t steps = json_get_integer(json_object_get(target, "step"), "count");
    AUTO_BUFFER struct buffer about = {0};

    buffer_print(&about, "%s", json_get_text(target, "name"));
    if (hosts > 1)
        buffer_print(&about, ", %zu hosts", hosts);
    if (steps)
        buffer_print(&about, ", %lld step%s", (long long)steps, PLURAL(steps));
    if (*json_get_text(target, "run"))
        buffer_print(&about, ", run %s", json_get_text(target, "run"));
    print_health(target, about.data, json_get_text(target, "state"));
}

static int print_status(struct remote *remote, const json_t *reply)
{
    const json_t *targets = json_object_get(reply, "targets"), *target;
    size_t index;

    (void)remote;
    if (!targets) {
        print_target(reply);
        account_print_findings(stdout, json_object_get(reply, "findings"), "where, in the last minute");
    } else if (json_array_size(targets) == 0) {
        terminal_wrap(stdout, "", "No job is attached. Start one with `python -m pathprof train.py`.");
    }
    json_array_foreach(targets, index, target) {
        fputs(index ? "\n" : "", stdout);
        print_target(target);
    }
    return 0;
}

static int run_status(struct command_line *line)
{
    return remote_run(line, ask_status, print_status);
}

/* why */

static int ask_why(struct remote *remote, json_t **reply)
{
    json_auto_t *nothing = json_object();

    remote->doing = "Looking at the job, with a short trace if need be";
    if (remote_choose_target(remote) < 0)
        return -1;
    return remote_call(remote, nothing, reply, "/targets/%s/diagnosis?wait", remote->target);
}

static int print_why(struct remote *remote, const json_t *diagnosis)
{
    const char *trace = json_get_text(diagnosis, "trace");

    print_health(diagnosis, json_get_text(diagnosis, "target"), "");
    account_print_findings(stdout, json_object_get(diagnosis, "findings"), "where");
    account_print_findings(stdout, json_object_get(diagnosis, "earlier_findings"),
                           "where, earlier in the run");
    if (*trace || json_array_size(json_object_get(diagnosis, "warnings")) > 0)
        putchar('\n');
    account_print_notes(stdout, json_object_get(diagnosis, "warnings"));
    if (*trace)
        terminal_wrap(stdout, "", words_of("The trace is at %s/#%s", remote->url, trace).text);
    return 0;
}

static int run_why(struct command_line *line)
{
    return remote_run(line, ask_why, print_why);
}

/* stacks */

static int ask_stacks(struct remote *remote, json_t **reply)
{

    remote->doing = "Asking the hosts";
    if (remote_choose_target(remote) < 0)
        return -1;
    return remote_call(remote, NULL, reply, "/targets/%s/stacks", remote->target);
}

void print_stacks(const json_t *stacks)
{
    AUTO_FREE char *text = stacks_to_text(stacks);

    for (char *rest = text; *rest;) {
        const char *line = strsep(&rest, "\n");
        const size_t lead = strspn(line, " >");

        terminal_wrap(stdout, words_of("%.*s", (int)lead, line).text, line + lead);
    }
}

static int print_answer(struct remote *remote, const json_t *stacks)
{
    (void)remote;
    print_stacks(stacks);
    return 0;
}

static int run_stacks(struct command_line *line)
{
    return remote_run(line, ask_stacks, print_answer);
}

#define OF_A_TARGET                                                        \
    .usage = "[--json] [TARGET]", .flags = flag_table, .most_operands = 1, \
    .operands_wanted = "name at most one target"

const struct command status_command = {
    "status",
    "say how the service's jobs are",
    .about = "Gives each job's health and verdict, and of one job its last minute's losses.\n"
             "It takes no trace.\n" REMOTE_HELP,
    OF_A_TARGET,
    .run = run_status,
};

const struct command why_command = {
    "why",
    "say why a running job is slow, and at which line",
    .about = "Ranks where the job's time goes. If the devices are the limit, have slowed or\n"
             "cannot be sampled, it takes a short trace to see inside their work.\n" REMOTE_HELP,
    OF_A_TARGET,
    .run = run_why,
};

const struct command stacks_command = {
    "stacks",
    "show what every thread of every host is doing",
    .about = "Groups the stacks of all hosts, and names the odd one. It works during a hang.\n" REMOTE_HELP,
    OF_A_TARGET,
    .run = run_stacks,
};
