#include "core/model/options.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "core/model/advanced.h"
#include "core/model/location.h"

enum {
    MOST_LABELS = 32,
    LABEL_KEY_BYTES = 64,
    LABEL_VALUE_BYTES = 256,
    LONG_PYTHON_TRACE_MS = 5000,
    LONG_PYTHON_TRACE_STEPS = 50,
};

/* Tags besides enum carries. */
enum {
    FOR_SERVICE = 1 << 8, /* says when, where or how to run the trace, and is not echoed among the options */
    BESIDE_RAW = 1 << 9,  /* may be set beside a profile_request */
    SCHEDULING = FOR_SERVICE | BESIDE_RAW,
    VITAL = 1 << 10, /* ignoring it would give another trace than was asked for */
};

#define OPTION(member) FIELD(struct options, member)

const struct field option_fields[] = {
    {OPTION(duration_ms), FIELD_INTEGER, 0, INT32_MAX, 2000, .tags = BESIDE_RAW},
    {OPTION(steps), FIELD_INTEGER, 1, 1000000, .tags = CARRIES_STEPS | VITAL | BESIDE_RAW},
    {OPTION(start_timestamp_ms), FIELD_INTEGER, 0, INT64_MAX, .tags = SCHEDULING},
    {OPTION(start_timestamp_ns), FIELD_INTEGER, 0, INT64_MAX, .tags = SCHEDULING},
    {OPTION(delay_ms), FIELD_INTEGER, 0, 7 * DAY_MS, .tags = SCHEDULING},
    {OPTION(host_tracer_level), FIELD_INTEGER, 0, 3, 2, .tags = CARRIES_TRACING},
    {OPTION(device_tracer_level), FIELD_INTEGER, 0, 1, 1, .tags = CARRIES_DEVICE_LEVEL},
    {OPTION(python_tracer_level), FIELD_INTEGER, 0, 1, 0, .tags = CARRIES_TRACING},
    {OPTION(enable_hlo_proto), FIELD_BOOLEAN, .fallback = true, .tags = CARRIES_SWITCHES},
    {OPTION(include_dataset_ops), FIELD_BOOLEAN, .fallback = true, .tags = CARRIES_SWITCHES},
    {OPTION(raise_error_on_start_failure), FIELD_BOOLEAN, .tags = CARRIES_SWITCHES},
    {OPTION(advanced_configuration), FIELD_OBJECT, .tags = CARRIES_TRACING},
    {OPTION(session_id), FIELD_NAME, .tags = CARRIES_TRACING},
    {OPTION(log_dir), FIELD_TEXT, .max = LOCATION_BYTES, .alias = "repository_path"},
    {OPTION(max_num_hosts), FIELD_INTEGER, 1, INT32_MAX, .tags = CARRIES_HOST_LIMIT},
    {OPTION(max_growth_bytes), FIELD_INTEGER, 1, INT64_MAX, .tags = CARRIES_STEPS | SCHEDULING},
    {OPTION(profile_request), FIELD_OBJECT, .tags = CARRIES_RAW_REQUEST | VITAL | SCHEDULING},
    {OPTION(target), FIELD_NAME, .tags = SCHEDULING},
    {OPTION(labels), FIELD_OBJECT, .tags = SCHEDULING},
    {OPTION(queue), FIELD_BOOLEAN, .tags = SCHEDULING},
    {0},
};

struct options options_view(const json_t *clean)
{
    struct options options;

    fields_view(option_fields, clean, &options);
    return options;
}

int labels_clean(json_t *labels, struct error *error)
{
    if (json_object_size(labels) > MOST_LABELS)
        return FAIL(error, ERROR_INVALID_REQUEST, "labels has %zu entries; the most is %d",
                    json_object_size(labels), MOST_LABELS);
    FOREACH_MEMBER(key, value, labels) {
        AUTO_FREE char *text = json_is_number(value) || json_is_boolean(value) ? json_print(value) : NULL;

        if (text)
            json_object_set_new(labels, key, value = json_string(text));
        if (!*key || strlen(key) > LABEL_KEY_BYTES)
            return FAIL(error, ERROR_INVALID_REQUEST, "labels: the key \"%.80s\" must be 1 to %d bytes", key,
                        LABEL_KEY_BYTES);
        if (!json_is_string(value) || json_string_length(value) > LABEL_VALUE_BYTES)
            return FAIL(error, ERROR_INVALID_REQUEST,
                        "labels: \"%s\" must be a string of at most %d bytes, a number or a boolean", key,
                        LABEL_VALUE_BYTES);
    }
    return 0;
}

