/* `pathprof backup` and `pathprof restore`. */

#include "server/commands/commands.h"
#include "server/commands/service.h"
#include "server/commands/terminal.h"
#include "storage/database/data_dir.h"
#include "storage/files/allow_list.h"

struct flags {
    const char *data_dir;
};

static const struct field flag_table[] = {
    {"--data-dir", offsetof(struct flags, data_dir), FIELD_TEXT, .max = 4096, .tags = FLAG_VARIABLE,
     .help = "DIR\tthe service's data folder ($XDG_STATE_HOME/pathprof)"},
    {0},
};

static int back_up(const char *data_dir, const char *path, struct error *error)
{
    if (backup_make(data_dir, path, error) < 0)
        return -1;
    terminal_line(stdout, "The records of %s are in %s.", data_dir, path);
    return 0;
}

static int restore(const char *data_dir, const char *path, struct error *error)
{
    AUTO_CLOSE const int lock = data_dir_lock(data_dir, true, error);
    AUTO_FREE char *replaced = NULL;

    if (lock < 0 || backup_restore(data_dir, path, &replaced, error) < 0)
        return -1;
    terminal_line(stdout, "%s now has the records of %s.", data_dir, path);
    if (replaced)
        terminal_line(stdout, "The database that it had is in %s.", replaced);
    return 0;
}

static int run(struct command_line *line)
{
    AUTO_FREE char *usual = settings_default_data_dir();
    AUTO_FREE char *data_dir = NULL;
    const char *name = line->command->name;
    struct error error = {0};
    struct flags flags;

    if (command_line_read(line, &flags, &error) < 0)
        return terminal_misuse(name, "%s", error.message);
    if (!flags.data_dir && !usual)
        return terminal_misuse(name, "HOME is not set, so --data-dir is needed");
    if (location_resolve(flags.data_dir ? flags.data_dir : usual, &data_dir, &error) < 0 ||
        (line->command == &backup_command ? back_up : restore)(data_dir, line->operands[0], &error) < 0)
        return terminal_fail(name, &error);
    return 0;
}

const struct command backup_command = {
    .name = "backup",
    .purpose = "copy the service's records to one file",
    .usage = "[--data-dir DIR] FILE",
    .about = "Writes the traces' records and summaries, the runs, rules and incidents to a new file. The\n"
             "service may be running. For the traces' own files, copy traces/ in the data folder.\n",
    .flags = flag_table,
    .least_operands = 1,
    .most_operands = 1,
    .operands_wanted = "name the one file to write",
    .run = run,
};

const struct command restore_command = {
    .name = "restore",
    .purpose = "put the records of a backup in place",
    .usage = "[--data-dir DIR] FILE",
    .about =
        "Checks a backup and makes it the service's database. Stop the service first. The database that\n"
        "was there is kept, in a new folder inside the data folder.\n",
    .flags = flag_table,
    .least_operands = 1,
    .most_operands = 1,
    .operands_wanted = "name the one backup to restore",
    .run = run,
};
