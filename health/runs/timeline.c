#include "health/runs/timeline.h"

#include <sys/param.h>

#include "core/base/clock.h"
#include "health/recording/file.h"
#include "health/runs/flame.h"

enum {
    MOST_SLICES = 240,
    LEAST_SLICE_MS = 100, /* a usual sample */
    MOST_INCIDENTS = 100,
};

struct slice {
    int64_t ms[HEADING_COUNT];
    double steps, stepping_ms;
    struct checkpoint save, restore; /* the last of each, if it has a time */
};

struct timeline {
    const json_t *run;
    int64_t began_ms, ended_ms, slice_ms;
    int64_t filled_ms; /* a hung host may outlast the start of the next attempt, and time counts once */
    struct slice slices[MOST_SLICES];
    struct flame flame;
    json_t *incidents;
};

/* What of a period lies in one slice. */
struct part {
    size_t slice;
    int64_t ms;
};

/* Takes the first part off a period. False if nothing of it is left within the run. */
static bool take_part(const struct timeline *timeline, int64_t *from_ms, int64_t to_ms, struct part *part)
{
    const int64_t start_ms = MAX(*from_ms, timeline->began_ms);
    const int64_t slice = (start_ms - timeline->began_ms) / timeline->slice_ms;

    *from_ms = MIN(MIN(to_ms, timeline->ended_ms), timeline->began_ms + (slice + 1) * timeline->slice_ms);
    *part = (struct part){(size_t)slice, *from_ms - start_ms};
    return part->ms > 0;
}

#define FOREACH_PART(part, timeline, from, to) \
    for (int64_t rest_ms = (from); take_part(timeline, &rest_ms, to, &(part));)

struct timeline *timeline_new(const json_t *run)
{
    struct timeline *timeline = NEW(struct timeline);
    const int64_t wall_ms = json_get_integer(run, "wall_ms");

    timeline->run = run;
    timeline->began_ms = time_from_json(json_object_get(run, "began_at"));
    timeline->ended_ms = timeline->began_ms + wall_ms;
    timeline->slice_ms = MAX((wall_ms + MOST_SLICES - 1) / MOST_SLICES, LEAST_SLICE_MS);
    timeline->incidents = json_array();
    return timeline;
}

void timeline_release(struct timeline **timeline)
{
    if (!*timeline)
        return;
    flame_clear(&(*timeline)->flame);
    json_decref((*timeline)->incidents);
    free(TAKE(*timeline));
}

static void add_passages(struct timeline *timeline, const struct course *course, const struct paths *paths)
{
    AUTO_FREE const struct node **copies = memory_new(paths->count + 1, sizeof(struct node *));
    struct part part;

    for (const struct passage *it = course->passages; it < course->passages + course->passage_count; it++) {
        const struct node *frame = paths_copy_frame(&timeline->flame.paths, it->frame, copies);

        FOREACH_PART(part, timeline, MAX(it->from_ms, timeline->filled_ms), it->to_ms) {
            timeline->slices[part.slice].ms[it->heading] += part.ms;
            flame_add(&timeline->flame, part.slice, frame, part.ms, it->is_idle);
        }
        timeline->filled_ms = MAX(timeline->filled_ms, it->to_ms);
    }
}

/* The steps between two marks are spread evenly, so a long step is as long in every slice that it covers. */
static void add_steps(struct timeline *timeline, const struct course *course)
{
    struct part part;

    for (size_t i = 1; course->steps && i < course->steps->mark_count; i++) {
        const struct mark from = course->steps->marks[i - 1], to = course->steps->marks[i];
        const int64_t to_ms = MAX(to.at_ms, from.at_ms + 1);

        if (from.count <= course->skipped)
            continue;
        FOREACH_PART(part, timeline, from.at_ms, to_ms) {
            timeline->slices[part.slice].stepping_ms += (double)part.ms;
            timeline->slices[part.slice].steps +=
                (double)(to.count - from.count) * (double)part.ms / (double)(to_ms - from.at_ms);
        }
    }
}

static void add_checkpoints(struct timeline *timeline, const struct recorded_host *host)
{
    for (size_t i = 0; i < host->checkpoint_count; i++) {
        const struct checkpoint *checkpoint = &host->checkpoints[i];

        if (checkpoint->at_ms < timeline->began_ms || checkpoint->at_ms >= timeline->ended_ms ||
            checkpoint->event == CHECKPOINT_SAVED)
            continue;

        struct slice *slice =
            &timeline->slices[(checkpoint->at_ms - timeline->began_ms) / timeline->slice_ms];

        *(checkpoint->event == CHECKPOINT_SAVE ? &slice->save : &slice->restore) = *checkpoint;
    }
}

