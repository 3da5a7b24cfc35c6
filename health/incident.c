#include "health/incident.h"

#include <inttypes.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/invariant.h"
#include "core/base/text.h"

enum {
    MOST_INCIDENTS = 64,
    MOST_REPEATS = 100,     /* that a document lists */
    SAVE_MS = 10000,        /* between two saves of an incident that only goes on */
    STALL_OVERLAP_MS = 500, /* two stalls can have only one step between them */
};

static const char *const events[INCIDENT_STATE_COUNT][INCIDENT_STATE_COUNT] = {
    [INCIDENT_NEW] = {[INCIDENT_LASTS] = "opened", [INCIDENT_OVER] = "opened"},
    [INCIDENT_LASTS] = {[INCIDENT_OVER] = "ended"},
    [INCIDENT_OVER] = {[INCIDENT_LASTS] = "opened"},
};

static void move(struct incident *incident, enum incident_state state)
{
    if (state == incident->state)
        return;
    INVARIANT(events[incident->state][state]);
    incident->state = state;
    incident->is_unsaved = true;
    incident->saved_ms = 0;
}

/* A crash's verdict is in the past tense as it is, and quotes the job. */
static char *tell(const struct incident *incident)
{
    static const char *const tenses[][2] = {
        {" goes to ", " went to "},
        {" has made ", " made "},
        {" is in ", " was in "},
        {" are in ", " were in "},
        {" is waiting", " was waiting"},
        {" are waiting", " were waiting"},
        {" keep slowing", " kept slowing"},
        {" holds in ", " held in "},
        {" does not answer", " did not answer"},
        {" do not answer", " did not answer"},
        {" differs:", " differed:"},
        {" pile up.", " piled up."},
        {" is full in ", " would have been full in "},
        {" has happened ", " happened "},
        {" has cost ", " cost "},
        {" does not return", " did not return"},
        {" If this lasts,", " If it comes again,"},
    };
    AUTO_FREE char *text = text_format("%s %s", incident->headline, incident->explanation);
    struct buffer past = {0};

    if (incident->state == INCIDENT_LASTS || incident->kind == INCIDENT_CRASH)
        return text_trim(TAKE(text));
    for (const char *at = text; *at;) {
        size_t i = 0;

        while (i < COUNT(tenses) && !text_starts(at, tenses[i][0]))
            i++;
        buffer_add(&past, i < COUNT(tenses) ? tenses[i][1] : at,
                   i < COUNT(tenses) ? strlen(tenses[i][1]) : 1);
        at += i < COUNT(tenses) ? strlen(tenses[i][0]) : 1;
    }
    return text_trim(past.data);
}

static json_t *to_json(const struct incidents *incidents, const struct incident *incident)
{
    const bool costs_time = incident->kind != INCIDENT_MEMORY_GROWTH && incident->kind != INCIDENT_CRASH;
    AUTO_FREE char *verdict = tell(incident);

    return json_pack("{ss ss ss ss so so so sI so? ss ss? sO? ss? so}", "id", incident->id, "kind",
                     incident_kind_names[incident->kind], "target", incidents->target, "run", incidents->run,
                     "hosts", json_copy(incident->hosts), "began_at", time_to_json(incident->began_ms),
                     "ended_at", time_to_json(incident->state == INCIDENT_LASTS ? 0 : incident->last_ms),
                     "count", (json_int_t)MAX(incident->count, 1), "lost_ms",
                     costs_time ? json_integer(llround(incident->lost_ms)) : NULL, "verdict", verdict,
                     "source", incident->source, "stacks", incident->stacks, "trace",
                     *incident->trace ? incident->trace : NULL, "repeats", json_copy(incident->repeats));
}

