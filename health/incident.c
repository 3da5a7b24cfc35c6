#include "health/incident.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/base/clock.h"

enum {
    MOST_INCIDENTS = 32,
    ALL_HOSTS_TOLD_MS = 7000, /* more than the longest hold of a poll */
};

const char *const incident_kind_names[INCIDENT_KIND_COUNT] = {"",          "slow_step",     "stall",
                                                              "recompile", "memory_growth", "crash"};

static json_t *to_json(const struct incident *incident, const char *target)
{
    const bool costs_time = incident->kind != INCIDENT_MEMORY_GROWTH && incident->kind != INCIDENT_CRASH;

    return json_pack(
        "{ss ss ss so so so sI so? ss ss? sO? ss?}", "id", incident->id, "kind",
        incident_kind_names[incident->kind], "target", target, "hosts", json_copy(incident->hosts),
        "began_at", time_to_json(incident->began_ms + incident->wall_offset_ms), "ended_at",
        time_to_json(incident->lasting ? 0 : incident->last_ms + incident->wall_offset_ms), "count",
        (json_int_t)incident->count, "lost_ms", costs_time ? json_integer(llround(incident->lost_ms)) : NULL,
        "verdict", incident->verdict, "source", incident->source, "stacks", incident->stacks, "trace",
        *incident->trace ? incident->trace : NULL);
}

static void take_up(struct incident *incident, const json_t *document)
{
    TEXT_PRINT(incident->id, "%s", json_get_text(document, "id"));
    TEXT_PRINT(incident->trace, "%s", json_get_text(document, "trace"));
    incident->began_ms = time_from_json(json_object_get(document, "began_at")) - incident->wall_offset_ms;
    incident->last_ms = time_from_json(json_object_get(document, "ended_at")) - incident->wall_offset_ms;
    incident->last_ms = MAX(incident->last_ms, incident->began_ms);
    incident->count = json_get_integer(document, "count");
    incident->lost_ms = json_get_number(document, "lost_ms");
    incident->stacks = json_get_ref(document, "stacks");
    incident->archived = incident->hosts_are_past = true;
    json_array_extend(incident->hosts, json_object_get(document, "hosts"));
}

static void save(struct incidents *incidents, struct incident *incident)
{
    if (!incident->unsaved || !incident->verdict)
        return;

    json_auto_t *document = to_json(incident, incidents->target);

    incidents->archive.save(incidents->archive.context, incident->cause, document, !incident->archived);
    incident->unsaved = false;
    incident->archived = true;
}

static void drop(struct incidents *incidents, struct incident *incident)
{
    save(incidents, incident);
    HASH_DEL(incidents->first, incident);
    free(incident->cause);
    free(incident->verdict);
    free(incident->source);
    json_decref(incident->hosts);
    json_decref(incident->stacks);
    free(incident);
}

static void make_room(struct incidents *incidents)
{
    struct incident *oldest = NULL;

    MAP_FOREACH(incident, incidents->first) {
        if (!incident->lasting && (!oldest || incident->last_ms < oldest->last_ms))
            oldest = incident;
    }
    if (oldest)
        drop(incidents, oldest);
}

struct incident *incidents_find(const struct incidents *incidents, const char *cause)
{
    struct incident *incident;

    HASH_FIND_STR(incidents->first, cause, incident);
    return incident;
}

static void file_under(struct incidents *incidents, struct incident *incident, const char *cause)
{
    text_replace(&incident->cause, cause);
    HASH_ADD_KEYPTR(hh, incidents->first, incident->cause, strlen(cause), incident);
}

void incidents_rename(struct incidents *incidents, struct incident *incident, const char *cause)
{
    HASH_DEL(incidents->first, incident);
    file_under(incidents, incident, cause);
}

struct incident *incidents_open(struct incidents *incidents, enum incident_kind kind, const char *cause,
                                int64_t began_ms)
{
    struct incident *incident = incidents_find(incidents, cause);

    if (incident)
        return incident;
    if (HASH_COUNT(incidents->first) >= MOST_INCIDENTS)
        make_room(incidents);

    json_auto_t *earlier = incidents->archive.recall(incidents->archive.context, cause);

    incident = NEW(struct incident);
    *incident = (struct incident){.kind = kind,
                                  .hosts = json_array(),
                                  .began_ms = began_ms,
                                  .last_ms = began_ms,
                                  .wall_offset_ms = clock_wall_ms() - clock_now_ms()};
    trace_make_id(incident->id, clock_wall_ms());
    if (earlier)
        take_up(incident, earlier);
    file_under(incidents, incident, cause);
    return incident;
}

void incidents_save(struct incidents *incidents, bool only_new)
{
    MAP_FOREACH(incident, incidents->first) {
        if (!only_new || !incident->archived)
            save(incidents, incident);
    }
}

void incidents_note_restart(struct incidents *incidents)
{
    MAP_FOREACH(incident, incidents->first) {
        incident->hosts_are_past = true;
    }
}

void incidents_close(struct incidents *incidents)
{
    while (incidents->first) {
        if (incidents->first->lasting)
            incident_end(incidents->first, incidents->first->last_ms);
        drop(incidents, incidents->first);
    }
}

