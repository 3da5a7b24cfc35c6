/* Where a trace goes: checking what its request asks for, naming its folder, and readying that. The
 * folder is reserved from the trace's acceptance until its record is deleted. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "capture/engine/state.h"
#include "capture/engine/submit.h"
#include "core/model/advanced.h"
#include "core/model/pathways.h"
#include "storage/files/local.h"
#include "storage/files/room.h"

static int check_location(const void *allow_list, const char *location, struct error *error)
{
    return allow_list_check(allow_list, TO_WRITE, location, NULL, error);
}

static int check_raw(const struct engine_config *config, const json_t *raw, struct error *error)
{
    return pathways_check(raw, (struct location_check){check_location, config->allow_list}, error);
}

static int check_advanced_raw(const struct engine_config *config, const json_t *advanced, struct error *error)
{
    const json_t *text = json_object_get(advanced, ADVANCED_RAW_REQUEST);
    json_auto_t *raw =
        json_is_string(text) ? json_loads(json_string_value(text), JSON_REJECT_DUPLICATES, NULL) : NULL;

    if (text && !json_is_object(raw))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "advanced_configuration: " ADVANCED_RAW_REQUEST
                    " must be a string that holds a JSON object");
    if (check_raw(config, raw, error) < 0)
        return FAIL_IN(error, "advanced_configuration: " ADVANCED_RAW_REQUEST);
    return 0;
}

/* JAX gains keys with each release, so any that names a bucket is taken for a place to write to. */
static int check_advanced(const struct engine_config *config, json_t *advanced, struct error *error)
{
    FOREACH_MEMBER(key, value, advanced) {
        const char *text = json_string_value(value);

        if (text && strcasestr(text, BUCKET_SCHEME) && !text_equal(key, ADVANCED_RAW_REQUEST) &&
            check_location(config->allow_list, text, error) < 0)
            return FAIL_IN(error, "advanced_configuration: %.80s", key);
    }
    return check_advanced_raw(config, advanced, error);
}

static int resolve_log_dir(const struct engine_config *config, const struct options *options, char **out,
                           struct error *error)
{
    const char *given =
        options->profile_request ? pathways_log_dir(options->profile_request) : options->log_dir;

    if (options->profile_request && !given)
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "profile_request needs a traceLocation that begins with gs://");
    if (check_raw(config, options->profile_request, error) < 0)
        return FAIL_IN(error, "profile_request");
    if (check_advanced(config, options->advanced_configuration, error) < 0)
        return -1;
    if (!given) {
        *out = text_copy(config->log_dir);
        return 0;
    }
    if (allow_list_check(config->allow_list, TO_WRITE, given, out, error) < 0)
        return FAIL_IN(error, "log_dir");

    /* A link further down could lead out just as well. */
    AUTO_FREE char *sessions = location_of_session(*out, NULL);

    return allow_list_check(config->allow_list, TO_WRITE, sessions, NULL, error) < 0
               ? FAIL_IN(error, "log_dir")
               : 0;
}

const char *placement_session_id(const json_t *request)
{
    const struct options options = options_view(request);

    return options.profile_request ? pathways_session_id(options.profile_request) : options.session_id;
}

static int find(const struct engine_config *config, const json_t *request, struct placement *out,
                struct error *error)
{
    const struct options options = options_view(request);
    const char *session_id = placement_session_id(request);
    AUTO_FREE char *log_dir = NULL;
    struct error ignored; /* a folder that cannot be looked at now is looked at again before the start */

    if (json_get_integer(request, "duration_ms") > config->max_duration_ms)
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "duration_ms is %" PRId64 ", but the longest trace allowed is %" PRId64
                    " (--max-duration-ms)",
                    options.duration_ms, config->max_duration_ms);
    if (resolve_log_dir(config, &options, &log_dir, error) < 0)
        return -1;

    AUTO_FREE char *folder = session_id ? location_of_session(log_dir, session_id) : NULL;

    TEXT_PRINT(out->log_dir, "%s", log_dir);
    out->folder_exists =
        folder && files_can_read(config->files, folder) && files_exist(config->files, folder, &ignored) > 0;
    return 0;
}

void placement_find(const struct engine_config *config, const json_t *request, struct placement *out)
{
    struct error error;

    *out = (struct placement){0};
    if (find(config, request, out, &error) < 0)
        out->error = error;
}

