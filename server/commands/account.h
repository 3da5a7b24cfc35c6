/* A run's account, for commands: from a recording's file, and as text. */
#pragma once

#include <stdio.h>

#include "health/judge/judge.h"
#include "health/recording/file.h"

/* The run of a recording. One that was cut short says so in its verdict and its warnings. */
int account_read(const char *path, json_t **run, struct error *error);

void account_print(FILE *stream, const json_t *run);

/* 1 if the arguments are one recording, 0 if they hold none, and an error if they hold one among others. */
int account_is_named(size_t count, const char *const *arguments, struct error *error);