static int check_combination(const json_t *request, const struct options *options, struct error *error)
{
    if ((options->start_timestamp_ms > 0) + (options->start_timestamp_ns > 0) + (options->delay_ms > 0) > 1)
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "give only one of start_timestamp_ms, start_timestamp_ns and delay_ms");
    if (options->steps && json_object_get(request, "duration_ms"))
        return FAIL(error, ERROR_INVALID_REQUEST, "give either steps or duration_ms, not both");
    for (const struct field *field = option_fields; options->profile_request && field->name; field++)
        if (!(field->tags & BESIDE_RAW) && json_object_get(request, field->name))
            return FAIL(
                error, ERROR_INVALID_REQUEST,
                "%s cannot be set beside profile_request, which is passed on untouched; put it in there",
                field->name);
    return 0;
}

/* Dropping a slash can uncover a space, and the other way round. */
static int clean_log_dir(json_t *request, const char *log_dir, struct error *error)
{
    AUTO_FREE char *clean = NULL;

    if (location_clean(log_dir, &clean, error) < 0)
        return FAIL_IN(error, "log_dir");
    if (text_ends(clean, " "))
        return clean_log_dir(request, text_trim(clean), error);
    return json_object_set_new(request, "log_dir", json_string(clean));
}

int options_clean(const json_t *body, json_t **request, struct error *error)
{
    json_auto_t *clean = NULL;
    struct options options;

    if (fields_read(option_fields, body, REFUSE_UNKNOWN, &clean, &options, error) < 0 ||
        check_combination(clean, &options, error) < 0 || labels_clean(options.labels, error) < 0 ||
        advanced_clean(options.advanced_configuration, error) < 0 ||
        (options.log_dir && clean_log_dir(clean, options.log_dir, error) < 0))
        return -1;
    *request = TAKE(clean);
    return 0;
}

json_t *options_effective(const json_t *request)
{
    json_t *effective = json_object();

    for (const struct field *field = option_fields; field->name; field++) {
        json_t *given = json_object_get(request, field->name);

        if (!(field->tags & FOR_SERVICE))
            json_object_set_new(effective, field->name, given ? json_incref(given) : field_default(field));
    }
    if (json_object_get(request, "steps"))
        json_object_set_new(effective, "duration_ms", json_integer(0));
    return effective;
}

static void warn_of_python_tracer(const json_t *request, json_t *warnings)
{
    const struct options options = options_view(request);
    const bool is_long = options.steps ? options.steps > LONG_PYTHON_TRACE_STEPS
                                       : !options.duration_ms || options.duration_ms > LONG_PYTHON_TRACE_MS;

    if (options.python_tracer_level && is_long)
        warning_add(warnings, "long_python_trace",
                    "the Python tracer slows the job and holds every call in its memory; keep it to %d s or "
                    "%d steps",
                    LONG_PYTHON_TRACE_MS / 1000, LONG_PYTHON_TRACE_STEPS);
}

int options_fit(const json_t *request, unsigned carries, const char *route, json_t *warnings,
                struct error *error)
{
    for (const struct field *field = option_fields; field->name; field++) {
        const json_t *given = json_object_get(request, field->name);

        if (!given || !(field->tags & CARRIES_ALL & ~carries))
            continue;
        if (field->tags & VITAL)
            return FAIL(error, ERROR_UNSUPPORTED_OPTION, "%s cannot be used on %s: it needs %s", field->name,
                        route,
                        field->tags & CARRIES_STEPS ? "the agent in the job; use duration_ms"
                                                    : "a Pathways job with the agent, or an ifrt:// target");

        json_auto_t *usual = field_default(field);

        if (!json_equal(given, usual))
            warning_add(warnings, "option_ignored", "%s is ignored: %s cannot carry it", field->name, route);
    }
    advanced_warn(json_object_get(request, "advanced_configuration"), warnings);
    if (carries & CARRIES_TRACING)
        warn_of_python_tracer(request, warnings);
    return 0;
}

int options_start_ms(const struct options *options, int64_t now_ms, int64_t *out, struct error *error)
{
    const bool in_ns = options->start_timestamp_ns > 0;
    const int64_t start_ms = in_ns                         ? options->start_timestamp_ns / 1000000
                             : options->start_timestamp_ms ? options->start_timestamp_ms
                                                           : now_ms + options->delay_ms;

    if (start_ms < now_ms - HOUR_MS || start_ms > now_ms + 7 * DAY_MS)
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "start_timestamp_%s is %s. Check its units: it counts %s since 1970, and now is %" PRId64
                    "%s",
                    in_ns ? "ns" : "ms", start_ms < now_ms ? "over an hour past" : "over a week ahead",
                    in_ns ? "nanoseconds" : "milliseconds", now_ms, in_ns ? "000000" : "");
    *out = MAX(start_ms, now_ms);
    return 0;
}
