/* What a job in the ward is told. */
#pragma once

#include <inttypes.h>

#include "core/base/clock.h"
#include "tests/support/ward.h"
#include "tests/unit/checks.h"

static inline void assert_health(const struct ward *ward, const char *health, const char *words)
{
    assert_mentions(job_judgement(ward->job)->verdict, words);
    assert_string_equal(health_names[job_judgement(ward->job)->health], health);
}

/* Returns the newest of them, or NULL. */
static inline const json_t *assert_incidents(struct ward *ward, size_t count)
{
    const json_t *newest = NULL;
    const char *id;
    json_t *incident;

    job_unsave(ward->job, INT64_MAX);
    job_review(ward->job, false, ward->now_ms);
    json_object_foreach(ward->incidents, id, incident) {
        newest = incident;
    }
    if (json_object_size(ward->incidents) != count)
        fail_msg("there are not %zu incidents: %s", count, json_print(ward->incidents));
    return newest;
}

static inline const json_t *assert_fields(const json_t *document, const char *fields)
{
    json_auto_t *wanted = json_of(fields);
    const char *key;
    json_t *value;

    json_object_foreach(wanted, key, value) {
        if (!json_equal(value, json_object_get(document, key)))
            fail_msg("%s has another %s", json_print(document), key);
    }
    return document;
}

/* The one incident must have these fields and words. */
static inline const json_t *assert_incident(struct ward *ward, const char *fields, const char *words)
{
    const json_t *incident = assert_fields(assert_incidents(ward, 1), fields);

    assert_mentions(json_get_text(incident, "verdict"), words);
    return incident;
}
