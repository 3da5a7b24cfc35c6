/* A made-up job under watch, on a clock that moves only when a test says so. Each host sends a record every
 * second, which says what the test has set. */
#pragma once

#include <stdlib.h>

#include "api/record_message.h"
#include "core/base/clock.h"
#include "health/job.h"
#include "tests/unit/checks.h"

#define LOADING "'function': 'load_batch', 'source': '/app/train.py:42', 'kind': 'host'"
#define SAVING "'function': 'save', 'source': '/app/train.py:60', 'kind': 'host'"
#define LOCKED "'function': 'train', 'source': '/app/train.py:70', 'kind': 'wait'"
#define WAITING "'function': 'train', 'source': '/app/train.py:90', 'kind': 'device'"

enum {
    WARD_HOSTS = 3
};

struct ward {
    struct job_health *job;
    int64_t now_ms, serial;
    double step_ms; /* 0 while it makes none */
    double steps, last_step_ms;
    size_t host_count;
    struct patient {
        struct host_health *health;
        char name[8];
        const char *place; /* where it spends own_ms of each step; the rest it waits */
        double own_ms;
        const char *fields;         /* further ones of each record */
        const char *event;          /* the fields of one to send once */
        int64_t host_bytes, growth; /* a second */
        bool silent;
    } hosts[WARD_HOSTS];
    json_t *incidents, *causes; /* by id, and the id by cause */
    bool wants_stacks, wants_arrays;
};

static inline void ward_save(void *context, const char *cause, json_t *document, bool is_new)
{
    struct ward *ward = context;

    assert_int_equal(is_new, !json_object_get(ward->incidents, json_get_text(document, "id")));
    json_object_set(ward->incidents, json_get_text(document, "id"), document);
    json_object_set(ward->causes, cause, json_object_get(document, "id"));
}

static inline json_t *ward_recall(void *context, const char *cause)
{
    const struct ward *ward = context;

    return json_get_ref(ward->incidents, json_get_text(ward->causes, cause));
}

static inline void ward_ask_stacks(void *context)
{
    ((struct ward *)context)->wants_stacks = true;
}

static inline void ward_ask_arrays(void *context, const char *agent)
{
    (void)agent;
    ((struct ward *)context)->wants_arrays = true;
}

static inline void ward_join(struct ward *ward, size_t index, const char *agent)
{
    struct patient *host = &ward->hosts[index];

    *host = (struct patient){.place = LOADING, .host_bytes = 1000000000};
    TEXT_PRINT(host->name, "w%zu", index);
    host->health = job_join(
        ward->job, &(struct newcomer){agent ? agent : host->name, "run", host->name, (int64_t)index});
}

static inline void ward_open(struct ward *ward, size_t host_count, double step_ms)
{
    *ward = (struct ward){.now_ms = INT64_C(1800000000000), .step_ms = step_ms, .host_count = host_count};
    ward->incidents = json_object();
    ward->causes = json_object();
    clock_inject(ward->now_ms);
    ward->job = job_health_new(&(struct job_owner){
        "default", MINUTE_MS, {ward_save, ward_recall, ward}, ward_ask_stacks, ward_ask_arrays, ward});
    for (size_t i = 0; i < host_count; i++)
        ward_join(ward, i, NULL);
}

static inline void ward_close(struct ward *ward)
{
    job_health_free(ward->job);
    json_decref(ward->incidents);
    json_decref(ward->causes);
}

#define WARD(name, host_count, step_ms) \
    AUTO(ward_close) struct ward(name); \
    ward_open(&(name), host_count, step_ms)

static inline const char *ward_place(const struct ward *ward, const struct patient *host)
{
    return 2 * host->own_ms > ward->step_ms ? host->place : WAITING;
}

