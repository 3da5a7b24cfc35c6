#include "health/runs/runs.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"

struct flags {
    bool json;
    struct gcs_access gcs;
};

static const struct field flag_table[] = {
    {"--json", offsetof(struct flags, json), FIELD_BOOLEAN,
     .help = "\tprint what GET /traces/{id}/summary gives, or of a recording the run"},
    GCS_FLAGS(struct flags),
    {0},
};

/* A script that reads only the JSON must still learn that hosts were left out. */
static json_t *with_warnings(json_t *summary, const json_t *warnings)
{
    json_t *findings = json_copy(json_object_get(summary, "findings"));

    FOREACH_ITEM(warning, warnings) {
        json_t *finding = json_copy(warning);

        json_object_update_new(finding,
                               json_pack("{sb sn sn sn}", "misleading", true, "host", "source", "percent"));
        json_array_append_new(findings, finding);
    }
    json_object_set_new(summary, "findings", findings);
    return summary;
}

static int summarize_run(const char *path, const struct flags *flags, struct error *error)
{
    json_auto_t *run = NULL;

    if (run_read(path, &run, error) < 0)
        return -1;
    if (flags->json)
        terminal_json(run);
    else
        account_print(stdout, run);
    return output_flush(error);
}

static int summarize(const struct command_line *line, const struct flags *flags, struct error *error)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NULL;
    json_auto_t *digest = NULL;
    const int is_run = account_is_named(line->operand_count, line->operands, error);

    if (is_run)
        return is_run < 0 ? -1 : summarize_run(line->operands[0], flags, error);
    if (trace_paths_find(line->operand_count, line->operands, &flags->gcs, &paths, error) < 0 ||
        trace_paths_read(paths, &digest, error) < 0)
        return -1;

    json_auto_t *summary = with_warnings(digest_summary(digest), paths->warnings);

    if (flags->json)
        terminal_json(summary);
    else
        print_summary(summary);
    return output_flush(error);
}

static int run(struct command_line *line)
{
    struct error error = {0};
    struct flags flags;

    if (command_line_read(line, &flags, &error) < 0)
        return terminal_misuse("summary", "%s", error.message);
    if (summarize(line, &flags, &error) < 0)
        return (flags.json ? terminal_fail_in_json : terminal_fail)("summary", &error);
    return 0;
}

const struct command summary_command = {
    .name = "summary",
    .purpose = "say how slow a trace's job is, why, and at which line",
    .usage = "[--json] FILE_OR_DIR...",
    .about =
        "Reads every event of a trace, and gives a verdict, where the time goes, and the scopes and ops "
        "that\n"
        "took it, with their lines. Exits with 1 if the trace is empty, or none of its files can be read.\n"
        "Of a recording, from pathprof run --record, it gives the run's account.\n"
        "\n" TRACE_PATHS_HELP,
    .flags = flag_table,
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .operands_wanted = "name a trace's files or its folder",
    .abbreviates = true,
    .run = run,
};
