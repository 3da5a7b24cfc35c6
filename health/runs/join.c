/* The time between two attempts is a restart, and what one did after the step that a later one began from is
 * done twice. */
#include <inttypes.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "core/model/finding.h"
#include "health/recording/file.h"
#include "health/runs/runs.h"

#define CUT_SHORT "The recording is cut short, so this account is partial."

struct joint {
    json_t *run, *lives, *losses, *programs, *work, *warnings;
    const json_t *last, *saves;
    int64_t ms[HEADING_COUNT], end_ms, steps, save_count, saving_ms;
    double step_ms, loop_ms, busy_ms, wall_ms;
    const char *unseen; /* why an attempt's samples do not tell how busy the devices were */
};

static const json_t *inside(const json_t *attempt, const char *key)
{
    return json_object_get(json_object_get(attempt, "attempt"), key);
}

static bool is_in_state(const json_t *document, const char *state)
{
    return text_equal(json_get_text(document, "state"), state);
}

bool run_is_continued(const json_t *last, const json_t *attempt)
{
    const char *job = json_string_value(inside(attempt, "job"));

    if (!json_equal(inside(last, "job"), inside(attempt, "job")))
        return false;
    return (job && *job) || (!is_in_state(last, "finished") && json_is_true(inside(attempt, "has_restored")));
}

/* The latest cut that keeps no more than that step, else the one that keeps least; NULL if none is known. */
static const json_t *find_cut(const json_t *attempts, size_t at)
{
    const json_t *cuts = inside(json_array_get(attempts, at), "cuts"), *found = NULL;
    int64_t step = INT64_MAX;

    for (size_t i = at + 1; i < json_array_size(attempts); i++)
        if (json_is_integer(inside(json_array_get(attempts, i), "first_step")))
            step = MIN(step, json_integer_value(inside(json_array_get(attempts, i), "first_step")));
    FOREACH_ITEM(cut, cuts) {
        found = json_get_integer(cut, "step") >= step ? cut : found;
    }
    return found;
}

/* Adds to a key of the row with the same two others, or adds the row. */
static json_t *add_up(json_t *rows, const json_t *row, const char *name, const char *key, double amount)
{
    json_t *found;
    size_t index;

    json_array_foreach(rows, index, found) {
        if (json_equal(json_object_get(found, name), json_object_get(row, name)) &&
            json_equal(json_object_get(found, "source"), json_object_get(row, "source")) &&
            (json_is_string(json_object_get(row, "source")) ||
             text_equal(json_get_text(found, "what"), json_get_text(row, "what")))) {
            json_object_set_new(found, key, json_real(json_get_number(found, key) + amount));
            return found;
        }
    }
    json_array_append_new(rows, found = json_deep_copy(row));
    json_object_set_new(found, key, json_real(amount));
    return NULL;
}

static void add_rows(struct joint *joint, const json_t *attempt, const json_t *cut)
{
    const json_t *row;
    size_t index;

    json_array_foreach(inside(attempt, "losses"), index, row) {
        add_up(joint->losses, row, "code", "ms",
               json_number_value(cut ? json_array_get(json_object_get(cut, "losses"), index)
                                     : json_object_get(row, "ms")));
    }
    json_array_foreach(json_object_get(attempt, "programs"), index, row) {
        json_t *same = add_up(joint->programs, row, "name", "busy_ms", json_get_number(row, "busy_ms"));

        if (json_is_integer(json_object_get(same, "launches")))
            json_integer_set(json_object_get(same, "launches"),
                             json_get_integer(same, "launches") + json_get_integer(row, "launches"));
    }
    json_array_foreach(json_object_get(attempt, "host_work"), index, row) {
        add_up(joint->work, row, "name", "ms",
               json_get_number(row, "ms") * json_get_number(json_object_get(attempt, "step"), "count"));
    }
    json_array_foreach(json_object_get(attempt, "warnings"), index, row) {
        if (!json_find(joint->warnings, "code", json_get_text(row, "code")))
            json_array_append_new(joint->warnings, json_deep_copy(row));
    }
}

