/* What an agent says of a trace that the job takes by itself, turned into a record. The job has used its
 * location and options already, so ones that we would refuse are still recorded. */
#include <stdlib.h>
#include <string.h>

#include "capture/targets/agents/roster.h"
#include "core/model/location.h"
#include "storage/database/data_dir.h"

#define MOST_BYTES (INT64_C(1) << 48) /* so that no sum of sizes can overflow */

char *job_record_log_dir(const struct job_trace *job)
{
    struct error ignored;
    char *log_dir;

    return location_clean(job->log_dir, &log_dir, &ignored) < 0 ? text_copy(job->log_dir) : log_dir;
}

static json_t *known_options(const json_t *options)
{
    json_auto_t *known = json_pack("{si}", "duration_ms", 0);
    struct error ignored;
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)options, name, value) {
        json_auto_t *one = json_pack("{sO}", name, value), *clean = NULL;

        if (options_clean(one, &clean, &ignored) == 0)
            json_object_update(known, clean);
    }
    return options_effective(known);
}

struct trace *job_record_new(const struct agent_report *report)
{
    const struct job_trace *job = report->job;
    struct trace *trace = trace_new(SOURCE_JOB, report->from.target);
    AUTO_FREE char *log_dir = job_record_log_dir(job);
    struct error problem;

    TEXT_PRINT(trace->id, "%s", report->trace);
    trace->request = json_object();
    trace->options = known_options(job->options);
    json_object_update_new(trace->options, json_pack("{so sn}", "log_dir", json_text(log_dir), "session_id"));
    trace->profile_request = json_deep_copy(job->profile_request);
    if (labels_clean(job->labels, &problem) < 0)
        warning_add(trace->warnings, "option_ignored", "%s", problem.message);
    else
        trace->labels = json_deep_copy(job->labels);
    if (!trace->labels)
        trace->labels = json_object();
    if (job->started_ms && job->started_ms < trace->created_ms)
        trace->created_ms = job->started_ms;
    trace_move(trace, ON_START);
    trace->started_ms = trace->created_ms;
    trace->location = location_of_session(log_dir, NULL);
    trace->folder_unknown = trace->by_agents = true;
    trace->pathways = identity_is_on_pathways(&report->from);
    trace->run = text_copy(report->from.run);
    return trace;
}

/* Only a name that cannot lead elsewhere becomes part of a location. */
void job_record_note_folder(struct live_trace *live, struct host *host, const struct job_trace *job)
{
    struct trace *trace = live_record(live);

    if (!job->session_id || !text_is_name(job->session_id))
        return;
    text_replace(&host->folder, job->session_id);
    if (*json_get_text(trace->options, "session_id"))
        return;
    json_object_set_new(trace->options, "session_id", json_string(job->session_id));
    free(trace->location);
    trace->location = location_of_session(json_get_text(trace->options, "log_dir"), job->session_id);
    trace->folder_unknown = false;
    live_touch(live);
}

static const struct file *copy_of(const struct trace *trace, const struct host *host)
{
    AUTO_FREE char *name = host_file_name(host->name);
    const struct file *file = file_list_find(&trace->files, name);

    return file && file->copied ? file : NULL;
}

/* JAX names a file after the machine, unless it is told otherwise. */
static char *expected_file(const struct trace *trace, const struct host *host, const char *own_file)
{
    const char *given =
        json_get_text(json_object_get(trace->options, "advanced_configuration"), "override_hostname");

    if (*given && hosts_count(&trace->hosts) == 1)
        return text_format("%s" XPLANE_SUFFIX, given);
    return own_file ? text_copy(own_file) : host_file_name(host->name);
}

void job_record_note_files(struct live_trace *live, struct host *host, const struct agent_report *report)
{
    struct trace *trace = live_record(live);
    const struct file *copy = copy_of(trace, host);
    const bool elsewhere =
        host->folder && !text_equal(host->folder, json_get_text(trace->options, "session_id"));
    size_t index;
    json_t *listed;

    free(host->file);
    host->file = copy ? text_copy(copy->name) : expected_file(trace, host, report->own_file);
    json_array_foreach(report->job->files, index, listed) {
        const char *name = json_get_text(listed, "name");
        const int64_t bytes = json_get_integer(listed, "bytes");
        const bool is_trace = text_ends(name, XPLANE_SUFFIX);

        if (!*name || strchr(name, '/') || bytes < 0 || bytes >= MOST_BYTES || (is_trace && copy))
            continue;
        if (is_trace && !report->own_file)
            text_replace(&host->file, name);
        if (file_list_find(&trace->files, name))
            continue;

        struct file *file = file_list_put(&trace->files, name, bytes);

        file->folder = elsewhere ? text_copy(host->folder) : NULL;
        live_touch_file(live, file);
    }
}

bool job_record_wants_copy(struct live_trace *live, const struct host *host,
                           const struct engine_config *config)
{
    struct trace *trace = live_record(live);

    if (!config->data_dir || location_in_bucket(trace->location) ||
        allow_list_prefix_of(config->allow_list, trace->location) || copy_of(trace, host))
        return false;
    if (!trace->copy_folder) {
        AUTO_FREE char *traces = text_format("%s/" TRACES_FOLDER, config->data_dir);

        trace->copy_folder = location_of_session(traces, trace->id);
        live_touch(live);
    }
    return true;
}