static void save(struct incidents *incidents, struct incident *incident, int64_t now_ms)
{
    if (!incident->is_unsaved)
        return;

    json_auto_t *document = to_json(incidents, incident);
    const char *event = events[incident->saved_state][incident->state];

    incidents->archive.save(incidents->archive.context, incident->cause, document, event,
                            !incident->is_archived);
    if (event) {
        incident->told_from = incident->saved_state;
        incident->told_ms = now_ms;
    }
    incident->is_archived = true;
    incident->is_unsaved = false;
    incident->saved_state = incident->state;
    incident->saved_ms = now_ms;
}

static void drop(struct incidents *incidents, struct incident *incident)
{
    HASH_DEL(incidents->first, incident);
    free(incident->cause);
    free(incident->headline);
    free(incident->explanation);
    free(incident->source);
    json_decref(incident->hosts);
    json_decref(incident->repeats);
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
    if (!oldest)
        return;
    save(incidents, oldest, 0);
    drop(incidents, oldest);
}

static struct incident *add(struct incidents *incidents, const char *cause, enum incident_kind kind)
{
    struct incident *incident = NEW(struct incident);

    if (HASH_COUNT(incidents->first) >= MOST_INCIDENTS)
        make_room(incidents);
    *incident = (struct incident){
        .kind = kind, .cause = text_copy(cause), .hosts = json_array(), .repeats = json_array()};
    HASH_ADD_KEYPTR(hh, incidents->first, incident->cause, strlen(cause), incident);
    return incident;
}

struct incident *incidents_take_up(struct incidents *incidents, const char *cause, const json_t *document)
{
    struct incident *incident =
        add(incidents, cause,
            text_index(json_get_text(document, "kind"), incident_kind_names, INCIDENT_KIND_COUNT));
    const json_t *repeats = json_object_get(document, "repeats");
    const char *verdict = json_get_text(document, "verdict"), *stop = strstr(verdict, ". ");

    TEXT_PRINT(incident->id, "%s", json_get_text(document, "id"));
    TEXT_PRINT(incident->trace, "%s", json_get_text(document, "trace"));
    incident->state = incident->saved_state =
        json_is_null(json_object_get(document, "ended_at")) ? INCIDENT_LASTS : INCIDENT_OVER;
    incident->is_archived = true;
    incident->is_state = strstr(cause, "\tfrom ") != NULL;
    incident->began_ms = time_from_json(json_object_get(document, "began_at"));
    incident->last_ms =
        time_from_json(json_object_get(json_array_get(repeats, json_array_size(repeats) - 1), "ended_at"));
    incident->count = json_get_integer(document, "count");
    incident->lost_ms = json_get_number(document, "lost_ms");
    incident->headline = text_copy_n(verdict, stop ? (size_t)(stop + 1 - verdict) : strlen(verdict));
    incident->explanation = text_copy(stop ? stop + 2 : "");
    incident->source = text_copy(json_string_value(json_object_get(document, "source")));
    incident->stacks = json_get_ref(document, "stacks");
    json_array_extend(incident->hosts, json_object_get(document, "hosts"));
    json_array_extend(incident->repeats, (json_t *)repeats);
    return incident;
}

/* A state is known by when it was, since what it is put down to can change as it goes on. */
static struct incident *find_state(const struct incidents *incidents, const struct trouble *trouble)
{
    const struct repeat *repeat = trouble->repeats;
    const int64_t least_ms = trouble->kind == INCIDENT_STALL ? STALL_OVERLAP_MS : 0;
    struct incident *found = NULL;

    MAP_FOREACH(incident, incidents->first) {
        if (incident->is_state && incident->kind == trouble->kind &&
            repeat->began_ms + least_ms < incident->last_ms &&
            repeat->ended_ms > incident->began_ms + least_ms &&
            (!found || incident->last_ms > found->last_ms))
            found = incident;
    }
    return found;
}

static struct incident *find_or_open(struct incidents *incidents, const struct trouble *trouble)
{
    const bool is_episode = trouble->is_state && trouble->kind != INCIDENT_MEMORY_GROWTH;
    AUTO_FREE char *cause =
        text_format("%s\t%s\t%s", incidents->attempt, incident_kind_names[trouble->kind],
                    is_episode ? words_of("from %" PRId64, trouble->repeats->began_ms).text : trouble->cause);
    struct incident *incident;

