/* What must be known of an attempt to join it to the others of its run, without its recording. Whether its
 * last steps were in vain is known only later, so it is judged for each checkpoint that the next may go back
 * to. health/runs/join.c reads this. */
#include "health/judge/hearing.h"

static void find_again(struct hearing *hearing)
{
    findings_clear(&hearing->findings);
    hearing_find(hearing, hearing->period);
}

static json_t *losses_to_json(const struct findings *findings)
{
    json_t *rows = json_array();

    for (const struct finding *it = findings->all; it && it < findings->all + findings->count; it++)
        json_array_append_new(rows,
                              json_pack("{ss ss ss? ss ss sI}", "code", it->code, "host", it->host, "source",
                                        it->source, "what", strstr(it->claim, LOSS_LEAD) + strlen(LOSS_LEAD),
                                        "advice", it->advice, "ms", (json_int_t)llround(it->lost_ms)));
    return rows;
}

/* What is left of each of those losses. */
static json_t *remains_to_json(const struct findings *findings, const json_t *losses)
{
    AUTO_FREE bool *is_taken = memory_new(findings->count + 1, sizeof *is_taken);
    json_t *list = json_array();

    FOREACH_ITEM(loss, losses) {
        size_t i = 0;

        while (i < findings->count &&
               (is_taken[i] || !text_equal(findings->all[i].code, json_get_text(loss, "code")) ||
                !text_equal(findings->all[i].source ? findings->all[i].source : "",
                            json_get_text(loss, "source"))))
            i++;
        is_taken[i] = true;
        json_array_append_new(list,
                              json_integer(i < findings->count ? llround(findings->all[i].lost_ms) : 0));
    }
    return list;
}

static json_t *cuts_to_json(struct hearing *hearing, const json_t *losses)
{
    struct life *life = &hearing->lives[hearing->life_count - 1];
    int64_t steps[MOST_SETBACKS];
    const size_t count = setbacks_cuts(hearing, steps);
    json_t *cuts = json_array();
    double ms[HEADING_COUNT];

    for (size_t i = 0; i < count; i++) {
        setbacks_go_back(hearing, life, steps[i]);
        find_again(hearing);
        json_array_append_new(cuts,
                              json_pack("{sI sI so so}", "step", (json_int_t)steps[i], "steps",
                                        (json_int_t)life->redone_steps, "time", headings_to_json(hearing, ms),
                                        "losses", remains_to_json(&hearing->findings, losses)));
    }
    return cuts;
}

/* An attempt that came back slower passes on the pace that it was measured against. */
static json_t *pace_to_json(const struct hearing *hearing, const json_t *run)
{
    const struct earlier *earlier = &hearing->recording->earlier;
    const bool is_own = !hearing->slowdown.is_since_restart && hearing->judgement.usual_ms > 0;
    json_t *work = is_own ? json_deep_copy(json_object_get(run, "host_work")) : json_array();

    for (size_t i = 0; i < earlier->work_count && !is_own; i++)
        json_array_append_new(work, json_pack("{ss ss sf}", "name", earlier->work[i].place.function, "source",
                                              earlier->work[i].place.source, "ms",
                                              (double)earlier->work[i].us / 1000));
    return json_pack("{sf so}", "ms", is_own ? hearing->judgement.usual_ms : (double)earlier->step_us / 1000,
                     "work", work);
}

json_t *attempt_to_json(struct hearing *hearing, const struct ending *ending, const json_t *run)
{
    const int64_t first_step = setbacks_first_step(hearing);
    json_t *attempt = json_pack(
        "{ss sb so? so so sf ss? ss ss?}", "job", hearing->recording->job, "has_restored",
        setbacks_has_restored(hearing), "first_step", first_step >= 0 ? json_integer(first_step) : NULL,
        "saves", setbacks_saves_to_json(hearing), "pace", pace_to_json(hearing, run), "loop_ms",
        period_ms(hearing->loop.period), "how", ending_is_failure(ending) ? ending->how : NULL, "advice",
        ending->advice, "unseen", sight_of(hearing, period_of_work(hearing)).why_not);

    hearing->is_part = true;
    find_again(hearing);

    json_t *losses = losses_to_json(&hearing->findings);

    json_object_set_new(attempt, "losses", losses);
    json_object_set_new(attempt, "cuts",
                        ending->state == RUN_RUNNING ? json_array() : cuts_to_json(hearing, losses));
    return attempt;
}