/* 0 until there are two repeats. */
static double mean_interval_ms(const struct incident *incident)
{
    const struct streak *streak = &incident->streak;

    return streak->count > 1 ? (double)(incident->last_ms - streak->first_ms) / (double)(streak->count - 1)
                             : 0;
}

bool incident_repeat(struct incident *incident, const struct repeat *repeat)
{
    const double interval_ms = mean_interval_ms(incident),
                 gap_ms = (double)(repeat->ended_ms - incident->last_ms);
    struct streak *streak = &incident->streak;

    if (incident->counting_host && incident->counting_host != repeat->host &&
        gap_ms < ALL_HOSTS_TOLD_MS + repeat->lost_ms / 2)
        return false;
    /* Of several repeats that are told together, only the last has a known time. */
    if (streak->count == 0 || (interval_ms > 0 && gap_ms > fmax(MINUTE_MS, 5 * interval_ms))) {
        *streak = (struct streak){repeat->ended_ms, repeat->step, repeat->step, 1};
    } else {
        const double gap = (double)(repeat->step - streak->last_step) / (double)MAX(repeat->count, 1);

        if (gap == streak->last_gap)
            streak->steady_gap = gap;
        streak->last_gap = gap;
        streak->count += repeat->count;
        streak->lost_ms += repeat->lost_ms;
        streak->last_step = repeat->step;
    }
    incident->counting_host = repeat->host;
    incident->count += repeat->count;
    incident->lost_ms += repeat->lost_ms;
    incident->last_ms = MAX(incident->last_ms, repeat->ended_ms);
    incident->unsaved = true;
    return true;
}

static double streak_share(const struct incident *incident)
{
    const int64_t span_ms = incident->last_ms - incident->streak.first_ms;

    return span_ms > 0 ? fmin(incident->streak.lost_ms / (double)span_ms, 1) : 0;
}

double incident_recent_share(const struct incident *incident)
{
    const double quiet_ms = (double)(clock_now_ms() - incident->last_ms);

    return quiet_ms <= ALL_HOSTS_TOLD_MS + 2 * mean_interval_ms(incident) ? streak_share(incident) : 0;
}

/* A repeat that went unseen, as one during a trace does, stretches the mean of a steady rhythm. */
static double steps_between_repeats(const struct streak *streak)
{
    const double mean = (double)(streak->last_step - streak->first_step) / (double)MAX(streak->count - 1, 1);

    return streak->steady_gap <= mean && mean < 1.5 * streak->steady_gap ? streak->steady_gap : mean;
}

struct words incident_describe_repeats(const struct incident *incident)
{
    const struct streak *streak = &incident->streak;
    const double steps = steps_between_repeats(streak);
    char rhythm[64] = "", share[64] = "";
    struct words words;

    if (streak->count > 2 && steps >= 1.5)
        TEXT_PRINT(rhythm, ", about every %.0f steps,", steps);
    if (streak_share(incident) >= 0.01)
        TEXT_PRINT(share, " (%.0f%% of the time)", 100 * streak_share(incident));
    TEXT_PRINT(words.text, "%" PRId64 " times%s and has cost %s%s", incident->count, rhythm,
               DURATION(incident->lost_ms), share);
    return words;
}

struct words incident_describe_hosts(const struct incident *incident, size_t job_size)
{
    const size_t count = json_array_size(incident->hosts);
    const char *names[3];
    struct words words = {""};

    for (size_t i = 0; i < COUNT(names); i++)
        names[i] = json_string_value(json_array_get(incident->hosts, i));
    if (job_size < 2 || count == 0)
        return words;
    if (count >= job_size)
        TEXT_PRINT(words.text, " on every host");
    else if (count == INCIDENT_HOSTS)
        TEXT_PRINT(words.text, " on %d or more hosts", INCIDENT_HOSTS);
    else
        TEXT_PRINT(words.text, " on %s", words_hosts(names, count).text);
    return words;
}

bool incident_add_host(struct incident *incident, const char *host)
{
    size_t index;
    json_t *name;

    if (incident->hosts_are_past)
        json_array_clear(incident->hosts);
    incident->hosts_are_past = false;
    if (json_array_size(incident->hosts) >= INCIDENT_HOSTS)
        return false;
    json_array_foreach(incident->hosts, index, name) {
        if (text_equal(json_string_value(name), host))
            return false;
    }
    json_array_append_new(incident->hosts, json_text(host));
    incident->unsaved = true;
    return true;
}

void incident_explain(struct incident *incident, const char *source, const char *format, ...)
{
    char verdict[2048];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(verdict, sizeof verdict, format, arguments);
    va_end(arguments);
    text_replace(&incident->verdict, verdict);
    if (source != incident->source)
        text_replace(&incident->source, *source ? source : NULL);
    incident->unsaved = true;
}

void incident_set_stacks(struct incident *incident, json_t *stacks)
{
    if (!stacks)
        return;
    json_decref(incident->stacks);
    incident->stacks = stacks;
    incident->unsaved = true;
}

void incident_end(struct incident *incident, int64_t ended_ms)
{
    incident->last_ms = MAX(ended_ms, incident->began_ms);
    incident->lasting = false;
    incident->unsaved = true;
}
