#include "core/model/pathways.h"

#include <string.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "core/model/location.h"

enum {
    DEFAULT_HOST_LEVEL = 2
};

static json_t *pathways_options(const struct options *options)
{
    json_t *result = json_object();
    json_auto_t *advanced = json_object();

    if (options->python_tracer_level)
        json_object_set_new(result, "enablePythonTracer", json_true());
    FOREACH_MEMBER(key, value, options->advanced_configuration) {
        const char *type = json_is_boolean(value)   ? "boolValue"
                           : json_is_integer(value) ? "int64Value"
                                                    : "stringValue";

        json_object_set_new(advanced, key, json_pack("{so}", type, json_copy(value)));
    }
    if (json_object_size(advanced) > 0)
        json_object_set(result, "advancedConfiguration", advanced);
    return result;
}

json_t *pathways_request(const struct options *options, int64_t max_duration_ms)
{
    json_t *xprof = json_pack("{ss}", "traceDirectory", options->log_dir);
    json_auto_t *inner = pathways_options(options);

    if (options->host_tracer_level != DEFAULT_HOST_LEVEL)
        json_object_set_new(xprof, "hostTraceLevel", json_integer(options->host_tracer_level));
    if (json_object_size(inner) > 0)
        json_object_set(xprof, "pwTraceOptions", inner);
    if (options->session_id)
        json_object_set_new(xprof, "traceSessionName", json_string(options->session_id));
    return json_pack("{ss sI so sf}", "traceLocation", options->log_dir, "maxNumHosts",
                     (json_int_t)(options->max_num_hosts ? options->max_num_hosts : 1), "xprofTraceOptions",
                     xprof, "maxDurationSecs",
                     (double)(options->duration_ms ? options->duration_ms : max_duration_ms) / SECOND_MS);
}

/* Protobuf's JSON takes trace_location as well as traceLocation. */
static json_t *member(const json_t *object, const char *name)
{
    FOREACH_MEMBER(key, value, object) {
        if (text_same_name(key, name))
            return value;
    }
    return NULL;
}

const char *pathways_log_dir(const json_t *raw)
{
    return json_string_value(member(raw, "traceLocation"));
}

const char *pathways_session_id(const json_t *raw)
{
    const char *name = json_string_value(member(member(raw, "xprofTraceOptions"), "traceSessionName"));

    return name && *name ? name : NULL;
}

static int check_text(const char *key, const char *text, struct location_check allowed, struct error *error)
{
    const bool is_location =
        strcasestr(key, "location") || strcasestr(key, "directory") || strstr(text, "://");

    if (text_same_name(key, "traceSessionName") && *text && !text_is_name(text))
        return FAIL(error, ERROR_INVALID_REQUEST, "%s must be " TEXT_NAME_RULE, key);
    if (!is_location)
        return 0;
    if (allowed.run(allowed.context, text, error) < 0)
        return FAIL_IN(error, "%.80s", key);
    if (!location_in_bucket(text))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "%.80s must begin with gs://, since Pathways writes nowhere else", key);
    return 0;
}

/* The request may have fields that we have never heard of, so anything that looks like a location is one. */
static int check_value(const char *key, const json_t *value, struct location_check allowed,
                       struct error *error)
{
    FOREACH_ITEM(item, value) {
        if (check_value(key, item, allowed, error) < 0)
            return -1;
    }
    FOREACH_MEMBER(name, item, value) {
        if (check_value(name, item, allowed, error) < 0)
            return -1;
    }
    return json_is_string(value) ? check_text(key, json_string_value(value), allowed, error) : 0;
}

int pathways_check(const json_t *raw, struct location_check allowed, struct error *error)
{
    return check_value("", raw, allowed, error);
}
