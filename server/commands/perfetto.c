#include <unistd.h>

#include "core/base/text.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"

struct flags {
    const char *output;
    struct gcs_access gcs;
};

static const struct field flag_table[] = {
    {"--output", offsetof(struct flags, output), FIELD_TEXT, .alias = "-o", .tags = FLAG_VERBATIM,
     .help = "OUT.json.gz\twhere to write it; - is standard output"},
    GCS_FLAGS(struct flags),
    {0},
};

static int run(struct command_line *line)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NULL;
    struct error error = {0};
    struct flags flags;

    if (command_line_read(line, &flags, &error) < 0)
        return terminal_misuse("perfetto", "%s", error.message);
    if (!flags.output)
        return terminal_misuse("perfetto", "say where to write, with -o OUT.json.gz");
    if (text_ends(flags.output, XPLANE_SUFFIX))
        return terminal_misuse("perfetto", "-o %s would overwrite a trace; name the output OUT.json.gz",
                               flags.output);
    if (text_equal(flags.output, "-") && isatty(STDOUT_FILENO))
        return terminal_misuse("perfetto", "the output is gzip: send it to a file or a pipe");
    if (trace_paths_find(line->operand_count, line->operands, &flags.gcs, &paths, &error) < 0 ||
        output_perfetto(paths, flags.output, &error) < 0)
        return terminal_fail("perfetto", &error);
    return 0;
}

const struct command perfetto_command = {
    .name = "perfetto",
    .purpose = "convert a trace's files for Perfetto",
    .usage = "-o OUT.json.gz FILE_OR_DIR...",
    .about = "Converts a trace to gzipped Chrome trace JSON, which ui.perfetto.dev opens. It holds every "
             "event of\n"
             "every host, on one clock.\n"
             "\n" TRACE_PATHS_HELP,
    .flags = flag_table,
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .operands_wanted = "name a trace's files or its folder",
    .abbreviates = true,
    .run = run,
};
