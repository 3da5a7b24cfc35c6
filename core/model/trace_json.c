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
    return json_pack("{so sb sn sO so}", "location", json_text(trace->location), "verified", trace->verified,
                     "xprof_url", "files", trace->files, "pruned_at", time_to_json(trace->pruned_ms));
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
    json_object_set(json, "hosts", trace->hosts);
    json_object_set(json, "warnings", trace->warnings);
    json_object_set_new(json, "error", error_to_json(&trace->error));
    json_object_set_new(json, "baseline", json_text(compared ? trace->baseline : NULL));
    json_object_set_new(json, "compare_url",
                        compared ? json_sprintf("/traces/%s/compare?base=%s", trace->id, trace->baseline)
                                 : json_null());
    return json;
}

struct trace *trace_from_json(const json_t *document)
{
    const json_t *output = json_object_get(document, "output");
    AUTO_TRACE struct trace *trace = NEW(struct trace);

    TEXT_PRINT(trace->id, "%s", json_get_text(document, "id"));
    TEXT_PRINT(trace->target, "%s", json_get_text(document, "target"));
    TEXT_PRINT(trace->baseline, "%s", json_get_text(document, "baseline"));
    trace->state = trace_state_named(json_get_text(document, "state"));
    trace->source = trace_source_named(json_get_text(document, "source"));
    trace->labels = json_get_ref(document, "labels");
    trace->request = json_get_ref(document, "request");
    trace->options = json_get_ref(document, "options");
    trace->profile_request = json_get_ref(document, "profile_request");
    trace->hosts = json_get_ref(document, "hosts");
    trace->warnings = json_get_ref(document, "warnings");
    for (size_t i = 0; i < COUNT(times); i++)
        *(int64_t *)((char *)trace + times[i].offset) =
            time_from_json(json_object_get(document, times[i].key));
    trace->location = text_copy(json_get_text(output, "location"));
    trace->verified = json_get_boolean(output, "verified");
    trace->files = json_get_ref(output, "files");
    trace->pruned_ms = time_from_json(json_object_get(output, "pruned_at"));
    error_from_json(&trace->error, json_object_get(document, "error"));
    if (!trace->state || !trace->source || !trace->labels || !trace->request || !trace->options ||
        !trace->hosts || !trace->warnings || !trace->files)
        return NULL;
    return TAKE(trace);
}
