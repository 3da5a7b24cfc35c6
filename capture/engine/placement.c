#include "capture/engine/placement.h"

#include <inttypes.h>

#include "core/model/location.h"
#include "core/model/pathways.h"
#include "storage/files/local.h"

/* Later releases of JAX take a raw Pathways request, as JSON text, under this advanced key. */
#define TUNNEL_KEY "pathways_profile_request"

static int check_location(const void *allow_list, const char *location, struct error *error)
{
    return allow_list_check(allow_list, location, NULL, error);
}

static int check_raw(const struct engine_config *config, const json_t *raw, struct error *error)
{
    return pathways_check(raw, (struct location_check){check_location, config->allow_list}, error);
}

static int check_tunnel(const struct engine_config *config, const json_t *advanced, struct error *error)
{
    const json_t *text = json_object_get(advanced, TUNNEL_KEY);
    json_auto_t *raw =
        json_is_string(text) ? json_loads(json_string_value(text), JSON_REJECT_DUPLICATES, NULL) : NULL;

    if (text && !json_is_object(raw))
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "advanced_configuration: " TUNNEL_KEY " must be a string that holds a JSON object");
    if (check_raw(config, raw, error) < 0)
        return FAIL_IN(error, "advanced_configuration: " TUNNEL_KEY);
    return 0;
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
    if (check_tunnel(config, options->advanced_configuration, error) < 0)
        return -1;
    if (!given) {
        *out = text_copy(config->log_dir);
        return 0;
    }
    if (allow_list_check(config->allow_list, given, out, error) < 0)
        return FAIL_IN(error, "log_dir");

    /* A link further down could lead out just as well. */
    AUTO_FREE char *sessions = location_of_session(*out, NULL);

    return allow_list_check(config->allow_list, sessions, NULL, error) < 0 ? FAIL_IN(error, "log_dir") : 0;
}

static const char *given_session_id(const struct options *options)
{
    return options->profile_request ? pathways_session_id(options->profile_request) : options->session_id;
}

int request_check(const struct engine_config *config, const json_t *request, struct error *error)
{
    const struct options options = options_view(request);
    AUTO_FREE char *log_dir = NULL;

    if (json_get_integer(request, "duration_ms") > config->max_duration_ms)
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "duration_ms is %" PRId64 ", but the longest trace allowed is %" PRId64
                    " (--max-duration-ms)",
                    options.duration_ms, config->max_duration_ms);
    return resolve_log_dir(config, &options, &log_dir, error);
}

bool request_folder_exists(const struct engine_config *config, const json_t *request)
{
    const struct options options = options_view(request);
    AUTO_FREE char *log_dir = NULL;
    struct error ignored; /* the submission will report it */

    if (!given_session_id(&options) || resolve_log_dir(config, &options, &log_dir, &ignored) < 0)
        return false;

    AUTO_FREE char *folder = location_of_session(log_dir, given_session_id(&options));

    return files_can_read(config->files, folder) && files_exist(config->files, folder, &ignored) > 0;
}

static int refuse_taken(struct engine *engine, const char *log_dir, const char *session_id, bool exists,
                        struct error *error)
{
    AUTO_FREE char *folder = location_of_session(log_dir, session_id);
    char holder[TRACE_ID_SIZE];
    const int found = store_trace_at(engine->store, folder, holder, error);

    if (found > 0)
        return FAIL(error, ERROR_NAME_TAKEN,
                    "session_id: %s belongs to trace %s; choose another name, or leave it out", folder,
                    holder);
    if (found == 0 && (exists || (!location_in_bucket(folder) && local_exists(folder))))
        return FAIL(error, ERROR_NAME_TAKEN,
                    "session_id: %s exists already; choose another name, or leave it out", folder);
    return found;
}

/* The start time, with _2, _3... for further traces in the same second. */
static int make_session_id(struct engine *engine, const char *log_dir, int64_t start_ms, bool reserve,
                           char name[TEXT_NAME_SIZE], struct error *error)
{
    const struct time_text stamp = time_to_session(start_ms);
    int64_t uses = text_equal(stamp.text, engine->last_session.stamp.text) ? engine->last_session.uses : 0;

    for (;;) {
        uses++;
        text_print(name, TEXT_NAME_SIZE, uses == 1 ? "%s" : "%s_%" PRId64, stamp.text, uses);
        if (refuse_taken(engine, log_dir, name, false, error) == 0)
            break;
        if (error->code != ERROR_NAME_TAKEN)
            return -1;
    }
    if (reserve) {
        engine->last_session.stamp = stamp;
        engine->last_session.uses = uses;
    }
    return 0;
}

int placement_choose(struct engine *engine, const struct driver *driver, const struct submission *submission,
                     bool reserve, struct trace *trace, struct error *error)
{
    const struct options options = options_view(submission->request);
    const bool we_name_it = driver->carries & CARRIES_TRACING;
    const char *session_id = we_name_it ? given_session_id(&options) : NULL;
    AUTO_FREE char *log_dir = NULL;
    char made[TEXT_NAME_SIZE];

    if (resolve_log_dir(&engine->config, &options, &log_dir, error) < 0)
        return -1;
    if (driver->pathways && !location_in_bucket(log_dir))
        return FAIL(
            error, ERROR_INVALID_REQUEST,
            "log_dir is %s, but Pathways writes only to Cloud Storage: set log_dir to gs://BUCKET/PATH, or "
            "start pathprof with --log-dir gs://...",
            log_dir);
    if (session_id && reserve &&
        refuse_taken(engine, log_dir, session_id, submission->folder_exists, error) < 0)
        return -1;
    if (!session_id && we_name_it && !options.profile_request) {
        if (make_session_id(engine, log_dir, trace->scheduled_ms ? trace->scheduled_ms : trace->created_ms,
                            reserve, made, error) < 0)
            return -1;
        session_id = made;
    }
    trace->location = location_of_session(log_dir, session_id);
    json_object_set_new(trace->options, "log_dir", json_text(log_dir));
    json_object_set_new(trace->options, "session_id", json_text(session_id));
    return 0;
}
