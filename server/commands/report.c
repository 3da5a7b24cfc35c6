#include "api/report.h"

#include "health/recording/file.h"
#include "health/runs/runs.h"
#include "health/runs/timeline.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"
#include "storage/files/formats.h"

struct flags {
    const char *output, *base;
    struct gcs_access gcs;
};

static const struct field flag_table[] = {
    {"--output", offsetof(struct flags, output), FIELD_TEXT, .alias = "-o", .tags = FLAG_VERBATIM,
     .help = "OUT.html\twhere to write it; - is standard output"},
    {"--base", offsetof(struct flags, base), FIELD_TEXT, .tags = FLAG_VERBATIM,
     .help = "BASE\ta trace to compare it with"},
    GCS_FLAGS(struct flags),
    {0},
};

static int write_report_of_run(const char *path, const struct flags *flags, struct error *error)
{
    json_auto_t *run = NULL, *timeline = NULL, *base = NULL;

    if (flags->base && !recording_is_file(flags->base))
        return FAIL(error, ERROR_INVALID_REQUEST, "--base must be a recording too, and %s is none",
                    flags->base);
    if (run_read(path, &run, error) < 0 || timeline_read(path, run, &timeline, error) < 0 ||
        (flags->base && run_read(flags->base, &base, error) < 0))
        return -1;

    AUTO_FREE char *html = report_of_run(&(struct run_report){path, run, timeline, flags->base, base});

    return output_text(html, flags->output, error);
}

static int write_report(const struct command_line *line, const struct flags *flags, struct error *error)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NULL;
    AUTO_TRACE_PATHS struct trace_paths *base = NULL;
    json_auto_t *digest = NULL, *base_digest = NULL;
    const int is_run = account_is_named(line->operand_count, line->operands, error);

    if (is_run)
        return is_run < 0 ? -1 : write_report_of_run(line->operands[0], flags, error);
    if (trace_paths_find(line->operand_count, line->operands, &flags->gcs, &paths, error) < 0 ||
        (flags->base && trace_paths_find(1, &flags->base, &flags->gcs, &base, error) < 0) ||
        trace_paths_read(paths, &digest, error) < 0 ||
        (base && trace_paths_read(base, &base_digest, error) < 0))
        return -1;
    if (base)
        json_array_extend(paths->warnings, base->warnings);

    AUTO_FREE char *html = report_make(&(struct report){paths->name, "A report by pathprof " PATHPROF_VERSION,
                                                        digest, paths->warnings, flags->base, base_digest});

    return output_text(html, flags->output, error);
}

static int run(struct command_line *line)
{
    struct error error = {0};
    struct flags flags;

    if (command_line_read(line, &flags, &error) < 0)
        return terminal_misuse("report", "%s", error.message);
    if (!flags.output)
        return terminal_misuse("report", "say where to write, with -o OUT.html");
    if (format_of(flags.output) != FORMAT_OTHER || text_ends(flags.output, RECORDING_SUFFIX))
        return terminal_misuse(
            "report", "-o %s would overwrite a trace or a recording; name the output OUT.html", flags.output);
    return write_report(line, &flags, &error) < 0 ? terminal_fail("report", &error) : 0;
}

const struct command report_command = {
    .name = "report",
    .purpose = "write a trace's summary as one HTML file, to send to someone",
    .usage = "-o OUT.html [--base BASE] FILE_OR_DIR...",
    .about = "Writes what the status page shows of a trace or a recording as one HTML file, which "
             "opens\nwith no network.\n"
             "\n" TRACE_PATHS_HELP,
    .flags = flag_table,
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .operands_wanted = "name a trace's files or its folder",
    .run = run,
};
