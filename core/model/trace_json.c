/* A trace as a document. Documents are stored as they are shown, so a key is never renamed or dropped. */
#include "core/base/clock.h"
#include "core/model/trace.h"

static const struct {
    const char *key;
    size_t offset;
} times[] = {
    {"created_at", offsetof(struct trace, created_ms)},
    {"scheduled_at", offsetof(struct trace, scheduled_ms)},
    {"started_at", offsetof(struct trace, started_ms)},
    {"stopped_at", offsetof(struct trace, stopped_ms)},
    {"finished_at", offsetof(struct trace, finished_ms)},
};

static json_t *output_to_json(const struct trace *trace)
{
    return json_pack("{so sb sn so so}", "location", json_text(trace->location), "verified", trace->verified,
                     "xprof_url", "files", file_list_to_json(&trace->files), "pruned_at",
                     time_to_json(trace->pruned_ms));
}

static json_t *hosts_to_json(const struct hosts *hosts)
{
    json_t *list = json_array();

    FOREACH_HOST(host, hosts) {
        json_array_append_new(list, host_to_json(host));
    }
    return list;
}

json_t *trace_to_json(const struct trace *trace)
{
    const bool compared = trace->baseline[0] != '\0';
    json_t *json = json_pack(
        "{ss ss ss ss sO sO sO sO?}", "id", trace->id, "state", trace_state_name(trace->state), "target",
        trace->target, "source", trace_source_name(trace->source), "labels", trace->labels, "request",
        trace->request, "options", trace->options, "profile_request", trace->profile_request);

    for (size_t i = 0; i < COUNT(times); i++)
        json_object_set_new(json, times[i].key,
                            time_to_json(*(const int64_t *)((const char *)trace + times[i].offset)));
    json_object_set_new(json, "output", output_to_json(trace));
    json_object_set_new(json, "hosts", hosts_to_json(&trace->hosts));
    json_object_set(json, "warnings", trace->warnings);
    json_object_set_new(json, "error", error_to_json(&trace->error));
    json_object_set_new(json, "baseline", json_text(compared ? trace->baseline : NULL));
    json_object_set_new(json, "compare_url",
                        compared ? json_sprintf("/traces/%s/compare?base=%s", trace->id, trace->baseline)
                                 : json_null());
    json_object_set_new(json, "run", json_text(*trace->run_id ? trace->run_id : NULL));
    json_object_set_new(json, "incident", json_text(*trace->incident ? trace->incident : NULL));
    return json;
}

json_t *trace_notes_to_json(const struct trace *trace)
{
    const char *backend = !trace->by_agents ? NULL : trace->pathways ? "pathways" : "jax";
    json_t *hosts = json_object();

    FOREACH_HOST(host, &trace->hosts) {
        if (host->agent || host->file)
            json_object_set_new(hosts, host->name, host_notes_to_json(host));
    }
    return json_pack("{ss* ss* ss* so* so* so}", "backend", backend, "run", trace->run, "copy_folder",
                     trace->copy_folder, "pathways", trace->pathways ? json_true() : NULL, "folder_unknown",
                     trace->folder_unknown ? json_true() : NULL, "hosts", hosts);
}

static void read_notes(struct trace *trace, const json_t *notes)
{
    trace->by_agents = *json_get_text(notes, "backend") != '\0';
    trace->pathways = json_get_boolean(notes, "pathways");
    trace->run = text_copy(json_string_value(json_object_get(notes, "run")));
    trace->copy_folder = text_copy(json_string_value(json_object_get(notes, "copy_folder")));
    trace->folder_unknown = json_get_boolean(notes, "folder_unknown");
    FOREACH_HOST(host, &trace->hosts) {
        host_notes_from_json(host, json_object_get(json_object_get(notes, "hosts"), host->name));
    }
}

struct trace *trace_from_json(const json_t *document, const json_t *notes)
{
    const json_t *output = json_object_get(document, "output");
    const json_t *hosts = json_object_get(document, "hosts"), *files = json_object_get(output, "files");
    AUTO_TRACE struct trace *trace = NEW(struct trace);

    TEXT_PRINT(trace->id, "%s", json_get_text(document, "id"));
    TEXT_PRINT(trace->target, "%s", json_get_text(document, "target"));
    TEXT_PRINT(trace->baseline, "%s", json_get_text(document, "baseline"));
    TEXT_PRINT(trace->run_id, "%s", json_get_text(document, "run"));
    TEXT_PRINT(trace->incident, "%s", json_get_text(document, "incident"));
    trace->state = trace_state_named(json_get_text(document, "state"));
    trace->source = trace_source_named(json_get_text(document, "source"));
    trace->labels = json_get_ref(document, "labels");
    trace->request = json_get_ref(document, "request");
    trace->options = json_get_ref(document, "options");
    trace->profile_request = json_get_ref(document, "profile_request");
    for (size_t i = 0; i < json_array_size(hosts); i++)
        hosts_put_json(&trace->hosts, json_array_get(hosts, i));
    trace->warnings = json_get_ref(document, "warnings");
    for (size_t i = 0; i < COUNT(times); i++)
        *(int64_t *)((char *)trace + times[i].offset) =
            time_from_json(json_object_get(document, times[i].key));
    trace->location = text_copy(json_get_text(output, "location"));
    trace->verified = json_get_boolean(output, "verified");
    file_list_put_json(&trace->files, files);
    trace->pruned_ms = time_from_json(json_object_get(output, "pruned_at"));
    error_from_json(&trace->error, json_object_get(document, "error"));
    if (!trace->state || !trace->source || !trace->labels || !trace->request || !trace->options || !hosts ||
        !trace->warnings || !files)
        return NULL;
    read_notes(trace, notes);
    return TAKE(trace);
}
