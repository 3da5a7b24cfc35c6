#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/base/json.h"
#include "core/base/text.h"

static const struct {
    const char *name;
    const char *usual_hint;
} codes[ERROR_CODE_COUNT] = {
    [ERROR_NONE] = {""},
    [ERROR_INVALID_JSON] = {"invalid_json"},
    [ERROR_INVALID_REQUEST] = {"invalid_request"},
    [ERROR_UNKNOWN_FIELD] = {"unknown_field"},
    [ERROR_UNKNOWN_TARGET] = {"unknown_target"},
    [ERROR_UNSUPPORTED_OPTION] = {"unsupported_option"},
    [ERROR_UNAUTHORIZED] = {"unauthorized"},
    [ERROR_FORBIDDEN] = {"forbidden"},
    [ERROR_LOG_DIR_NOT_ALLOWED] = {"log_dir_not_allowed"},
    [ERROR_ORIGIN_NOT_ALLOWED] = {"origin_not_allowed"},
    [ERROR_NOT_FOUND] = {"not_found"},
    [ERROR_METHOD_NOT_ALLOWED] = {"method_not_allowed"},
    [ERROR_NAME_TAKEN] = {"name_taken"},
    [ERROR_WRONG_STATE] = {"wrong_state"},
    [ERROR_TOO_LARGE] = {"too_large"},
    [ERROR_RANGE_NOT_SATISFIABLE] = {"range_not_satisfiable"},
    [ERROR_IDEMPOTENCY_CONFLICT] = {"idempotency_conflict"},
    [ERROR_QUEUE_FULL] = {"queue_full"},
    [ERROR_OVERLOADED] = {"overloaded", "Try again in a moment."},
    [ERROR_STORAGE] = {"storage_error", "Check that the location exists, can be written and has room."},
    [ERROR_TARGET_BUSY] = {"target_busy",
                           "Something else is using the job's profiler. Try again when it is done."},
    [ERROR_TARGET_UNREACHABLE] = {"target_unreachable", "Check that the job is running and can be reached."},
    [ERROR_TARGET_ERROR] = {"target_error", "The job's own log should say more."},
    [ERROR_TIMEOUT] = {"timeout", "Trace less, or raise --collect-timeout-ms. On Pathways, check that the "
                                  "bucket exists and that the workers can write to it."},
    [ERROR_NO_FILES] = {"no_files", "Check that the job can write to the location."},
    [ERROR_EMPTY_TRACE] = {"empty_trace",
                           "The job may have been idle, or host_tracer_level 0 left nothing to "
                           "record. Trace for longer, while the job computes."},
    [ERROR_CORRUPT_TRACE] = {"corrupt_trace",
                             "The file was cut short or is not an XSpace. Take the trace again."},
    [ERROR_UNSUPPORTED_FORMAT] =
        {"unsupported_format",
         "pathprof reads .xplane.pb files. Open these in XProf, or take the trace with pathprof."},
    [ERROR_INTERRUPTED] = {"interrupted", "pathprof stopped while the trace was running. Take it again."},
};

void error_set(struct error *error, enum error_code code, const char *format, ...)
{
    va_list arguments;

    error->code = code;
    error->hint[0] = '\0';
    va_start(arguments, format);
    text_vprint(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_hint(struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_vprint(error->hint, sizeof error->hint, format, arguments);
    va_end(arguments);
}

void error_prefix(struct error *error, const char *format, ...)
{
    const struct error inner = *error;
    char context[sizeof error->message / 2];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(context, sizeof context, format, arguments);
    va_end(arguments);
    TEXT_PRINT(error->message, "%s: %s", context, inner.message);
}

const char *error_code_name(enum error_code code)
{
    return codes[code].name;
}

enum error_code error_code_named(const char *name)
{
    for (enum error_code code = ERROR_NONE; code < ERROR_CODE_COUNT; code++)
        if (text_equal(codes[code].name, name))
            return code;
    return ERROR_NONE;
}

const char *error_advice(const struct error *error)
{
    const char *usual = codes[error->code].usual_hint;

    return error->hint[0] || !usual ? error->hint : usual;
}

struct error_text error_told(const struct error *error)
{
    const char *between = !*error->hint ? "" : text_ends(error->message, ".") ? " " : ". ";
    struct error_text told;

    TEXT_PRINT(told.text, "%s%s%s", error->message, between, error->hint);
    return told;
}

json_t *error_to_json(const struct error *error)
{
    if (error->code == ERROR_NONE)
        return json_null();
    return json_pack("{ss ss ss}", "code", error_code_name(error->code), "message", error->message, "hint",
                     error_advice(error));
}

void error_from_json(struct error *error, const json_t *json)
{
    error_set(error, error_code_named(json_get_text(json, "code")), "%s", json_get_text(json, "message"));
    error_hint(error, "%s", json_get_text(json, "hint"));
}
