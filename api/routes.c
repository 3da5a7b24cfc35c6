#include "api/routes.h"

#include <string.h>

#include "api/assets.h"

#define MIB(count) (UINT64_C(count) << 20)

const struct field no_fields[] = {{0}};

/* clang-format off */
const struct route routes[] = {
    {"POST",   "/traces",                    api_trace_create,   ACCESS_TRIGGER, .query = create_query},
    {"GET",    "/traces",                    api_trace_list,     ACCESS_TRIGGER, AT_HISTORY, history_query},
    {"GET",    "/traces/{id}",               api_trace_get,      ACCESS_TRIGGER, .query = wait_query},
    {"DELETE", "/traces/{id}",               api_trace_delete,   ACCESS_FULL},
    {"POST",   "/traces/{id}/stop",          api_trace_stop,     ACCESS_TRIGGER, AT_ENGINE, wait_query},
    {"POST",   "/traces/{id}/finish",        api_trace_finish,   ACCESS_TRIGGER, AT_ENGINE, wait_query},
    {"POST",   "/traces/{id}/cancel",        api_trace_cancel,   ACCESS_FULL,    AT_ENGINE, wait_query},
    {"GET",    "/traces/{id}/files/{name}",  api_trace_file,     ACCESS_TRIGGER},
    {"GET",    "/traces/{id}/summary",       api_trace_summary,  ACCESS_TRIGGER, AT_HISTORY},
    {"POST",   "/traces/{id}/summary",       api_trace_reread,   ACCESS_FULL},
    {"GET",    "/traces/{id}/report",        api_trace_report,   ACCESS_TRIGGER, AT_HISTORY, report_query},
    {"GET",    "/traces/{id}/compare",       api_trace_compare,  ACCESS_TRIGGER, AT_HISTORY, compare_query},
    {"GET",    "/traces/{id}/perfetto",      api_trace_perfetto, ACCESS_TRIGGER},
    {"POST",   "/imports",                   api_import_location, ACCESS_FULL,   .query = wait_query},
    {"PUT",    "/imports/{name}",            api_import_file,    ACCESS_FULL,    .query = import_query, .most_bytes = MIB(16384), .is_upload = true},
    {"GET",    "/targets",                   api_target_list,    ACCESS_TRIGGER, AT_ENGINE},
    {"GET",    "/targets/{name}",            api_target_get,     ACCESS_TRIGGER, AT_ENGINE},
    {"DELETE", "/targets/{name}",            api_target_delete,  ACCESS_FULL,    AT_ENGINE},
    {"GET",    "/targets/{name}/stacks",     api_target_stacks,  ACCESS_TRIGGER, .query = format_query},
    {"GET",    "/targets/{name}/memory",     api_target_memory,  ACCESS_TRIGGER, .query = memory_query},
    {"POST",   "/targets/{name}/diagnosis",  api_target_diagnosis, ACCESS_TRIGGER, .query = wait_query},
    {"GET",    "/incidents",                 api_incident_list,  ACCESS_TRIGGER, AT_HISTORY, incidents_query},
    {"GET",    "/incidents/{id}",            api_incident_get,   ACCESS_TRIGGER, AT_HISTORY},
    {"GET",    "/runs",                      api_run_list,       ACCESS_TRIGGER, AT_HISTORY, runs_query},
    {"GET",    "/runs/{id}",                 api_run_get,        ACCESS_TRIGGER, AT_ENGINE},
    {"DELETE", "/runs/{id}",                 api_run_delete,     ACCESS_FULL,    AT_ENGINE},
    {"GET",    "/runs/{id}/recording",       api_run_recording,  ACCESS_TRIGGER, AT_HISTORY},
    {"GET",    "/runs/{id}/report",          api_run_report,     ACCESS_TRIGGER, AT_ENGINE, report_query},
    {"GET",    "/runs/{id}/compare",         api_run_compare,    ACCESS_TRIGGER, AT_ENGINE, compare_query},
    {"GET",    "/runs/{id}/profile",         api_run_profile,    ACCESS_TRIGGER, AT_HISTORY, format_query},
    {"GET",    "/runs/{id}/timeline",        api_run_timeline,   ACCESS_TRIGGER, AT_ENGINE},
    {"POST",   "/profiling",                 api_profiling,      ACCESS_TRIGGER},
    {"POST",   "/hooks/alertmanager",        api_alertmanager,   ACCESS_TRIGGER, .any_query = true, MIB(2)},
    {"POST",   "/rules",                     api_rule_create,    ACCESS_FULL,    AT_WORKER},
    {"GET",    "/rules",                     api_rule_list,      ACCESS_TRIGGER, AT_ENGINE},
    {"DELETE", "/rules/{name}",              api_rule_delete,    ACCESS_FULL,    AT_ENGINE},
    {"POST",   "/agent/v1/poll",             api_agent_poll,     ACCESS_AGENT,   .most_bytes = MIB(1)},
    {"POST",   "/agent/v1/report",           api_agent_report,   ACCESS_AGENT},
    {"POST",   "/agent/v1/start",            api_agent_start,    ACCESS_AGENT,   .most_bytes = MIB(1)},
    {"POST",   "/agent/v1/facts",            api_agent_facts,    ACCESS_AGENT,   .most_bytes = MIB(1)},
    {"POST",   "/agent/v1/answer",           api_agent_answer,   ACCESS_AGENT,   .most_bytes = MIB(6)},
    {"PUT",    "/agent/v1/traces/{id}/file", api_agent_file,     ACCESS_AGENT,   .any_query = true, MIB(4096), .is_upload = true},
    {"GET",    "/metrics",                   api_metrics,        ACCESS_TRIGGER, AT_ENGINE},
    {"GET",    "/healthz",                   api_healthz,        ACCESS_PUBLIC,  .any_query = true},
    {"GET",    "/readyz",                    api_readyz,         ACCESS_PUBLIC,  .any_query = true},
    {"GET",    "/",                          api_asset,          ACCESS_TRIGGER, .any_query = true},
    {"GET",    "/openapi.json",              api_openapi,        ACCESS_TRIGGER},
    {"GET",    "/{asset}",                   api_asset,          ACCESS_TRIGGER, .any_query = true},
    {0},
};
/* clang-format on */

