#include "health/incident.h"

#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/text.h"

enum {
    MOST_INCIDENTS = 64,
    SAVE_MS = 10000, /* between two saves of an incident that only goes on */
    SAME_MS = 1000,  /* a restarted service dates the same event a little differently */
};

static json_t *to_json(const struct incident *incident, const char *target)
{
    const bool costs_time = incident->kind != INCIDENT_MEMORY_GROWTH && incident->kind != INCIDENT_CRASH;
    AUTO_FREE char *verdict =
        text_format("%s %s", incident->headline, incident->explanation ? incident->explanation : "");

    return json_pack("{ss ss ss so so so sI so? ss ss? sO? ss?}", "id", incident->id, "kind",
                     incident_kind_names[incident->kind], "target", target, "hosts",
                     json_copy(incident->hosts), "began_at", time_to_json(incident->began_ms), "ended_at",
                     time_to_json(incident->state == INCIDENT_LASTS ? 0 : incident->last_ms), "count",
                     (json_int_t)MAX(llround(incident->count), 1), "lost_ms",
                     costs_time ? json_integer(llround(incident->lost_ms)) : NULL, "verdict",
                     text_trim(verdict), "source", incident->source, "stacks", incident->stacks, "trace",
                     *incident->trace ? incident->trace : NULL);
}

static void take_up(struct incident *incident, const json_t *document)
{
    const char *rest = strstr(json_get_text(document, "verdict"), ". ");

    TEXT_PRINT(incident->id, "%s", json_get_text(document, "id"));
    TEXT_PRINT(incident->trace, "%s", json_get_text(document, "trace"));
    incident->began_ms = time_from_json(json_object_get(document, "began_at"));
    incident->last_ms =
        MAX(time_from_json(json_object_get(document, "ended_at")), incident->began_ms) + SAME_MS;
    incident->count = json_get_number(document, "count");
    incident->lost_ms = json_get_number(document, "lost_ms");
    incident->stacks = json_get_ref(document, "stacks");
    incident->explanation = text_copy(rest ? rest + 2 : NULL);
    incident->state = INCIDENT_OVER;
    incident->archived = true;
}

static void save(struct incidents *incidents, struct incident *incident, int64_t now_ms)
{
    if (!incident->unsaved || incident->state == INCIDENT_NEW)
        return;

    json_auto_t *document = to_json(incident, incidents->target);

    incidents->archive.save(incidents->archive.context, incident->cause, document, !incident->archived);
    incident->unsaved = false;
    incident->archived = true;
    incident->saved_ms = now_ms;
}

static void drop(struct incidents *incidents, struct incident *incident)
{
    save(incidents, incident, 0);
    HASH_DEL(incidents->first, incident);
    free(incident->cause);
    free(incident->headline);
    free(incident->explanation);
    free(incident->source);
    json_decref(incident->hosts);
    json_decref(incident->stacks);
    free(incident);
}

static void make_room(struct incidents *incidents)
{
    struct incident *oldest = NULL;

    MAP_FOREACH(incident, incidents->first) {
        if (incident->state != INCIDENT_LASTS && (!oldest || incident->last_ms < oldest->last_ms))
            oldest = incident;
    }
    if (oldest)
        drop(incidents, oldest);
}

static struct incident *find(const struct incidents *incidents, const char *cause)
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

static struct incident *open_incident(struct incidents *incidents, const struct trouble *trouble,
                                      const char *cause)
{
    json_auto_t *earlier = incidents->archive.recall(incidents->archive.context, cause);
    struct incident *incident = NEW(struct incident);

    if (HASH_COUNT(incidents->first) >= MOST_INCIDENTS)
        make_room(incidents);
    *incident = (struct incident){.kind = trouble->kind,
                                  .hosts = json_array(),
                                  .began_ms = trouble->repeats->began_ms,
                                  .is_state = trouble->is_state};
    trace_make_id(incident->id, trouble->repeats[trouble->repeat_count - 1].ended_ms);
    if (earlier)
        take_up(incident, earlier);
    file_under(incidents, incident, cause);
    return incident;
}

/* What a state is put down to can change as it goes on, and it is still the same incident. */
static struct incident *find_same_state(const struct incidents *incidents, const struct trouble *trouble)
{
    struct incident *found = NULL;

    MAP_FOREACH(incident, incidents->first) {
        if (trouble->is_state && trouble->kind != INCIDENT_MEMORY_GROWTH && incident->is_state &&
            incident->kind == trouble->kind &&
            trouble->repeats->began_ms + (trouble->kind == INCIDENT_STALL ? SAME_MS / 2 : 0) <
                incident->last_ms &&
            (!found || incident->last_ms > found->last_ms))
            found = incident;
    }
    return found;
}

