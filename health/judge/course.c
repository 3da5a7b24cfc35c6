/* An attempt in order of time, for those who draw it. Its headings are those that account.c adds up. */
#include "health/judge/hearing.h"

/* How many of its last steps were in vain is known only to its run. */
static void go_back(struct hearing *hearing, const json_t *attempts)
{
    struct life *life = &hearing->lives[hearing->life_count - 1];
    const json_t *told = json_find(attempts, "began_at", time_to_text(life->period.from_ms).text);
    int64_t steps[MOST_SETBACKS];
    const size_t count = setbacks_cuts(hearing, steps);

    for (size_t i = 0; i < count && life->redone_steps < json_get_integer(told, "redone_steps"); i++)
        setbacks_go_back(hearing, life, steps[i]);
}

static void add_passages(struct course *course, const struct hearing *hearing)
{
    const struct recorded_host *host = hearing->host;

    course->passages = memory_new(host->sample_count + 2, sizeof *course->passages);
    if (host->sample_count > 0 && host->has_start)
        course->passages[course->passage_count++] = (struct passage){
            hearing->recording->began_ms, host->samples[0].end_ms - host->samples[0].ms, HEADING_STARTUP};
    FOREACH_SAMPLE(at, hearing, ALWAYS) {
        const struct sample *sample = &host->samples[at];

        course->passages[course->passage_count++] =
            (struct passage){sample->end_ms - sample->ms, sample->end_ms, hearing->moments[at].heading,
                             !hearing->moments[at].is_busy, sample->leaf ? sample->leaf->key.parent : NULL};
    }
    if (heading_after_samples(hearing) != HEADING_UNKNOWN)
        course->passages[course->passage_count++] =
            (struct passage){host->until_ms, hearing->period.to_ms, heading_after_samples(hearing)};
}

static json_t *trouble_to_json(const struct trouble *trouble)
{
    const char *explanation = trouble->explanation ? trouble->explanation : "";
    AUTO_FREE char *verdict = text_format("%s%s%s", trouble->headline, *explanation ? " " : "", explanation);
    json_t *repeats = json_array();
    int64_t count = 0;

    for (size_t i = 0; i < trouble->repeat_count; i++) {
        count += trouble->repeats[i].count;
        json_array_append_new(repeats,
                              json_pack("{so so}", "began_at", time_to_json(trouble->repeats[i].began_ms),
                                        "ended_at", time_to_json(trouble->repeats[i].ended_ms)));
    }
    return json_pack("{sn ss so so so sI so}", "id", "kind", incident_kind_names[trouble->kind], "verdict",
                     json_text(verdict), "began_at", time_to_json(trouble->repeats[0].began_ms), "ended_at",
                     time_to_json(trouble->repeats[trouble->repeat_count - 1].ended_ms), "count",
                     (json_int_t)MAX(count, 1), "repeats", repeats);
}

/* An account needs no troubles but its stalls, so the other questions have yet to name theirs. */
static json_t *find_incidents(struct hearing *hearing)
{
    json_t *incidents = json_array();

    hearing->is_live = true;
    ask_of_pauses(hearing);
    ask_of_recompiles(hearing);
    ask_of_endings(hearing);
    for (size_t i = 0; i < hearing->judgement.trouble_count; i++) {
        const struct trouble *trouble = &hearing->judgement.troubles[i];
        size_t at = 0;

        if (trouble->only_amends || trouble->repeat_count == 0)
            continue;
        while (at < json_array_size(incidents) &&
               time_from_json(json_object_get(json_array_get(incidents, at), "began_at")) <=
                   trouble->repeats->began_ms)
            at++;
        json_array_insert_new(incidents, at, trouble_to_json(trouble));
    }
    return incidents;
}

struct course judge_course(const struct recording *recording, const json_t *attempts, int64_t now_ms)
{
    AUTO(hearing_close) struct hearing hearing;
    struct course course = {0};

    hearing_open_attempt(&hearing, recording, now_ms);
    go_back(&hearing, attempts);
    add_passages(&course, &hearing);
    course.steps = hearing.loop.is_counted ? hearing.loop.steps : NULL;
    course.skipped = hearing.loop.skipped;
    course.incidents = find_incidents(&hearing);
    return course;
}

void course_clear(struct course *course)
{
    free(course->passages);
    json_decref(course->incidents);
}
