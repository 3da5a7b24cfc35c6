#include "capture/targets/run_import.h"

#include "capture/targets/chronicle.h"
#include "core/base/clock.h"
#include "health/recording/file.h"
#include "health/runs/runs.h"

/* A file's names are anybody's text, and ours go into headers and links. */
static void add_attempt(void *context, const struct recording *recording)
{
    struct run_import *import = context;
    json_t *attempt = judge_attempt(recording, recording->ended_ms);
    AUTO_BUFFER struct buffer lines = {0};
    char id[TRACE_ID_SIZE];

    trace_make_id(id, clock_wall_ms());
    if (!trace_is_id(recording->id) || json_find(import->attempts, "id", recording->id))
        json_object_set_new(attempt, "id", json_string(id));
    if (!text_is_name(recording->target))
        json_object_set_new(attempt, "target", json_string("imported"));
    json_array_append_new(import->attempts, attempt);
    recording_print(recording, &lines);
    APPEND(import->facts, import->count) = (struct buffer){0};
    recording_pack(lines.data, lines.size, &import->facts[import->count - 1]);
}

int run_import_read(const char *path, const char *name, struct run_import *import, struct error *error)
{
    import->attempts = json_array();

    const int is_cut = recording_read(path, name, add_attempt, import, error);

    if (is_cut < 0)
        return -1;
    import->run = run_join(import->attempts);
    if (is_cut)
        run_mark_partial(import->run);
    return 0;
}

int run_import_store(struct targets *targets, struct run_import *import, struct error *error)
{
    struct store *store = engine_store(targets->engine);
    json_t *attempt, *stored;
    size_t index;

    json_array_foreach(import->attempts, index, attempt) {
        if (store_run_get(store, json_get_text(attempt, "id"), &stored, error) == 0) {
            json_decref(import->run);
            import->run = stored;
            return 0;
        }
        if (error->code != ERROR_NOT_FOUND)
            return -1;
    }
    *error = (struct error){0};
    json_array_foreach(import->attempts, index, attempt) {
        if (store_attempt_put(store, json_get_text(import->run, "id"), attempt, KEPT_ENDED, error) < 0 ||
            store_facts_replace(store, json_get_text(attempt, "id"), 0, &import->facts[index], KEPT_PACKED,
                                error) < 0)
            return -1;
    }
    thinning_wake(targets);
    return store_run_put(store, import->run, error) < 0 ? -1 : 1;
}

void run_import_clear(struct run_import *import)
{
    for (size_t i = 0; i < import->count; i++)
        buffer_clear(&import->facts[i]);
    free(import->facts);
    json_decref(import->attempts);
    json_decref(import->run);
}
