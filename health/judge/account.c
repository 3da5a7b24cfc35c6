/* An attempt as the API shows a run: every ms from the start of its first process to its end, under one
 * heading. */
#include "health/judge/hearing.h"

enum {
    BATCHES = 8,
    MOST_WORK_ROWS = 20,
};

#define STUDENT 2.36 /* for 95%, with so many batches */

static const char *const state_names[] = {"running", "finished", "failed", "interrupted", "lost"};

/* How far the mean of another run may differ by chance, from the spread between the parts of this one. */
static json_t *noise_to_json(const struct loop_found *loop)
{
    const struct period timed = {loop->steps->marks[MIN(2, loop->steps->mark_count - 1)].at_ms,
                                 program_last(loop->steps).at_ms};
    const int64_t part_ms = (timed.to_ms - timed.from_ms) / BATCHES;
    double squares = 0;

    if (loop->count < 3 * BATCHES || loop->steps->mark_count < 2 * BATCHES)
        return json_null();
    for (int64_t i = 0; i < BATCHES; i++)
        squares += pow(loop_mean_ms(loop, (struct period){timed.from_ms + i * part_ms,
                                                          timed.from_ms + (i + 1) * part_ms}) -
                           loop->mean_ms,
                       2);
    return json_ms(STUDENT * sqrt(squares / (BATCHES - 1) / BATCHES));
}

static json_t *step_to_json(const struct hearing *hearing)
{
    const struct loop_found *loop = &hearing->loop;
    double ms[HEADING_COUNT];

    if (!loop->steps || !loop->is_counted)
        return json_null();

    const double busy_ms = moments_add_up(hearing, loop->period, ms);

    return json_pack("{sI so so ss ss? ss? so}", "count", (json_int_t)loop->count, "ms",
                     json_ms(loop->mean_ms), "noise_ms", noise_to_json(loop), "source", loop_source(loop),
                     "program", loop->main ? loop->main->name : NULL, "at",
                     loop->main ? node_source(loop->main->frame) : NULL, "busy_ms",
                     sight_of(hearing, loop->period).why_not
                         ? json_null()
                         : json_ms(loop->mean_ms * fmin(busy_ms / fmax(period_ms(loop->period), 1), 1)));
}

/* What each call of the loop loses in a step, for a comparison. */
static json_t *host_work_to_json(struct hearing *hearing)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < hearing->call_count && json_array_size(rows) < MOST_WORK_ROWS; i++) {
        const struct call *call = hearing->calls[i];

        if (call->phase != PHASE_LOOP || call->ms < 0.01 * period_ms(hearing->loop.period))
            continue;

        AUTO_PROFILE struct profile profile = profile_new(hearing);

        FOREACH_SAMPLE(at, hearing, hearing->loop.period) {
            if (hearing->moments[at].call == call && !hearing->moments[at].is_busy &&
                hearing->moments[at].heading != HEADING_STALL &&
                !sample_compiles_function(hearing, &hearing->host->samples[at]))
                profile_add(&profile, hearing->host->samples[at].leaf, hearing->host->samples[at].ms);
        }
        profile_sum(&profile);

        const struct node *line = profile_hot_line(&profile, call->frame, 0.5);

        if (line && profile.total_ms > 0)
            json_array_append_new(
                rows, json_pack("{ss ss so}", "name", node_function(line), "source", line->source, "ms",
                                json_ms(profile.total_ms / (double)MAX(hearing->loop.count, 1))));
    }
    return rows;
}

static json_t *lives_to_json(const struct hearing *hearing, const struct ending *ending)
{
    const struct loop_found *loop = &hearing->loop;
    json_t *list = json_array();

    for (const struct life *life = hearing->lives; life < hearing->lives + hearing->life_count; life++) {
        const bool is_last = life + 1 == hearing->lives + hearing->life_count;
        const int64_t steps = (is_last ? loop->count : loop_steps_at(loop, life->period.to_ms)) -
                              (life == hearing->lives ? 0 : loop_steps_at(loop, life->period.from_ms));

        json_array_append_new(
            list,
            json_pack(
                "{so so ss so? so? so? so? sI}", "began_at", time_to_json(life->period.from_ms), "ended_at",
                time_to_json(is_last && ending->state == RUN_RUNNING ? 0 : life->period.to_ms), "state",
                state_names[is_last ? ending->state : RUN_INTERRUPTED], "exit_code",
                is_last && ending->exit_code >= 0 ? json_integer(ending->exit_code) : NULL, "first_step_ms",
                life->stepped_ms ? json_integer(MAX(life->stepped_ms - life->period.from_ms, 0)) : NULL,
                "steps", loop->steps && loop->is_counted ? json_integer(steps) : NULL, "restored_step",
                life->restored_step >= 0 ? json_integer(life->restored_step) : NULL, "redone_steps",
                (json_int_t)life->redone_steps));
    }
    return list;
}