/* A hung host may outlast the start of the next attempt, and that time is not counted twice. */
static void add_time(struct joint *joint, const json_t *attempt, const json_t *cut)
{
    const int64_t began_ms = time_from_json(json_object_get(attempt, "began_at"));
    const json_t *time = json_object_get(cut ? cut : attempt, "time");
    int64_t overlap_ms = joint->end_ms ? MAX(joint->end_ms - began_ms, 0) : 0;

    joint->ms[HEADING_RESTART] += joint->end_ms ? MAX(began_ms - joint->end_ms, 0) : 0;
    for (size_t i = HEADING_COUNT; i-- > 0;) {
        const int64_t ms = json_get_integer(time, heading_keys[i]), taken_ms = MIN(ms, overlap_ms);

        joint->ms[i] += ms - taken_ms;
        overlap_ms -= taken_ms;
    }
    joint->end_ms = MAX(joint->end_ms, began_ms + json_get_integer(attempt, "wall_ms"));
}

static void add_tracing(const struct joint *joint, const json_t *tracing)
{
    const json_t *sum = json_object_get(joint->run, "tracing");

    if (json_is_object(tracing))
        json_object_set_new(
            joint->run, "tracing",
            json_pack("{sI sI}", "ms", json_get_integer(sum, "ms") + json_get_integer(tracing, "ms"),
                      "lost_ms", json_get_integer(sum, "lost_ms") + json_get_integer(tracing, "lost_ms")));
}

static void add_attempt(struct joint *joint, const json_t *attempt, const json_t *cut)
{
    const json_t *step = json_object_get(attempt, "step"), *saves = inside(attempt, "saves");
    const double loop_ms = json_number_value(inside(attempt, "loop_ms"));
    json_auto_t *lives = json_deep_copy(json_object_get(attempt, "attempts"));

    add_time(joint, attempt, cut);
    add_rows(joint, attempt, cut);
    add_tracing(joint, json_object_get(attempt, "tracing"));
    /* What a script runs after the job, such as a plot, is no attempt at it. */
    if (joint->last && is_in_state(attempt, "finished") && json_is_null(json_object_get(attempt, "platform")))
        return;
    if (cut)
        json_object_set(json_array_get(lives, json_array_size(lives) - 1), "redone_steps",
                        json_object_get(cut, "steps"));
    json_array_extend(joint->lives, lives);
    joint->last = attempt;
    joint->steps += json_get_integer(step, "count");
    joint->step_ms += json_get_number(step, "count") * json_get_number(step, "ms");
    joint->loop_ms += loop_ms;
    joint->busy_ms += loop_ms * json_get_number(attempt, "devices_busy_percent") / 100;
    joint->save_count += json_get_integer(saves, "count");
    joint->saving_ms += json_get_integer(json_object_get(attempt, "time"), "checkpoint_ms");
    joint->saves =
        json_get_integer(saves, "every") > json_get_integer(joint->saves, "every") ? saves : joint->saves;
    if (json_is_string(inside(attempt, "unseen")))
        joint->unseen = json_string_value(inside(attempt, "unseen"));
    if (json_is_object(step))
        json_object_set_new(joint->run, "step", json_deep_copy(step));
}

/* Findings */

static int64_t count_redone_steps(const struct joint *joint, int64_t save_every)
{
    int64_t steps = 0;

    FOREACH_ITEM(life, joint->lives) {
        steps += json_get_integer(life, "redone_steps") % save_every;
    }
    return steps;
}

/* The same failures at the same steps, with more saves that each hold the loop up as long as these did. */
static struct words advise_on_saving(const struct joint *joint)
{
    static const int64_t parts[] = {2, 4, 5, 10};
    const int64_t every = json_get_integer(joint->saves, "every"),
                  steps = count_redone_steps(joint, INT64_MAX);
    const double save_ms = (double)joint->saving_ms / (double)MAX(joint->save_count, 1);
    double most_ms = (double)joint->ms[HEADING_REDONE] / 10;
    int64_t best = 0;

