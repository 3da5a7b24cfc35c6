#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/text.h"
#include "server/asking/remote.h"
#include "server/commands/commands.h"
#include "server/commands/terminal.h"
#include "server/launch/child.h"
#include "storage/files/room.h"

static const struct command *const commands[] = {
    &run_command,     &serve_command,  &status_command,    &why_command,     &stacks_command,
    &trace_command,   &runs_command,   &incidents_command, &collect_command, &summary_command,
    &compare_command, &report_command, &perfetto_command,  &backup_command,  &restore_command,
};

static int print_help(FILE *stream, int status)
{
    fputs("Usage: pathprof COMMAND [ARGUMENTS]\n\nSays where a JAX or Pathways job's time goes, and which "
          "line to change.\n\n",
          stream);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->purpose);
    fputs("\npathprof COMMAND --help describes one, and pathprof --version gives the version.\n", stream);
    return status;
}

/* Any command may have to keep a trace on the disk. Those that run a service set the floor there. */
static int set_floor(const struct command *command)
{
    const char *given = getenv("PATHPROF_MIN_FREE_BYTES");
    int64_t bytes;

    if (command == &serve_command || command == &run_command || !given || !*given)
        return 0;
    if (!text_to_integer(given, &bytes) || bytes < 0)
        return terminal_misuse(command->name, "PATHPROF_MIN_FREE_BYTES must be a number of bytes, not %s",
                               given);
    room_set_floor(bytes);
    return 0;
}

static int run(const struct command *command, int argc, char **argv)
{
    AUTO_COMMAND_LINE struct command_line line = command_line_scan(command, argc, argv);

    if (line.wants_help) {
        command_print_help(command, stdout);
        return 0;
    }

    const int status = set_floor(command);

    return status ? status : command->run(&line);
}

int main(int argc, char **argv)
{
    memory_init();
    child_note_signals();
    /* A closed socket or a file size limit is an error to report, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (argc < 2)
        return print_help(stderr, 2);
    if (text_equal(argv[1], "--version"))
        return puts("pathprof " PATHPROF_VERSION) < 0;
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help"))
        return print_help(stdout, 0);
    for (size_t i = 0; i < COUNT(commands); i++)
        if (text_equal(argv[1], commands[i]->name))
            return run(commands[i], argc - 1, argv + 1);
    terminal_line(stderr, "pathprof: there is no command \"%s\"", argv[1]);
    return print_help(stderr, 2);
}