void timeline_add(struct timeline *timeline, const struct recording *attempt)
{
    AUTO(course_clear)
    struct course course =
        judge_course(attempt, json_object_get(timeline->run, "attempts"), timeline->ended_ms);

    add_passages(timeline, &course, &attempt->paths);
    add_steps(timeline, &course);
    for (size_t i = 0; i < attempt->host_count; i++)
        add_checkpoints(timeline, attempt->hosts[i]);
    FOREACH_ITEM(incident, course.incidents) {
        json_array_insert(timeline->incidents, 0, incident);
        json_array_remove(timeline->incidents, MOST_INCIDENTS);
    }
}

/* The document */

static void find_restarts(const struct timeline *timeline, int64_t ms[MOST_SLICES])
{
    int64_t ended_ms = INT64_MAX;
    struct part part;

    FOREACH_ITEM(attempt, json_object_get(timeline->run, "attempts")) {
        const int64_t began_ms = time_from_json(json_object_get(attempt, "began_at"));

        FOREACH_PART(part, timeline, MIN(ended_ms, began_ms), began_ms) {
            ms[part.slice] += part.ms;
        }
        ended_ms = time_from_json(json_object_get(attempt, "ended_at"));
        ended_ms = ended_ms ? ended_ms : INT64_MAX;
    }
}

/* What no sample covers is a restart if it lies between two attempts, and else unknown. */
static json_t *headings_to_json(struct slice slice, int64_t length_ms, int64_t between_ms)
{
    json_t *time = json_object();

    for (size_t i = 0; i < HEADING_COUNT; i++)
        length_ms -= slice.ms[i];
    slice.ms[HEADING_RESTART] += MIN(length_ms, between_ms);
    slice.ms[HEADING_UNKNOWN] += length_ms - MIN(length_ms, between_ms);
    for (size_t i = 0; i < HEADING_COUNT; i++)
        if (slice.ms[i] > 0)
            json_object_set_new(time, heading_keys[i], json_integer(slice.ms[i]));
    return time;
}

static void list_checkpoint(json_t *list, const struct checkpoint *checkpoint)
{
    if (checkpoint->at_ms)
        json_array_append_new(list, json_pack("{so ss so?}", "at", time_to_json(checkpoint->at_ms), "event",
                                              checkpoint_event_names[checkpoint->event], "step",
                                              checkpoint->step >= 0 ? json_integer(checkpoint->step) : NULL));
}

json_t *timeline_to_json(const struct timeline *timeline)
{
    json_t *slices = json_array(), *checkpoints = json_array();
    int64_t between_ms[MOST_SLICES] = {0};
    struct part part;

    find_restarts(timeline, between_ms);
    FOREACH_PART(part, timeline, timeline->began_ms, timeline->ended_ms) {
        const struct slice *slice = &timeline->slices[part.slice];

        json_array_append_new(
            slices,
            json_pack("{so so?}", "time", headings_to_json(*slice, part.ms, between_ms[part.slice]),
                      "step_ms", slice->steps > 0 ? json_ms(slice->stepping_ms / slice->steps) : NULL));
        list_checkpoint(checkpoints, &slice->restore);
        list_checkpoint(checkpoints, &slice->save);
    }

    json_t *frames = flame_to_json(&timeline->flame, slices);

    return json_pack("{so sI sI so so so so s[]}", "began_at", time_to_json(timeline->began_ms), "wall_ms",
                     (json_int_t)(timeline->ended_ms - timeline->began_ms), "slice_ms",
                     (json_int_t)timeline->slice_ms, "slices", slices, "frames", frames, "checkpoints",
                     checkpoints, "incidents", json_deep_copy(timeline->incidents), "traces");
}

static void add_attempt(void *timeline, const struct recording *attempt)
{
    timeline_add(timeline, attempt);
}

int timeline_read(const char *path, const json_t *run, json_t **out, struct error *error)
{
    AUTO_TIMELINE struct timeline *timeline = timeline_new(run);

    if (recording_read(path, path, add_attempt, timeline, error) < 0)
        return -1;
    *out = timeline_to_json(timeline);
    return 0;
}