/* What the reader must know to trust the rest. */
static json_t *notes_to_json(const struct hearing *hearing, const struct ending *ending)
{
    json_t *notes = json_array();

    for (enum part_off part = OFF_RECORDER; part <= OFF_STEPS; part++)
        if (hearing->host->off[part])
            warning_add(notes, part == OFF_DEVICES ? "devices_unseen" : "part_off", "%s%s",
                        hearing->host->off[part],
                        part == OFF_DEVICES ? " So compute is the time in which the job waits for them, and "
                                              "what is listed as lost may be hidden behind their work."
                                            : "");
    notes_add_unseen(hearing, period_of_work(hearing), notes);
    if (ending->state == RUN_FINISHED && hearing->host->exit.at_ms &&
        hearing->host->exit.kind == EXIT_UNSEEN && ending->exit_code < 0)
        warning_add(notes, "status_unseen",
                    "The job raised SystemExit by itself, so its exit status is not known.");
    for (size_t i = 0; i < hearing->judgement.trouble_count; i++) {
        const struct trouble *trouble = &hearing->judgement.troubles[i];

        if (trouble->kind == INCIDENT_MEMORY_GROWTH)
            warning_add(notes, "memory_growth", "%s%s%s", trouble->headline, *trouble->explanation ? " " : "",
                        trouble->explanation);
    }
    return notes;
}

static json_t *hotspot_to_json(const struct traced *traced)
{
    if (traced->hotspot_percent <= 0)
        return json_null();
    return json_pack("{ss ss? so}", "name", traced->hotspot.function, "source",
                     *traced->hotspot.source ? traced->hotspot.source : NULL, "percent",
                     json_percent(traced->hotspot_percent));
}

void judge_samples(const struct recording *recording,
                   void (*take)(void *context, const struct sample *sample, bool is_idle), void *context)
{
    AUTO(hearing_close) struct hearing hearing;

    hearing_open(&hearing, recording, 0, false);
    FOREACH_SAMPLE(at, &hearing, ALWAYS) {
        take(context, &hearing.host->samples[at], !hearing.moments[at].is_busy);
    }
}

json_t *judge_attempt(const struct recording *recording, int64_t now_ms)
{
    AUTO(hearing_close) struct hearing hearing;
    const struct ending ending = hearing_open_attempt(&hearing, recording, now_ms);
    const int64_t end_ms = hearing.period.to_ms;
    double ms[HEADING_COUNT];

    hearing_find(&hearing, hearing.period);

    json_t *time = headings_to_json(&hearing, ms);
    AUTO_FREE char *verdict = verdict_on_run(&hearing, &ending);
    const double busy = sight_of(&hearing, period_of_work(&hearing)).busy_percent;
    json_t *run = json_pack("{ss ss so so sI ss ss so so so?}", "id", recording->id, "target",
                            recording->target, "began_at", time_to_json(recording->began_ms), "ended_at",
                            time_to_json(ending.state == RUN_RUNNING ? 0 : end_ms), "wall_ms",
                            (json_int_t)(end_ms - recording->began_ms), "state", state_names[ending.state],
                            "verdict", verdict, "time", time, "goodput_percent",
                            json_percent(percent_of(ms[HEADING_COMPUTE], period_ms(hearing.period))),
                            "devices_busy_percent", busy >= 0 ? json_percent(busy) : NULL);

    json_object_update_new(
        run,
        json_pack("{so so so so so so sI ss? so}", "step", step_to_json(&hearing), "findings",
                  findings_to_json(&hearing.findings), "programs", programs_to_json(&hearing, hearing.period),
                  "hotspot", hotspot_to_json(&recording->traced), "host_work", host_work_to_json(&hearing),
                  "attempts", lives_to_json(&hearing, &ending), "host_count", (json_int_t)hearing.host_count,
                  "platform", *hearing.host->platform ? hearing.host->platform : NULL, "warnings",
                  notes_to_json(&hearing, &ending)));
    json_object_set_new(run, "tracing", tracing_to_json(&hearing));
    json_object_set_new(run, "attempt", attempt_to_json(&hearing, &ending, run));
    return run;
}
