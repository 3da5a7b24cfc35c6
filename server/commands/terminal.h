/* What commands say to a person. */
#pragma once

#include <stdio.h>

#include "core/base/error.h"

/* Prints a line, with control characters escaped, since names from files could steer the terminal. */
void terminal_line(FILE *stream, const char *format, ...) PRINTF(2);

/* Fills 80 columns, or a narrower terminal. The first line begins with the lead, which is ASCII, and the
 * others are indented as far. */
void terminal_wrap(FILE *stream, const char *lead, const char *text);

/* The same on a terminal. In a file or a pipe it is one line, for head and grep. */
void terminal_row(FILE *stream, const char *lead, const char *text);

/* From now on, rows and errors are wrapped wherever they go. */
void terminal_always_wrap(void);

enum colour {
    COLOUR_NONE,
    COLOUR_RED = 31,
    COLOUR_GREEN,
    COLOUR_YELLOW,
};

/* A wrapped line that begins with a word in colour, on a terminal and without NO_COLOR. */
void terminal_heading(enum colour colour, const char *word, const char *text);

/* Replaces the line of progress on a terminal's stderr. "" takes it away. */
void terminal_progress(const char *text);

/* These print to stderr, and return the exit status: 1 for a failure, 2 for a misuse. */
int terminal_fail(const char *command, const struct error *error);
int terminal_misuse(const char *command, const char *format, ...) PRINTF(2);

/* For --json: as terminal_fail(), and {"error": {code, message, hint}} goes to stdout. */
int terminal_fail_in_json(const char *command, const struct error *error);