    if (every == 0)
        return words_of("Save checkpoints, so that a restart can go on from one.");
    for (size_t i = 0; i < COUNT(parts) && every / parts[i] > 0; i++) {
        const int64_t often = every / parts[i];
        const int64_t more_saves = joint->steps / often - joint->steps / every;
        const double saved_ms = (double)joint->ms[HEADING_REDONE] *
                                    (double)(steps - count_redone_steps(joint, often)) /
                                    (double)MAX(steps, 1) -
                                save_ms * (double)more_saves;

        best = saved_ms > most_ms ? often : best;
        most_ms = fmax(most_ms, saved_ms);
    }
    if (!best)
        return words_of("Saving more often would have cost about as much, so make saves faster first.");
    return words_of("Saving every %" PRId64 " steps instead of %" PRId64 " would have saved %s.", best, every,
                    DURATION(most_ms));
}

static void add_loss(const struct joint *joint, struct findings *findings, struct finding finding,
                     const char *what)
{
    finding.percent = percent_of(finding.lost_ms, joint->wall_ms);
    if (finding.percent >= LEAST_PERCENT)
        findings_add(findings, finding, "%.0f%%" LOSS_LEAD "%s", finding.percent, what);
}

static struct findings find_losses(const struct joint *joint)
{
    const int64_t restarts = (int64_t)json_array_size(joint->lives) - 1;
    const struct words advice = advise_on_saving(joint);
    struct findings findings = {0};

    FOREACH_ITEM(loss, joint->losses) {
        add_loss(joint, &findings,
                 (struct finding){json_get_text(loss, "code"), .host = json_get_text(loss, "host"),
                                  .source = json_string_value(json_object_get(loss, "source")),
                                  .advice = json_get_text(loss, "advice"),
                                  .lost_ms = json_get_number(loss, "ms")},
                 json_get_text(loss, "what"));
    }
    add_loss(joint, &findings,
             (struct finding){"redone", .source = json_string_value(json_object_get(joint->saves, "source")),
                              .advice = advice.text, .lost_ms = (double)joint->ms[HEADING_REDONE]},
             words_of("%" PRId64 " steps that were lost, as the job went back to a checkpoint.",
                      count_redone_steps(joint, INT64_MAX))
                 .text);
    add_loss(joint, &findings,
             (struct finding){"restart", .advice = "", .lost_ms = (double)joint->ms[HEADING_RESTART]},
             words_of("waiting for %" PRId64 " restart%s, %s each.", restarts, PLURAL(restarts),
                      DURATION((double)joint->ms[HEADING_RESTART] / (double)MAX(restarts, 1)))
                 .text);
    findings_rank(&findings);
    return findings;
}

static char *make_verdict(const struct joint *joint, const struct findings *findings)
{
    const char *how = json_string_value(inside(joint->last, "how"));
    const size_t lives = json_array_size(joint->lives);
    const struct words span =
        words_of("%s%s", DURATION(joint->wall_ms), lives > 1 ? words_of(" in %zu attempts", lives).text : "");
    struct buffer verdict = {0};

    if (how) {
        const char *advice = json_string_value(inside(joint->last, "advice"));

        return text_format("%s %s%s%s %s had taken %s.", lives > 1 ? "This run's last attempt" : "This run",
                           how, *advice ? " " : "", advice, lives > 1 ? "The run" : "It", span.text);
    }
    buffer_print(&verdict, "This run %s %s, and ",
                 is_in_state(joint->last, "running")    ? "has taken"
                 : is_in_state(joint->last, "finished") ? "took"
                                                        : "was interrupted after",
                 span.text);
    if (joint->unseen)
        buffer_print(&verdict, "whether the devices had work throughout is not known, since %s.",
                     joint->unseen);
    else
        buffer_print(&verdict, "the devices computed%s for %.0f%% of that.",
                     joint->steps && !json_find(joint->warnings, "code", "programs_mixed")
                         ? " steps that were kept"
                         : "",
                     percent_of((double)joint->ms[HEADING_COMPUTE], joint->wall_ms));
    losses_tell(findings, &verdict);
    return verdict.data;
}

/* Figures */