bool placement_blocks(const json_t *request)
{
    const struct options options = options_view(request);

    return (options.log_dir && !location_in_bucket(options.log_dir)) || options.session_id ||
           options.profile_request || json_object_get(options.advanced_configuration, ADVANCED_RAW_REQUEST);
}

/* The start time, with _2, _3... for further traces in the same second. A name that the trace has had
 * already was found in use on the disk, so the search goes on from there. */
int placement_name_session(struct engine *engine, struct trace *trace, bool reserve, struct error *error)
{
    const struct time_text stamp =
        time_to_session(trace->scheduled_ms ? trace->scheduled_ms : trace->created_ms);
    const char *tried = json_get_text(trace->options, "session_id");
    int64_t uses = text_equal(stamp.text, engine->last_session.stamp.text) ? engine->last_session.uses : 0;
    char name[TEXT_NAME_SIZE], holder[TRACE_ID_SIZE];

    if (text_starts(tried, stamp.text) && tried[strlen(stamp.text)])
        uses = MAX(uses, strtol(tried + strlen(stamp.text) + 1, NULL, 10));
    for (int taken = 1; taken;) {
        uses++;
        TEXT_PRINT(name, uses == 1 ? "%s" : "%s_%" PRId64, stamp.text, uses);
        free(trace->location);
        trace->location = location_of_session(json_get_text(trace->options, "log_dir"), name);
        if ((taken = store_trace_at(engine->store, trace->location, holder, error)) < 0)
            return -1;
    }
    json_object_set_new(trace->options, "session_id", json_string(name));
    if (trace->profile_request)
        json_object_set_new(json_object_get(trace->profile_request, "xprofTraceOptions"), "traceSessionName",
                            json_string(name));
    if (reserve) {
        engine->last_session.stamp = stamp;
        engine->last_session.uses = uses;
    }
    return 0;
}

/* Just before the start. */

static int refuse_taken(const char *folder, struct error *error)
{
    return FAIL_HINT(error, ERROR_NAME_TAKEN,
                     "Nothing was overwritten. Take the trace again, with another session_id.",
                     "%s has been used by something else since the trace was accepted", folder);
}

/* Under an agent, old libraries drop the session's name on its way, which shows only once the trace runs. */
static int prepare_bucket(struct files *files, struct trace *trace, struct earlier_folders *earlier,
                          struct error *error)
{
    const bool may_be_picked = trace->folder_unknown || trace->by_agents;
    AUTO_FREE char *parent = location_of_session(json_get_text(trace->options, "log_dir"), NULL);
    AUTO_LISTING struct listing listing = {0};
    struct error problem = {.message = "--gcs is off"};

    if (!files_can_read(files, parent) ||
        files_list(files, may_be_picked ? parent : trace->location, &listing, &problem) < 0) {
        if (problem.code == ERROR_NOT_FOUND)
            return FAIL_HINT(error, ERROR_STORAGE,
                             "Create the bucket or correct its name. The job was not touched: a missing "
                             "bucket hangs Pathways.",
                             "the bucket of %s does not exist", trace->location);
        warning_add(trace->warnings, "bucket_unchecked",
                    "pathprof could not check that the bucket exists (%s)", error_told(&problem).text);
        return 0;
    }
    if (may_be_picked ? file_list_find(&listing.folders, json_get_text(trace->options, "session_id"))
                      : listing.files.first)
        return refuse_taken(trace->location, error);
    earlier->known = may_be_picked;
    file_list_move(&earlier->names, &listing.folders);
    return 0;
}

static int prepare_folder(const struct verifier *verifier, const struct trace *trace, struct error *error)
{
    if (local_exists(trace->location))
        return refuse_taken(trace->location, error);
    if (room_check(trace->location, error) < 0)
        return -1;
    if (trace->owns_files)
        return allow_list_make_folder(verifier->allow_list, trace->location, true, error);

    /* The job makes the folder, perhaps as another user, and would follow a link out of the allowed ones. */
    AUTO_LISTING struct listing listing = {0};

    return files_list(verifier->files, trace->location, &listing, error);
}

int placement_prepare(const struct verifier *verifier, struct trace *trace, struct earlier_folders *earlier,
                      struct error *error)
{
    if (!location_in_bucket(trace->location))
        return prepare_folder(verifier, trace, error);
    /* The trace may have waited through a restart with another list. */
    if (allow_list_check(verifier->allow_list, TO_WRITE, trace->location, NULL, error) < 0)
        return -1;
    return prepare_bucket(verifier->files, trace, earlier, error);
}
