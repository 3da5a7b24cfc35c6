/* Traces as they are shown. */
#include <stdlib.h>
#include <string.h>

#include "api/handler.h"

void document_present(const struct api *api, json_t *document)
{
    const char *xprof = api->config.xprof_url;
    json_t *output = json_object_get(document, "output");

    if (!xprof)
        return;

    AUTO_FREE char *location = text_url_escape(json_get_text(output, "location"));

    json_object_set_new(
        output, "xprof_url",
        json_sprintf("%.*s/?session_path=%s", (int)strlen(xprof) - text_ends(xprof, "/"), xprof, location));
}

/* For a terminal's sake it ends in a new line. */
static json_t *as_line(const char *text)
{
    AUTO_BUFFER struct buffer line = {0};

    buffer_add(&line, text, strlen(text));
    buffer_add(&line, "\n", 1);
    return json_stringn(line.data, line.size);
}

static json_t *present_text(const struct api *api, const char *stored)
{
    json_auto_t *document = api->config.xprof_url ? json_loads(stored, 0, NULL) : NULL;

    if (!document)
        return as_line(stored);
    document_present(api, document);

    AUTO_FREE char *text = json_print(document);

    return as_line(text);
}

/* Dashboards ask for the same few traces again and again, and nothing changes between commits. */
int document_look_up(struct api *api, const char *id, const struct cached_trace **out, struct error *error)
{
    struct cached_trace *entry = &api->cache[(unsigned char)id[strlen(id) - 1] % CACHED_TRACES];
    const uint64_t version = engine_version(api->engine);
    struct trace_text stored;

    if (!entry->text || entry->version != version || !text_equal(entry->id, id)) {
        if (store_trace_text(api->store, id, &stored, error) < 0)
            return -1;
        json_decref(entry->text);
        entry->text = present_text(api, stored.text);
        free(stored.text);
        if (!entry->text)
            return FAIL(error, ERROR_STORAGE, "the record of trace %s is not valid UTF-8", id);
        entry->version = version;
        entry->state = stored.state;
        TEXT_PRINT(entry->id, "%s", stored.id);
    }
    *out = entry;
    return 0;
}

const char *document_name(const struct trace *trace)
{
    const char *session = json_string_value(json_object_get(trace->options, "session_id"));
    const char *file = json_string_value(json_object_get(trace->request, "file"));
    const char *slash = strrchr(json_get_text(trace->request, "location"), '/');

    if (session || file)
        return session ? session : file;
    return slash && slash[1] ? slash + 1 : trace->id;
}

char *document_file_name(const struct trace *trace, const char *suffix)
{
    const bool is_import = trace->source == SOURCE_IMPORT;

    return text_format("%s%s%s%s", is_import ? "" : trace->target, is_import ? "" : "-", document_name(trace),
                       suffix);
}