    HASH_FIND_STR(incidents->first, cause, incident);
    incident = incident || !is_episode ? incident : find_state(incidents, trouble);
    if (incident || trouble->only_amends || !trouble->explanation)
        return incident;

    json_auto_t *stored = incidents->archive.recall(incidents->archive.context, cause);

    if (stored)
        return incidents_take_up(incidents, cause, stored);
    incident = add(incidents, cause, trouble->kind);
    incident->is_state = is_episode;
    incident->began_ms = trouble->repeats->began_ms;
    trace_make_id(incident->id, trouble->repeats[trouble->repeat_count - 1].ended_ms);
    return incident;
}

/* A state is one repeat, which grows. Returns whether this is a new one. */
static bool add_repeat(struct incident *incident, const struct repeat *repeat, bool is_state)
{
    const size_t count = json_array_size(incident->repeats);

    if (!is_state && repeat->ended_ms <= incident->last_ms)
        return false;
    if (count == (is_state ? 1 : MOST_REPEATS))
        json_array_remove(incident->repeats, 0);
    incident->is_unsaved |= repeat->ended_ms != incident->last_ms;
    incident->began_ms = MIN(incident->began_ms, repeat->began_ms);
    incident->last_ms = repeat->ended_ms;
    incident->count = (is_state ? 0 : incident->count) + repeat->count;
    incident->lost_ms = (is_state ? 0 : incident->lost_ms) + repeat->lost_ms;
    json_array_append_new(incident->repeats,
                          json_pack("{so so}", "began_at",
                                    time_to_json(is_state ? incident->began_ms : repeat->began_ms),
                                    "ended_at", time_to_json(repeat->ended_ms)));
    return !is_state;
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
    incident->is_unsaved |= is_news || !is_same_text(incident->headline, trouble->headline);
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
    struct incident *incident = find_or_open(incidents, trouble);
    bool is_news = false;

    if (!incident || (incident->is_found && incident->state == INCIDENT_LASTS && !trouble->lasts))
        return incident;
    for (size_t i = 0; i < trouble->repeat_count && (!trouble->only_amends || trouble->is_state); i++)
        is_news |= add_repeat(incident, &trouble->repeats[i], trouble->is_state);
    is_news |= explain(incident, trouble);
    move(incident, trouble->lasts ? INCIDENT_LASTS : INCIDENT_OVER);
    incident->is_found = true;
    incident->saved_ms = is_news || !trouble->lasts ? 0 : incident->saved_ms;
    return incident;
}

/* A stall can fall back under its limit, as the hosts' facts come in at different times. Only progress ends
 * it. */
static bool still_stands(const struct incident *incident, const struct judgement *judgement)
{
    return incident->kind == INCIDENT_STALL && judgement->progressed_ms &&
           judgement->progressed_ms < incident->last_ms;
}

void incidents_follow(struct incidents *incidents, const struct judgement *judgement, int64_t now_ms)
{
    const size_t count = MIN(judgement->trouble_count, MOST_INCIDENTS / 2);

    MAP_FOREACH(incident, incidents->first) {
        incident->is_found = false;
    }
    for (size_t i = judgement->trouble_count - count; i < judgement->trouble_count; i++)
        incidents_take(incidents, &judgement->troubles[i]);
    MAP_FOREACH(incident, incidents->first) {
        if (!incident->is_found && !still_stands(incident, judgement))
            move(incident, INCIDENT_OVER);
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
    MAP_FOREACH(incident, incidents->first) {
        move(incident, INCIDENT_OVER);
        save(incidents, incident, 0);
    }
    incidents_clear(incidents);
}

void incidents_clear(struct incidents *incidents)
{
    while (incidents->first)
        drop(incidents, incidents->first);
}
