/* A run's account, for commands, as text. */
#pragma once

#include <stdio.h>

#include "health/recording/file.h"
#include "health/runs/runs.h"

void account_print(FILE *stream, const json_t *run);

/* 1 if the arguments are one recording, 0 if they hold none, and an error if they hold one among others. */
int account_is_named(size_t count, const char *const *arguments, struct error *error);

/* Its parts that a live job has too. */
void account_print_findings(FILE *stream, const json_t *findings, const char *heading);
void account_print_notes(FILE *stream, const json_t *warnings);
