#include "core/model/advanced.h"

#include "core/base/text.h"

enum {
    NEAR_MISS_EDITS = 2
};

static const struct known_key {
    const char *name;
    json_type type; /* JSON_TRUE for a boolean */
} known_keys[] = {
    {"gpu_enable_cupti_activity_graph_trace", JSON_TRUE},
    {"gpu_enable_nvtx_tracking", JSON_TRUE},
    {"gpu_max_activity_api_events", JSON_INTEGER},
    {"gpu_max_annotation_strings", JSON_INTEGER},
    {"gpu_max_callback_api_events", JSON_INTEGER},
    {"gpu_num_chips_to_profile_per_task", JSON_INTEGER},
    {"gpu_pm_sample_counters", JSON_STRING},
    {"gpu_pm_sample_interval_us", JSON_INTEGER},
    {"override_hostname", JSON_STRING},
    {"pathways_max_num_hosts", JSON_INTEGER},
    {ADVANCED_RAW_REQUEST, JSON_STRING},
    {"tpu_num_chips_to_profile_per_task", JSON_INTEGER},
    {"tpu_num_sparse_core_tiles_to_trace", JSON_INTEGER},
    {"tpu_num_sparse_cores_to_trace", JSON_INTEGER},
    {"tpu_perf_counters", JSON_TRUE},
    {"tpu_power_trace_level", JSON_INTEGER},
    {"tpu_trace_mode", JSON_STRING},
};

/* A dashboard puts every variable in quotes. */
static bool is_quoted_integer(const char *key, const json_t *value, int64_t *out)
{
    for (size_t i = 0; i < COUNT(known_keys); i++)
        if (known_keys[i].type == JSON_INTEGER && text_equal(known_keys[i].name, key))
            return json_is_string(value) && text_to_integer(json_string_value(value), out);
    return false;
}

static int clean_value(json_t *configuration, const char *key, json_t *value, struct error *error)
{
    AUTO_FREE char *text = json_print(value);
    int64_t whole;

    if (!*key)
        return FAIL(error, ERROR_INVALID_REQUEST, "advanced_configuration: a key is empty; give it a name");
    if (json_is_null(value))
        return json_object_del(configuration, key);
    if ((json_is_real(value) && text_to_integer(text, &whole)) || is_quoted_integer(key, value, &whole))
        return json_object_set_new(configuration, key, json_integer(whole));
    if (json_is_boolean(value) || json_is_integer(value) || json_is_string(value))
        return 0;
    return FAIL(error, ERROR_INVALID_REQUEST,
                "advanced_configuration: \"%.80s\" must be true, false, a whole number or a string, "
                "not %.80s",
                key, text);
}

int advanced_clean(json_t *configuration, struct error *error)
{
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(configuration, next, key, value) {
        if (clean_value(configuration, key, value, error) < 0)
            return -1;
    }

    /* The job puts this one into a file's path, unchecked. */
    const char *host = json_get_text(configuration, "override_hostname");

    if (*host && !text_is_name(host))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "advanced_configuration: override_hostname must be " TEXT_NAME_RULE);
    return 0;
}

static void warn_of_key(const char *key, const json_t *value, json_t *warnings)
{
    const struct known_key *nearest = known_keys;

    for (size_t i = 1; i < COUNT(known_keys); i++)
        if (text_distance(known_keys[i].name, key) < text_distance(nearest->name, key))
            nearest = &known_keys[i];
    if (!text_equal(nearest->name, key)) {
        if (text_distance(nearest->name, key) <= NEAR_MISS_EDITS)
            warning_add(
                warnings, "suspect_advanced_key",
                "advanced_configuration: \"%s\" is passed on, but did you mean \"%s\"? On NVIDIA GPUs "
                "an unknown key drops the device trace",
                key, nearest->name);
    } else if (nearest->type != (json_is_boolean(value) ? JSON_TRUE : json_typeof(value))) {
        warning_add(warnings, "suspect_advanced_type",
                    "advanced_configuration: \"%s\" is passed on, but JAX expects %s", key,
                    nearest->type == JSON_TRUE      ? "a boolean"
                    : nearest->type == JSON_INTEGER ? "an integer"
                                                    : "a string");
    }
}

void advanced_warn(const json_t *configuration, json_t *warnings)
{
    FOREACH_MEMBER(key, value, configuration) {
        warn_of_key(key, value, warnings);
    }
}
