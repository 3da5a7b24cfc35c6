#include <getopt.h>
#include <unistd.h>

#include "core/base/text.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"
#include "server/commands/trace_paths.h"

static const char help[] =
    "Usage: pathprof perfetto -o OUT.json.gz FILE_OR_DIR...\n"
    "\n"
    "Converts a trace to gzipped Chrome trace JSON, which ui.perfetto.dev opens. It holds every event of\n"
    "every host, on one clock.\n"
    "\n" TRACE_PATHS_HELP "\n"
    "  -o, --output FILE  where to write it; - is standard output\n"
    "  -h, --help         show this\n";

static int export(int count, char **arguments, const char *output)
{
    AUTO_TRACE_PATHS struct trace_paths *paths = NULL;
    struct error error = {0};

    if (!output || !*output)
        return terminal_misuse("perfetto", "say where to write, with -o OUT.json.gz");
    if (text_ends(output, XPLANE_SUFFIX))
        return terminal_misuse("perfetto", "-o %s would overwrite a trace; name the output OUT.json.gz",
                               output);
    if (text_equal(output, "-") && isatty(STDOUT_FILENO))
        return terminal_misuse("perfetto", "the output is gzip: send it to a file or a pipe");
    if (count == 0)
        return terminal_misuse("perfetto", "name a trace's files or its folder");
    if (trace_paths_find(count, arguments, &paths, &error) < 0 ||
        trace_paths_export(paths, output, &error) < 0)
        return terminal_fail("perfetto", &error);
    return 0;
}

int command_perfetto(int argc, char **argv)
{
    static const struct option flags[] = {
        {"output", required_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'}, {0}};
    const char *output = NULL;

    for (int flag; (flag = getopt_long(argc, argv, ":o:h", flags, NULL)) != -1;) {
        if (flag == 'h')
            return fputs(help, stdout) < 0;
        if (flag == '?')
            return terminal_misuse("perfetto", "unknown flag %s", argv[optind - 1]);
        output = flag == 'o' ? optarg : NULL;
    }
    return export(argc - optind, argv + optind, output);
}
