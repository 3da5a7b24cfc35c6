/* The one parser of command lines. A command is a row of text and a table of flags, from which come
 * the parsing, the bounds, the variables and the help. */
#pragma once

#include <stdio.h>

#include "core/base/fields.h"
#include "core/base/text.h"

/* The tags of a flag's row. The row's name is "--long", and its alias may be a short form such as "-o". */
enum {
    FLAG_VARIABLE = 1, /* PATHPROF_DATA_DIR stands in for --data-dir when the flag is left out */
    FLAG_VERBATIM =
        2,         /* a file's name, kept byte for byte; the command checks it, so it is never `required` */
    FLAG_URLS = 4, /* a list whose items may hold commas, so that its variable is split before each URL */
};

/* The rows of every command that can read a bucket, whose flags have a struct gcs_access named gcs. */
/* clang-format off */
#define GCS_FLAGS(type)                                                                                     \
    {"--gcs", offsetof(type, gcs.mode), FIELD_TEXT, .max = 4096, .tags = FLAG_VARIABLE,                     \
     .help = "MODE\thow to read gs://: gcloud, metadata, token-file:FILE, anonymous or off (off)"},         \
    {"--gcs-user-project", offsetof(type, gcs.user_project), FIELD_TEXT, .max = 256, .tags = FLAG_VARIABLE, \
     .help = "PROJECT\twho pays for reading a requester-pays bucket"}
/* clang-format on */

#define ANY_NUMBER SIZE_MAX

struct command_line;

struct command {
    const char *name;
    const char *purpose; /* one line, for the list of commands */
    const char *usage;   /* what follows the name */
    const char *about;   /* whole lines */
    const struct field *flags;
    /* Operands are the words that are not flags. With too few or too many, the user is told this. */
    size_t least_operands, most_operands;
    const char *operands_wanted;
    /* If set, flags that the table lacks are gathered instead of refused, and this is their help. */
    const char *other_flags;
    bool abbreviates; /* the start of a flag's name is enough, if no other begins so */
    /* The first operand, "-m" or "--" begins a job: it and all that follows are operands, as they are. */
    bool ends_with_job;
    /* Returns the exit status: 0, 1 for a failure, 2 for a misuse. */
    int (*run)(struct command_line *line);
};

struct command_line {
    const struct command *command;
    bool wants_help;
    const char **operands; /* NULL follows the last */
    size_t operand_count;
    json_t *given;  /* {"--flag": TEXT or [TEXT]}, not yet checked; whole even after a mistake */
    json_t *others; /* {NAME: TEXT}, for a command with other_flags */
    json_t *clean;  /* what a struct of flags borrows from */
    struct error mistake;
};

#define AUTO_COMMAND_LINE AUTO(command_line_clear)

/* Sorts the words after argv[0], which must outlive the line, and the variables. */
struct command_line command_line_scan(const struct command *command, int argc, char **argv);

/* Fills the struct that the command's table describes, or fails with the line's first mistake. */
int command_line_read(struct command_line *line, void *flags, struct error *error);

void command_line_clear(struct command_line *line);

void command_print_help(const struct command *command, FILE *stream);
