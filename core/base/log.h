/* One line on standard error for each event. Control characters are escaped, so no text can forge a line. */
#pragma once

#include <stdbool.h>

#include "core/base/error.h"

enum log_level {
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
    LOG_LEVEL_OFF
};

/* Call before any thread starts. */
void log_configure(enum log_level least, bool as_json);

void log_write(enum log_level level, const char *format, ...) PRINTF(2);

/* The error's message and its advice. */
void log_failure(enum log_level level, const char *context, const struct error *error);

#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
