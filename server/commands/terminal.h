/* What commands say to a person. */
#pragma once

#include <stdio.h>

#include "core/base/json.h"

/* Prints a line, with control characters escaped, since names from files could steer the terminal. */
void terminal_line(FILE *stream, const char *format, ...) PRINTF(2);

/* Fills 80 columns, or a narrower terminal. The first line begins with the lead, which is ASCII, and the
 * others are indented as far. */
void terminal_wrap(FILE *stream, const char *lead, const char *text);

/* The same on a terminal. In a file or a pipe it is one line, for head and grep. */
void terminal_row(FILE *stream, const char *lead, const char *text);

/* One line on standard output. */
void terminal_json(const json_t *json);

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

/* account.c: a run's account, as text. */

void account_print(FILE *stream, const json_t *run);

/* 1 if the arguments are one recording, 0 if they hold none, and an error if they hold one among others. */
int account_is_named(size_t count, const char *const *arguments, struct error *error);

/* Its parts that a live job has too. */
void account_print_findings(FILE *stream, const json_t *findings, const char *heading);
void account_print_notes(FILE *stream, const json_t *warnings);

/* answer_text.c: summaries and comparisons for a terminal, on standard output: the verdict, where the time
 * goes, and then the evidence. What is null is left out. */

void print_summary(const json_t *summary);
void print_comparison(const json_t *comparison);
