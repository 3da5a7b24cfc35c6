/* What the service remembers: `runs` and `incidents`. */
#include <inttypes.h>
#include <time.h>

#include "core/base/clock.h"
#include "core/base/words.h"
#include "health/runs/runs.h"
#include "server/asking/remote.h"
#include "server/commands/terminal.h"

static const struct field flag_table[] = {
    {"--target", offsetof(struct asking_flags, target), FIELD_NAME, .help = "NAME\tlist only this target's"},
    {"--limit", offsetof(struct asking_flags, limit), FIELD_INTEGER, 1, 1000, 10,
     .help = "N\tlist the newest N"},
    JSON_FLAG,
    {0},
};

/* The command's name is also its route's. */
static int ask(struct remote *remote, json_t **reply)
{
    const char *what = remote->command, *id = remote->operand;
    const struct asking_flags *flags = &remote->flags;

    if (!id)
        return remote_call(remote, NULL, reply, "/%s?limit=%" PRId64 "%s%s", what, flags->limit,
                           flags->target ? "&target=" : "", flags->target ? flags->target : "");
    if (text_is_name(id) && remote_call(remote, NULL, reply, "/%s/%s", what, id) == 0)
        return 0;
    if (!text_is_name(id) || (remote->error.code == ERROR_NOT_FOUND && !*remote->error.hint))
        return FAIL_HINT(&remote->error, ERROR_NOT_FOUND, words_of("`pathprof %s` lists them.", what).text,
                         "none of the %s has the id %.80s", what, id);
    return -1;
}

static void print_list(const json_t *reply, const char *what, void (*print)(const json_t *item))
{
    const json_t *item;
    size_t index;

    if (json_array_size(json_object_get(reply, what)) == 0)
        printf("There are no %s.\n", what);
    json_array_foreach(json_object_get(reply, what), index, item) {
        fputs(index ? "\n" : "", stdout);
        print(item);
        terminal_wrap(stdout, "  ", json_get_text(item, "verdict"));
    }
    if (json_is_string(json_object_get(reply, "next_cursor")))
        puts("\nThere are older ones: raise --limit.");
}

static struct words describe(const json_t *item)
{
    const time_t began = time_from_json(json_object_get(item, "began_at")) / SECOND_MS;
    struct tm local;
    char when[64];

    strftime(when, sizeof when, "%F %R %Z", localtime_r(&began, &local));
    return words_of("%s  %s  %s", json_get_text(item, "target"), when, json_get_text(item, "id"));
}

/* runs */

static void print_run_heading(const json_t *run)
{
    static const char *const states[] = {"", "running", "finished", "interrupted", "failed", "lost"};
    static const enum colour colours[] = {COLOUR_NONE,   COLOUR_GREEN, COLOUR_NONE,
                                          COLOUR_YELLOW, COLOUR_RED,   COLOUR_RED};
    const int state = text_index(json_get_text(run, "state"), states, COUNT(states));

    terminal_heading(colours[state], states[state], describe(run).text);
}

static void print_attempts(const json_t *attempts)
{
    const json_t *attempt;
    size_t index;

    printf("\n%11s  %-11s %12s %10s %10s\n", "attempt", "state", "to 1st step", "steps", "from step");
    json_array_foreach(attempts, index, attempt) {
        const double first_ms = json_get_number(attempt, "first_step_ms");

        terminal_line(stdout, "%11zu  %-11.11s %12s %10" PRId64 " %10" PRId64, index + 1,
                      json_get_text(attempt, "state"), first_ms > 0 ? DURATION(first_ms) : "-",
                      json_get_integer(attempt, "steps"), json_get_integer(attempt, "restored_step"));
    }
}

static int print_runs(struct remote *remote, const json_t *reply)
{
    (void)remote;
    if (json_object_get(reply, "runs")) {
        print_list(reply, "runs", print_run_heading);
        return 0;
    }
    print_run_heading(reply);
    account_print(stdout, reply);
    if (json_array_size(json_object_get(reply, "attempts")) > 1)
        print_attempts(json_object_get(reply, "attempts"));
    return 0;
}

static int run_runs(struct command_line *line)
{
    return remote_run(line, ask, print_runs);
}

/* incidents */

static void print_incident_heading(const json_t *incident)
{
    static const char *const names[INCIDENT_KIND_COUNT] = {"incident",   "slow steps", "stall",
                                                           "recompiles", "leak",       "crash"};
    const int kind = text_index(json_get_text(incident, "kind"), incident_kind_names, INCIDENT_KIND_COUNT);
    const bool lasts = !*json_get_text(incident, "ended_at");

    terminal_heading(lasts || kind == INCIDENT_CRASH ? COLOUR_RED : COLOUR_YELLOW, names[kind],
                     words_of("%s%s", describe(incident).text, lasts ? "  ongoing" : "").text);
}

static int print_incidents(struct remote *remote, const json_t *reply)
{
    (void)remote;
    if (json_object_get(reply, "incidents")) {
        print_list(reply, "incidents", print_incident_heading);
        return 0;
    }
    print_incident_heading(reply);
    terminal_wrap(stdout, "", json_get_text(reply, "verdict"));
    if (json_is_object(json_object_get(reply, "stacks"))) {
        putchar('\n');
        print_stacks(json_object_get(reply, "stacks"));
    }
    return 0;
}

static int run_incidents(struct command_line *line)
{
    return remote_run(line, ask, print_incidents);
}

#define OF_THE_PAST \
    .usage = "[FLAGS] [ID]", .flags = flag_table, .most_operands = 1, .operands_wanted = "name at most one id"

const struct command runs_command = {
    "runs",
    "list the service's runs, or give the account of one",
    .about = "Lists runs, live and ended, newest first. With an id it gives that account.\n" REMOTE_HELP,
    OF_THE_PAST,
    .run = run_runs,
};

const struct command incidents_command = {
    "incidents",
    "list the slowdowns, hangs, leaks and crashes",
    .about = "Lists incidents, newest first. With an id it gives that one, with its stacks.\n" REMOTE_HELP,
    OF_THE_PAST,
    .run = run_incidents,
};
