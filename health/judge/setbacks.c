/* Work that is done twice, because a job goes back to a checkpoint: in its next attempt, or without leaving
 * its process, as an elastic job does. Steps here are the checkpoints' own numbers. */
#include "health/judge/hearing.h"

enum {
    MOST_CUTS = 3 /* of the latest saves; the last may not have been finished */
};

/* Orbax may tell of a save only on its first host. */
static const struct recorded_host *find_saver(const struct hearing *hearing)
{
    const struct recorded_host *saver = hearing->host;

    FOREACH_HOST_OF_JOB(host, hearing) {
        saver = host->checkpoint_count > saver->checkpoint_count ? host : saver;
    }
    return saver;
}

static const struct checkpoint *next_of(const struct recorded_host *host, const struct checkpoint *after,
                                        enum checkpoint_event event)
{
    for (size_t i = after ? (size_t)(after - host->checkpoints) + 1 : 0; i < host->checkpoint_count; i++)
        if (host->checkpoints[i].event == event && host->checkpoints[i].step >= 0)
            return &host->checkpoints[i];
    return NULL;
}

static int64_t steps_at(const struct hearing *hearing, int64_t at_ms)
{
    return loop_steps_at(&hearing->loop, at_ms);
}

static void mark(struct hearing *hearing, struct period period, enum heading heading)
{
    FOREACH_SAMPLE(at, hearing, period) {
        struct moment *moment = &hearing->moments[at];
        const bool is_own = heading == HEADING_RESTART &&
                            (moment->heading == HEADING_COMPILE || moment->heading == HEADING_CHECKPOINT);

        if (moment->heading < HEADING_STALL && !is_own)
            moment->heading = heading;
    }
}

/* The save itself is kept, so what is lost begins with the step after it. */
static int64_t next_step_after(const struct hearing *hearing, int64_t at_ms)
{
    const struct program *steps = hearing->loop.steps;
    const size_t next = program_mark_after(steps, at_ms);
    size_t at = host_sample_after(hearing->host, at_ms);

    while (at < hearing->host->sample_count && hearing->moments[at].heading == HEADING_CHECKPOINT)
        at_ms = hearing->host->samples[at++].end_ms;
    return next < steps->mark_count ? MIN(at_ms, steps->marks[next].at_ms) : INT64_MAX;
}

/* When the life was last at that step: at its save, or else at the life's start. */
static int64_t kept_until(const struct hearing *hearing, const struct life *life, int64_t step)
{
    const struct recorded_host *saver = find_saver(hearing);
    int64_t at_ms = life->stepped_ms;

    for (const struct checkpoint *save = NULL; (save = next_of(saver, save, CHECKPOINT_SAVE));)
        if (save->step <= step && save->at_ms > life->stepped_ms && save->at_ms <= life->period.to_ms)
            at_ms = next_step_after(hearing, save->at_ms);
    return at_ms;
}

void setbacks_go_back(struct hearing *hearing, struct life *life, int64_t step)
{
    const struct period lost = {kept_until(hearing, life, step), life->period.to_ms};

    life->redone_steps = MAX(loop_steps_in(&hearing->loop, lost), 0);
    if (life->redone_steps > 0)
        mark(hearing, lost, HEADING_REDONE);
}

/* A loop may also restore a checkpoint only to evaluate it. Its next save tells which it was, and until then
 * the caches that an elastic manager clears. */
static bool goes_back(const struct hearing *hearing, const struct life *life,
                      const struct checkpoint *restore)
{
    const struct recorded_host *saver = find_saver(hearing);
    const struct checkpoint *save = next_of(saver, restore, CHECKPOINT_SAVE);
    const int64_t made = steps_at(hearing, restore->at_ms);
    const int64_t behind =
        MAX(life->restored_step, 0) + made - steps_at(hearing, life->period.from_ms) - restore->step;

    if (made == steps_at(hearing, life->period.from_ms) || made == hearing->loop.count)
        return false;
    if (hearing->host->cleared_ms && steps_at(hearing, hearing->host->cleared_ms) == made)
        return true;
    return save && behind > 1 &&
           2 * llabs(save->step - restore->step - (steps_at(hearing, save->at_ms) - made)) < behind;
}

