/* Which uploads are expected, and where they go. */
#include "capture/engine/capture.h"
#include "capture/engine/retention.h"
#include "capture/targets/agents/agents.h"

static int find_uploader(struct engine *engine, const char *trace, const char *id, struct agent **out,
                         struct error *error)
{
    struct capture *capture = capture_find(engine, trace);
    struct agent *agent = capture ? agent_find(capture->target, id) : NULL;

    if (!agent || agent_capture(agent) != capture || !capture->trace->owns_files)
        return FAIL(error, ERROR_WRONG_STATE, "trace %.80s does not expect a file from this agent", trace);
    *out = agent;
    return 0;
}

int agents_on_upload(struct engine *engine, const char *trace, const char *id, int64_t bytes, char **folder,
                     char **name, struct error *error)
{
    struct agent *agent = NULL;

    if (find_uploader(engine, trace, id, &agent, error) < 0)
        return -1;

    struct capture *capture = agent->target->active;

    capture_on_incoming(capture, bytes - agent->part.incoming_bytes);
    agent->part.incoming_bytes = bytes;
    *folder = text_copy(capture->trace->location);
    *name = host_file_name(agent->part.role);
    return 0;
}

int agents_on_uploaded(struct engine *engine, const char *trace, const char *id, const char *name,
                       int64_t bytes, struct error *error)
{
    AUTO_TRACE struct trace *record = NULL;
    struct agent *agent = NULL;
    struct error ignored;

    if (find_uploader(engine, trace, id, &agent, error) < 0) {
        if (store_trace_get(engine->store, trace, &record, &ignored) == 0)
            retention_discard_file(engine, record, name);
        return -1;
    }
    agent->part.incoming_bytes = 0;
    capture_on_file(agent->target->active, name, bytes);
    return 0;
}