static const struct route preflight = {"OPTIONS", "*", api_preflight, ACCESS_PUBLIC, .any_query = true};

static bool matches(const char *pattern, struct request *request)
{
    size_t params = 0;

    request->params[0] = NULL;
    pattern++;
    FOREACH_ITEM(item, request->path) {
        const char *segment = json_string_value(item);
        const size_t length = strcspn(pattern, "/");

        if (text_starts(pattern, "{asset}") && !asset_is_of_page(segment))
            return false;
        if (pattern[0] == '{')
            request->params[params++] = segment;
        else if (strncmp(pattern, segment, length) != 0 || segment[length])
            return false;
        pattern += length + (pattern[length] == '/');
    }
    return *pattern == '\0';
}

const struct route *routes_find(struct request *request)
{
    const char *method = text_equal(request->method, "HEAD") ? "GET" : request->method;

    if (text_equal(method, "OPTIONS") && request->headers.origin && request->headers.preflight_method)
        return &preflight;
    for (const struct route *route = routes; route->method; route++)
        if (text_equal(route->method, method) && matches(route->path, request))
            return route;
    return NULL;
}

int routes_refuse(struct exchange *exchange)
{
    AUTO_BUFFER struct buffer methods = {0};

    for (const struct route *route = routes; route->method; route++)
        if (matches(route->path, &exchange->request))
            buffer_print(&methods, "%s%s", methods.size ? ", " : "", route->method);
    if (methods.size == 0)
        return FAIL(&exchange->error, ERROR_NOT_FOUND,
                    "there is no such route; GET /openapi.json lists them");
    reply_header(exchange, "Allow", "%s", methods.data);
    return FAIL(&exchange->error, ERROR_METHOD_NOT_ALLOWED, "%.20s is not allowed here; use %s",
                exchange->request.method, methods.data);
}