static void begin_next_life(struct hearing *hearing, const struct checkpoint *restore)
{
    const struct mark *marks = hearing->loop.steps->marks;
    const size_t next = program_mark_after(hearing->loop.steps, restore->at_ms);
    struct life *life = &hearing->lives[hearing->life_count - 1];
    const int64_t end_ms = MIN(marks[next - 1].at_ms + (int64_t)hearing->judgement.usual_ms, restore->at_ms);
    const struct life new = {{restore->at_ms, INT64_MAX}, marks[next].at_ms, restore->step};

    life->period.to_ms = end_ms;
    setbacks_go_back(hearing, life, restore->step);
    mark(hearing, (struct period){end_ms, new.stepped_ms}, HEADING_RESTART);
    APPEND(hearing->lives, hearing->life_count) = new;
}

void setbacks_find(struct hearing *hearing)
{
    const struct recorded_host *saver = find_saver(hearing);
    const struct loop_found *loop = &hearing->loop;

    APPEND(hearing->lives, hearing->life_count) =
        (struct life){{hearing->recording->began_ms, INT64_MAX}, loop->steps ? loop->period.from_ms : 0, -1};
    for (const struct checkpoint *restore = NULL; (restore = next_of(saver, restore, CHECKPOINT_RESTORED));) {
        struct life *life = &hearing->lives[hearing->life_count - 1];

        if (!loop->steps || steps_at(hearing, restore->at_ms) <= steps_at(hearing, life->period.from_ms))
            life->restored_step = restore->step;
        else if (goes_back(hearing, life, restore) && hearing->life_count < MOST_LIVES)
            begin_next_life(hearing, restore);
    }
}

bool setbacks_has_restored(struct hearing *hearing)
{
    const struct recorded_host *saver = find_saver(hearing);

    for (size_t i = 0; i < saver->checkpoint_count; i++)
        if (saver->checkpoints[i].event == CHECKPOINT_RESTORED &&
            !steps_at(hearing, saver->checkpoints[i].at_ms))
            return true;
    for (size_t at = 0; at < hearing->host->sample_count && hearing->moments[at].phase != PHASE_LOOP; at++)
        if (hearing->host->samples[at].leaf &&
            meaning_of(hearing, hearing->host->samples[at].leaf)->callee == CALLEE_RESTORE)
            return true;
    return false;
}

/* A job that restores nothing, and whose first save is of no more steps than it has made, began at 0. */
int64_t setbacks_first_step(const struct hearing *hearing)
{
    const struct checkpoint *save = next_of(find_saver(hearing), NULL, CHECKPOINT_SAVE);

    if (hearing->lives->restored_step >= 0)
        return hearing->lives->restored_step;
    return save && hearing->loop.steps && save->step <= steps_at(hearing, save->at_ms + SECOND_MS) ? 0 : -1;
}

size_t setbacks_cuts(const struct hearing *hearing, int64_t steps[MOST_SETBACKS])
{
    const struct recorded_host *saver = find_saver(hearing);
    const struct life *life = &hearing->lives[hearing->life_count - 1];
    size_t count = 0;

    for (size_t i = saver->checkpoint_count; i-- > 0 && count < MOST_CUTS && hearing->loop.steps;) {
        const struct checkpoint *save = &saver->checkpoints[i];

        if (save->event == CHECKPOINT_SAVE && save->at_ms > life->stepped_ms &&
            save->step > MAX(life->restored_step, 0) && (count == 0 || save->step < steps[count - 1]))
            steps[count++] = save->step;
    }
    if (hearing->loop.steps)
        steps[count++] = MAX(life->restored_step, 0);
    return count;
}

static const char *saving_source(const struct hearing *hearing)
{
    const struct call *longest = NULL;

    for (size_t i = 0; i < hearing->call_count; i++)
        if (hearing->calls[i]->is_saving && hearing->calls[i]->ms > (longest ? longest->ms : 0))
            longest = hearing->calls[i];
    return longest ? node_source(longest->frame) : NULL;
}

json_t *setbacks_saves_to_json(const struct hearing *hearing)
{
    const struct recorded_host *saver = find_saver(hearing);
    const struct checkpoint *last = NULL;
    int64_t count = 0, every = 0, last_step = hearing->lives->restored_step;

    for (const struct checkpoint *save = NULL; (save = next_of(saver, save, CHECKPOINT_SAVE)); last = save) {
        count += !last || save->step != last->step;
        every = last_step >= 0 ? MAX(every, save->step - last_step) : save->step;
        last_step = save->step;
    }
    return json_pack("{sI sI ss?}", "count", (json_int_t)count, "every", (json_int_t)every, "source",
                     saving_source(hearing));
}
