/* The commands that ask a running service: the one at PATHPROF_URL. */
#pragma once

#include "server/commands/command_line.h"

/* All that a command may be given. Each one's table has some of them. */
struct asking_flags {
    bool json;
    const char *target, *log_dir;
    int64_t limit, steps, duration_ms, max_num_hosts;
};

struct remote {
    const char *command, *operand; /* the operand may be NULL */
    struct asking_flags flags;
    char target[TEXT_NAME_SIZE]; /* once it is chosen */
    char *url, *token;
    struct fetcher *fetcher;
    const char *doing; /* shown on a terminal while an answer is awaited */
    int64_t began_ms;
    struct error error;
};

#define JSON_FLAG                                                                                           \
    {                                                                                                       \
        "--json", offsetof(struct asking_flags, json), FIELD_BOOLEAN, .help = "\tprint the service's reply" \
    }

#define REMOTE_HELP                                                                   \
    "\nIt asks the service at PATHPROF_URL, by default http://127.0.0.1:8642, with\n" \
    "the token in PATHPROF_TOKEN or PATHPROF_TOKEN_FILE.\n"

/* A command is a question, which gives the reply, and a way to print that. Returns the exit status. */
int remote_run(struct command_line *line, int (*ask)(struct remote *remote, json_t **reply),
               int (*print)(struct remote *remote, const json_t *reply));

/* With a body, it is a POST. */
int remote_call(struct remote *remote, const json_t *body, json_t **reply, const char *format, ...) PRINTF(4);

/* Finds the target: the operand, else the only one, or the only one that is connected. */
int remote_choose_target(struct remote *remote);

extern const struct command status_command, why_command, stacks_command; /* job.c */
extern const struct command trace_command;
extern const struct command runs_command, incidents_command; /* past.c */

/* Of a job now, or of an incident. */
void print_stacks(const json_t *stacks);
