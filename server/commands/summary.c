#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "core/base/json.h"
#include "core/base/text.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"
#include "server/commands/trace_paths.h"

#define WRAP_COLUMN 96

struct flags {
    bool json;
};

static const struct field flag_table[] = {
    {"--json", offsetof(struct flags, json), FIELD_BOOLEAN,
     .help = "\tprint what GET /traces/{id}/summary gives"},
    {0},
};

static void print_overview(const json_t *summary)
{
    const json_t *steps = json_object_get(summary, "steps");
    const json_t *compilations = json_object_get(summary, "compilations");

    printf("Events        %" PRId64 "\n", json_get_integer(summary, "events"));
    printf("Hosts         %" PRId64 "\n", json_get_integer(summary, "host_count"));
    if (json_is_object(steps))
        printf("Steps         %" PRId64 " (%s): median %.3f ms, p95 %.3f ms, max %.3f ms\n",
               json_get_integer(steps, "count"), json_get_text(steps, "source"),
               json_get_number(steps, "median_ms"), json_get_number(steps, "p95_ms"),
               json_get_number(steps, "max_ms"));
    else
        puts("Steps         none");
    printf("Compilations  %" PRId64 ", taking %.1f ms\n", json_get_integer(compilations, "count"),
           json_get_number(compilations, "total_ms"));
}

static void print_ops(const json_t *ops)
{
    const json_t *op;
    size_t index;

    if (json_array_size(ops) > 0)
        printf("\n%12s %12s %9s  %s\n", "Self ms", "Total ms", "Count", "Op");
    json_array_foreach(ops, index, op)
        terminal_line(stdout, "%12.3f %12.3f %9" PRId64 "  %s", json_get_number(op, "self_ms"),
                      json_get_number(op, "total_ms"), json_get_integer(op, "count"),
                      json_get_text(op, "name"));
}

static void print_devices(const json_t *devices)
{
    const json_t *device;
    size_t index;

    if (json_array_size(devices) > 0)
        printf("\n%12s  %s\n", "Busy", "Device");
    json_array_foreach(devices, index, device)
        terminal_line(stdout, "%11.1f%%  %s %s", json_get_number(device, "busy_percent"),
                      json_get_text(device, "host"), json_get_text(device, "name"));
}

static void print_hosts(const json_t *hosts)
{
    const json_t *host;
    size_t index;

    printf("\n%12s  %s\n", "Step ms", "Host");
    json_array_foreach(hosts, index, host) {
        const json_t *median = json_object_get(host, "median_step_ms");

        if (json_is_number(median))
            terminal_line(stdout, "%12.3f  %s", json_number_value(median), json_get_text(host, "name"));
        else
            terminal_line(stdout, "%12s  %s", "-", json_get_text(host, "name"));
    }
}

static void print_wrapped(const char *text)
{
    while (*text) {
        const char *space = strlen(text) > WRAP_COLUMN ? memrchr(text, ' ', WRAP_COLUMN) : NULL;
        const size_t length = space ? (size_t)(space - text) : strlen(text);

        terminal_line(stdout, "  %.*s", (int)length, text);
        text += length + (space != NULL);
    }
}

static void print_summary(const json_t *summary)
{
    const json_t *hosts = json_object_get(summary, "hosts"), *finding;
    size_t index;

    print_overview(summary);
    print_ops(json_object_get(summary, "top_ops"));
    print_devices(json_object_get(summary, "devices"));
    if (json_array_size(hosts) > 1)
        print_hosts(hosts);
    json_array_foreach(json_object_get(summary, "findings"), index, finding) {
        printf("\n%s\n", json_get_text(finding, "code"));
        print_wrapped(json_get_text(finding, "message"));
    }
}

static int summarize(const struct command_line *line, bool as_json, struct error *error)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NULL;
    AUTO_SURVEY struct survey *survey = NULL;
    json_auto_t *digest = NULL;

    if (trace_paths_find(line->operand_count, line->operands, &paths, error) < 0 ||
        survey_read_all(&paths->files, &survey, error) < 0 || digest_make(survey, false, &digest, error) < 0)
        return -1;

    json_auto_t *summary = digest_summary(digest);
    AUTO_FREE char *json = as_json ? json_print(summary) : NULL;

    if (json)
        puts(json);
    else
        print_summary(summary);
    if (fflush(stdout) != 0 || ferror(stdout))
        return FAIL(error, ERROR_STORAGE, "cannot write the summary: %s", strerror(errno));
    return 0;
}

static int run(struct command_line *line)
{
    struct error error = {0};
    struct flags flags;

    if (command_line_read(line, &flags, &error) < 0)
        return terminal_misuse("summary", "%s", error.message);
    return summarize(line, flags.json, &error) < 0 ? terminal_fail("summary", &error) : 0;
}

const struct command summary_command = {
    .name = "summary",
    .purpose = "say what is in a trace's files",
    .usage = "[--json] FILE_OR_DIR...",
    .about =
        "Reads every event of a trace, and tells what is in it: step times, the ops that took longest, how\n"
        "busy each device was, and what looks wrong. Exits with 1 if the trace is empty or damaged.\n"
        "\n" TRACE_PATHS_HELP,
    .flags = flag_table,
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .operands_wanted = "name a trace's files or its folder",
    .abbreviates = true,
    .run = run,
};
