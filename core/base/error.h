/* The one error type: a stable code, what happened, and what to do about it. */
#pragma once

#include <jansson.h>

enum error_code {
    ERROR_NONE,
    ERROR_INVALID_JSON,
    ERROR_INVALID_REQUEST,
    ERROR_UNKNOWN_FIELD,
    ERROR_UNKNOWN_TARGET,
    ERROR_UNSUPPORTED_OPTION,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_LOG_DIR_NOT_ALLOWED,
    ERROR_ORIGIN_NOT_ALLOWED,
    ERROR_NOT_FOUND,
    ERROR_METHOD_NOT_ALLOWED,
    ERROR_NAME_TAKEN,
    ERROR_WRONG_STATE,
    ERROR_TOO_LARGE,
    ERROR_RANGE_NOT_SATISFIABLE,
    ERROR_IDEMPOTENCY_CONFLICT,
    ERROR_QUEUE_FULL,
    ERROR_OVERLOADED,
    /* A failed trace has one of those from here on. */
    ERROR_STORAGE,
    ERROR_TARGET_BUSY,
    ERROR_TARGET_UNREACHABLE,
    ERROR_TARGET_ERROR,
    ERROR_TIMEOUT,
    ERROR_NO_FILES,
    ERROR_EMPTY_TRACE,
    ERROR_CORRUPT_TRACE,
    ERROR_UNSUPPORTED_FORMAT,
    ERROR_INTERRUPTED,
    ERROR_CODE_COUNT,
};

/* Both texts are always valid UTF-8, whatever went into them. */
struct error {
    enum error_code code;
    char message[768];
    char hint[320];
};

#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void error_set(struct error *error, enum error_code code, const char *format, ...) PRINTF(3);
void error_hint(struct error *error, const char *format, ...) PRINTF(2);

/* Puts "CONTEXT: " before the message. */
void error_prefix(struct error *error, const char *format, ...) PRINTF(2);

/* Forms of the above that yield -1, to return. */
#define FAIL(error, code, ...) (error_set(error, code, __VA_ARGS__), -1)
#define FAIL_HINT(error, code, hint, ...) \
    (error_set(error, code, __VA_ARGS__), error_hint(error, "%s", hint), -1)
#define FAIL_IN(error, ...) (error_prefix(error, __VA_ARGS__), -1)

const char *error_code_name(enum error_code code);

/* ERROR_NONE for a name that is not a code. */
enum error_code error_code_named(const char *name);

/* The error's own hint, else the usual one for its code, else "". */
const char *error_advice(const struct error *error);

/* The message and then the error's own hint, for a place with room for only one text. */
struct error_text {
    char text[sizeof(struct error)];
};

struct error_text error_told(const struct error *error);

/* {code, message, hint}, or null for ERROR_NONE. */
json_t *error_to_json(const struct error *error);
void error_from_json(struct error *error, const json_t *json);