static json_t *programs_to_json(const struct joint *joint)
{
    json_t *list = json_array();

    FOREACH_ITEM(row, joint->programs) {
        const double ms = json_get_number(row, "busy_ms");

        json_object_update_new(row, json_pack("{sI so}", "busy_ms", (json_int_t)llround(ms), "percent",
                                              json_percent(percent_of(ms, joint->wall_ms))));
        run_rank_row(list, row, "busy_ms");
    }
    return list;
}

static void set_steps(const struct joint *joint)
{
    const double steps = (double)MAX(joint->steps, 1), ms = joint->step_ms / steps;
    const bool is_seen = !joint->unseen && joint->loop_ms > 0;

    FOREACH_ITEM(row, joint->work) {
        json_object_set_new(row, "ms", json_ms(json_get_number(row, "ms") / steps));
    }
    if (joint->steps)
        json_object_update_new(json_object_get(joint->run, "step"),
                               json_pack("{sI so so?}", "count", (json_int_t)joint->steps, "ms", json_ms(ms),
                                         "busy_ms",
                                         is_seen ? json_ms(ms * joint->busy_ms / joint->loop_ms) : NULL));
    if (is_seen || joint->unseen)
        json_object_set_new(joint->run, "devices_busy_percent",
                            is_seen ? json_percent(percent_of(joint->busy_ms, joint->loop_ms)) : json_null());
}

static void conclude(struct joint *joint)
{
    json_t *time = json_object();

    for (size_t i = 0; i < HEADING_COUNT; i++) {
        json_object_set_new(time, heading_keys[i], json_integer(joint->ms[i]));
        joint->wall_ms += (double)joint->ms[i];
    }

    AUTO(findings_clear) struct findings findings = find_losses(joint);
    AUTO_FREE char *verdict = make_verdict(joint, &findings);
    static const char *const latest[] = {"state", "devices_busy_percent", "hotspot", "host_count",
                                         "platform"};

    for (size_t i = 0; i < COUNT(latest); i++)
        json_object_set_new(joint->run, latest[i], json_deep_copy(json_object_get(joint->last, latest[i])));
    set_steps(joint);
    json_object_update_new(
        joint->run,
        json_pack("{so sI ss so so so so so so so}", "ended_at",
                  time_to_json(is_in_state(joint->last, "running") ? 0 : joint->end_ms), "wall_ms",
                  (json_int_t)joint->wall_ms, "verdict", verdict, "time", time, "goodput_percent",
                  json_percent(percent_of((double)joint->ms[HEADING_COMPUTE], joint->wall_ms)), "findings",
                  findings_to_json(&findings), "programs", programs_to_json(joint), "host_work", joint->work,
                  "attempts", joint->lives, "warnings", joint->warnings));
    json_decref(joint->losses);
    json_decref(joint->programs);
}

json_t *run_join(const json_t *attempts)
{
    json_t *run = json_deep_copy(json_array_get(attempts, 0));

    json_object_del(run, "attempt");
    if (json_array_size(attempts) == 1 && json_array_size(json_object_get(run, "attempts")) == 1)
        return run;

    struct joint joint = {run, json_array(), json_array(), json_array(), json_array(), json_array()};

    json_object_set_new(run, "tracing", json_null());
    for (size_t i = 0; i < json_array_size(attempts); i++)
        add_attempt(&joint, json_array_get(attempts, i), find_cut(attempts, i));
    conclude(&joint);
    return run;
}

void run_mark_partial(json_t *run)
{
    json_object_set_new(run, "verdict", json_sprintf(CUT_SHORT " %s", json_get_text(run, "verdict")));
    warning_add(json_object_get(run, "warnings"), "partial", CUT_SHORT);
}

static void judge_into(void *attempts, const struct recording *recording)
{
    json_array_append_new(attempts, judge_attempt(recording, recording->ended_ms));
}

int run_read(const char *path, json_t **run, struct error *error)
{
    json_auto_t *attempts = json_array();
    const int is_cut = recording_read(path, path, judge_into, attempts, error);

    if (is_cut < 0)
        return -1;
    *run = run_join(attempts);
    if (is_cut)
        run_mark_partial(*run);
    return 0;
}