/* Of a repeat that has gone on since it was last seen, only the new part is added. */
static bool add_repeat(struct incident *incident, const struct repeat *repeat)
{
    const bool goes_on = incident->state != INCIDENT_NEW && incident->is_state &&
                         repeat->began_ms + SAME_MS / 2 < incident->last_ms;
    const double part = goes_on ? (double)(repeat->ended_ms - incident->last_ms) /
                                      (double)MAX(repeat->ended_ms - repeat->began_ms, 1)
                                : 1;

    if (repeat->ended_ms <= incident->last_ms)
        return false;
    incident->count += goes_on && incident->kind != INCIDENT_SLOW_STEP ? 0 : part * (double)repeat->count;
    incident->lost_ms += part * repeat->lost_ms;
    incident->last_ms = repeat->ended_ms;
    return !goes_on;
}

static bool is_same_text(const char *a, const char *b)
{
    return a == b || text_equal(a, b);
}

/* Returns whether it says more than that the trouble has gone on. */
static bool explain(struct incident *incident, const struct trouble *trouble)
{
    const bool is_news = trouble->explanation && (!is_same_text(incident->source, trouble->source) ||
                                                  !json_equal(incident->hosts, trouble->hosts));

    /* The evidence for a slowdown that is over fades, as most hosts' samples are dropped. */
    if (trouble->is_state && !trouble->lasts && trouble->kind == INCIDENT_SLOW_STEP && incident->source)
        return false;
    incident->unsaved |= is_news || !is_same_text(incident->headline, trouble->headline);
    text_replace(&incident->headline, trouble->headline);
    if (!trouble->explanation)
        return false;
    text_replace(&incident->explanation, trouble->explanation);
    text_replace(&incident->source, trouble->source);
    json_array_clear(incident->hosts);
    json_array_extend(incident->hosts, trouble->hosts);
    if (trouble->stacks) {
        json_decref(incident->stacks);
        incident->stacks = json_incref(trouble->stacks);
    }
    return is_news;
}

struct incident *incidents_take(struct incidents *incidents, const struct trouble *trouble)
{
    AUTO_FREE char *cause = text_format("%s\t%s\t%s", incident_kind_names[trouble->kind],
                                        trouble->is_of_any_run ? "" : incidents->run, trouble->cause);
    struct incident *incident = find_same_state(incidents, trouble), *named = find(incidents, cause);
    const enum incident_state state = trouble->is_state && trouble->lasts ? INCIDENT_LASTS : INCIDENT_OVER;
    bool is_news = false;

    if (incident && !named && trouble->explanation) {
        HASH_DEL(incidents->first, incident);
        file_under(incidents, incident, cause);
    }
    incident = incident ? incident : named;
    if (!incident && (trouble->only_amends || !trouble->explanation))
        return NULL;
    incident = incident ? incident : open_incident(incidents, trouble, cause);
    /* A later repeat has been told of already. */
    if (trouble->repeats[trouble->repeat_count - 1].ended_ms < incident->last_ms - 3 * SAME_MS &&
        incident->headline && !trouble->lasts && !trouble->only_amends && incident->state != INCIDENT_LASTS)
        return incident;
    if (incident->state == INCIDENT_LASTS && !trouble->lasts &&
        trouble->repeats->ended_ms < incident->lasting_since_ms)
        return incident;
    for (size_t i = 0; i < trouble->repeat_count && !trouble->only_amends; i++)
        is_news |= add_repeat(incident, &trouble->repeats[i]);
    is_news |= explain(incident, trouble) || incident->state != state;
    incident->state = state;
    incident->lasting_since_ms = trouble->repeats->began_ms;
    incident->is_found = true;
    incident->unsaved |= is_news;
    incident->saved_ms = is_news || state == INCIDENT_OVER ? 0 : incident->saved_ms;
    return incident;
}

static void end(struct incident *incident)
{
    incident->state = INCIDENT_OVER;
    incident->unsaved = true;
    incident->saved_ms = 0;
}

void incidents_follow(struct incidents *incidents, const struct judgement *judgement, int64_t now_ms)
{
    MAP_FOREACH(incident, incidents->first) {
        incident->is_found = false;
    }
    for (size_t i = 0; i < MIN(judgement->trouble_count, MOST_INCIDENTS / 2); i++)
        incidents_take(incidents,
                       &judgement->troubles[judgement->trouble_count -
                                            MIN(judgement->trouble_count, MOST_INCIDENTS / 2) + i]);
    MAP_FOREACH(incident, incidents->first) {
        if (incident->state == INCIDENT_LASTS && !incident->is_found)
            end(incident);
        if (now_ms >= incident->saved_ms + SAVE_MS)
            save(incidents, incident, now_ms);
    }
}

void incidents_save(struct incidents *incidents, int64_t now_ms)
{
    MAP_FOREACH(incident, incidents->first) {
        save(incidents, incident, now_ms);
    }
}

void incidents_close(struct incidents *incidents)
{
    while (incidents->first) {
        if (incidents->first->state == INCIDENT_LASTS)
            end(incidents->first);
        drop(incidents, incidents->first);
    }
}
