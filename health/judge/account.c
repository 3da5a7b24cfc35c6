/* A run as the API shows it: every ms from the start of its first process to its end, under one heading. */
#include "health/judge/hearing.h"

enum {
    BATCHES = 8,
    MOST_WORK_ROWS = 20,
};

#define STUDENT 2.36 /* for 95%, with so many batches */

static const char *const heading_keys[HEADING_COUNT] = {
    "compute_ms",    "host_ms",  "startup_ms", "compile_ms", "checkpoint_ms",
    "evaluation_ms", "stall_ms", "restart_ms", "redone_ms",  "unknown_ms"};
static const char *const state_names[] = {"running", "finished", "failed", "interrupted", "lost"};

/* Python's own start comes before the recorder's, and its shutdown after the recorder's end. */
static json_t *time_to_headings(const struct hearing *hearing, double ms[HEADING_COUNT])
{
    const struct recorded_host *host = hearing->host;
    json_t *time = json_object();
    double rest_ms = period_ms(hearing->period);

    moments_add_up(hearing, hearing->period, ms);
    if (host->sample_count > 0 && host->has_start)
        ms[HEADING_STARTUP] += period_ms(
            (struct period){hearing->period.from_ms, host->samples[0].end_ms - host->samples[0].ms});
    if (host->exit.at_ms)
        ms[HEADING_HOST] += period_ms((struct period){host->until_ms, hearing->period.to_ms});
    for (size_t i = 0; i < HEADING_COUNT; i++) {
        ms[i] = i == HEADING_UNKNOWN ? rest_ms : fmin(ms[i], rest_ms);
        rest_ms -= ms[i];
        json_object_set_new(time, heading_keys[i], json_integer(llround(ms[i])));
    }
    return time;
}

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
                     hearing->is_blind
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

        FOREACH_SAMPLE(at, hearing, hearing->loop.period)
        {
            if (hearing->moments[at].call == call && !hearing->moments[at].is_busy)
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

static json_t *attempt_to_json(const struct hearing *hearing, const struct ending *ending)
{
    const struct loop_found *loop = &hearing->loop;
    int64_t restored = -1;

    for (size_t i = 0; i < hearing->host->checkpoint_count; i++)
        if (hearing->host->checkpoints[i].event == CHECKPOINT_RESTORED && restored < 0)
            restored = hearing->host->checkpoints[i].step;
    return json_pack("{so so ss so? so? so? so?}", "began_at", time_to_json(hearing->period.from_ms),
                     "ended_at", time_to_json(ending->state == RUN_RUNNING ? 0 : hearing->period.to_ms),
                     "state", state_names[ending->state], "exit_code",
                     ending->exit_code >= 0 ? json_integer(ending->exit_code) : NULL, "first_step_ms",
                     loop->steps ? json_integer(MAX(loop->period.from_ms - hearing->period.from_ms, 0))
                                 : NULL,
                     "steps", loop->steps && loop->is_counted ? json_integer(loop->count) : NULL,
                     "restored_step", restored >= 0 ? json_integer(restored) : NULL);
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
    if (hearing->recording->traced.doubted_ms)
        warning_add(notes, "devices_unseen",
                    "A trace contradicted what the samples said of the devices, so how busy they are is the "
                    "trace's figure, and compute is the time in which the job waits for them.");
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

json_t *judge_run(const struct recording *recording, int64_t now_ms)
{
    AUTO(hearing_close) struct hearing hearing;
    double ms[HEADING_COUNT];

    hearing_open(&hearing, recording, now_ms, false);

    const struct ending ending = ending_of_run(&hearing);
    const int64_t end_ms = MAX(ending.state == RUN_RUNNING ? now_ms : ending.at_ms,
                               MAX(hearing.host->until_ms, recording->began_ms));

    hearing_find(&hearing, (struct period){recording->began_ms, end_ms});

    json_t *time = time_to_headings(&hearing, ms);
    AUTO_FREE char *verdict = verdict_on_run(&hearing, &ending, ms);
    const double busy =
        devices_busy_percent(&hearing, hearing.loop.steps ? hearing.loop.period : hearing.period);
    json_t *run = json_pack("{ss ss so so sI ss ss so so so?}", "id", recording->id, "target",
                            recording->target, "began_at", time_to_json(recording->began_ms), "ended_at",
                            time_to_json(ending.state == RUN_RUNNING ? 0 : end_ms), "wall_ms",
                            (json_int_t)(end_ms - recording->began_ms), "state", state_names[ending.state],
                            "verdict", verdict, "time", time, "goodput_percent",
                            json_percent(percent_of(ms[HEADING_COMPUTE], period_ms(hearing.period))),
                            "devices_busy_percent", busy >= 0 ? json_percent(busy) : NULL);

    json_object_update_new(
        run, json_pack(
                 "{so so so so so s[o] sI ss? so}", "step", step_to_json(&hearing), "findings",
                 findings_to_json(&hearing.findings), "programs", programs_to_json(&hearing, hearing.period),
                 "hotspot", hotspot_to_json(&recording->traced), "host_work", host_work_to_json(&hearing),
                 "attempts", attempt_to_json(&hearing, &ending), "host_count", (json_int_t)hearing.host_count,
                 "platform", *hearing.host->platform ? hearing.host->platform : NULL, "warnings",
                 notes_to_json(&hearing, &ending)));
    return run;
}