static inline void ward_send(struct ward *ward, struct patient *host)
{
    const double own_ms =
        ward->step_ms > 0 ? 1000 * host->own_ms / ward->step_ms : 1000.0 * (host->own_ms > 0);
    AUTO_FREE char *text = text_format(
        "{'serial': %1$ld, 'step': {'source': 'marker', 'count': %2$.0f, 'ago_ms': %3$.0f}, 'now': {%4$s},"
        " 'time': {'ms': 1000, 'places': [{%5$s, 'ms': %6$f}, {" WAITING ", 'ms': %7$f}]},"
        " 'memory': {'host_bytes': %8$ld, 'host_limit_bytes': 8000000000}, 'events': [{'id': "
        "%1$ld%9$s%10$s}]%11$s%12$s}",
        ++ward->serial, floor(ward->steps), (double)ward->now_ms - ward->last_step_ms, ward_place(ward, host),
        host->place, own_ms, 1000 - own_ms, host->host_bytes += host->growth, host->event ? ", " : "",
        host->event ? host->event : "", host->fields ? ", " : "", host->fields ? host->fields : "");
    json_auto_t *json = json_of(text);
    struct record *record = record_read(json);

    host->event = NULL;
    host_on_poll(host->health, RECORDER_ON, host - ward->hosts);
    host_on_record(host->health, record);
    record_free(record);
    if (host == ward->hosts && ward->step_ms > 0 && ward->steps >= 2)
        host_on_step_times(host->health, NULL, ward->step_ms);
}

static inline struct stacks *ward_stacks(const struct ward *ward)
{
    struct stacks *stacks = job_begin_stacks(ward->job);

    for (const struct patient *host = ward->hosts; host < ward->hosts + ward->host_count; host++) {
        AUTO_FREE char *text = text_format(
            "{'threads': [{'name': 'main', 'loop': true, 'place': {%s}, 'frames': '%s'}]}",
            ward_place(ward, host), ward_place(ward, host) == host->place ? "u\\tf\\tf:1" : "u\\tg\\tg:1");
        json_auto_t *json = json_of(text);
        struct threads threads;

        record_read_threads(json, &threads);
        if (host->silent)
            stacks_add_silent(stacks, host->name);
        else
            stacks_add(stacks, host->name, host - ward->hosts, &threads);
        free(threads.all);
    }
    return stacks;
}

/* A second in which the hosts say nothing. */
static inline void ward_tick(struct ward *ward)
{
    clock_inject(ward->now_ms += SECOND_MS);
    job_review(ward->job, JOB_UNTRACED);
    if (ward->wants_stacks) {
        struct stacks *stacks = ward_stacks(ward);

        job_on_stacks(ward->job, stacks);
        stacks_free(stacks);
    }
    ward->wants_stacks = false;
}

static inline void ward_pass(struct ward *ward, int seconds)
{
    for (int i = 0; i < seconds; i++) {
        const double before = floor(ward->steps);

        ward_tick(ward);
        ward->steps += ward->step_ms > 0 ? SECOND_MS / ward->step_ms : 0;
        if (floor(ward->steps) > before)
            ward->last_step_ms = (double)ward->now_ms - fmod(ward->steps, 1) * ward->step_ms;
        for (struct patient *host = ward->hosts; host < ward->hosts + ward->host_count; host++)
            if (host->health && !host->silent)
                ward_send(ward, host);
    }
}

/* No step for so long, and then steps again. */
static inline void ward_pause(struct ward *ward, int seconds)
{
    const double step_ms = ward->step_ms;

    ward->step_ms = 0;
    ward_pass(ward, seconds);
    ward->step_ms = step_ms;
}

static inline void assert_health(const struct ward *ward, const char *health, const char *words)
{
    json_auto_t *target = json_object();

    job_describe(ward->job, true, target);
    assert_mentions(json_get_text(target, "verdict"), words);
    assert_string_equal(json_get_text(target, "health"), health);
}

/* The newest of them, or NULL. */
static inline const json_t *assert_incidents(const struct ward *ward, size_t count)
{
    const json_t *newest = NULL;
    const char *id;
    json_t *incident;

    job_save(ward->job);
    json_object_foreach(ward->incidents, id, incident) {
        newest = incident;
    }
    if (json_object_size(ward->incidents) != count)
        fail_msg("there are not %zu incidents: %s", count, json_print(ward->incidents));
    return newest;
}

/* The one incident must have these fields and words. */
static inline const json_t *assert_incident(const struct ward *ward, const char *fields, const char *words)
{
    const json_t *incident = assert_incidents(ward, 1);
    json_auto_t *wanted = json_of(fields);
    const char *key;
    json_t *value;

    json_object_foreach(wanted, key, value) {
        if (!json_equal(value, json_object_get(incident, key)))
            fail_msg("%s has another %s", json_print(incident), key);
    }
    assert_mentions(json_get_text(incident, "verdict"), words);
    return incident;
}
