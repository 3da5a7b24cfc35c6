/* An agent's part in a trace that we ordered. The agent is shown the order at each poll until it says that it
 * has taken it. */
#include "capture/targets/agents/roster.h"

#define MOST_WARNINGS 64

void part_set_holding(struct agent *agent, bool holding)
{
    agent->roster->holding += (size_t)holding - agent->part.holding;
    agent->part.holding = holding;
}

void part_give(struct agent *agent, struct live_trace *live, const struct host *host, bool resumed)
{
    part_set_holding(agent, false);
    agent->part = (struct part){.order = live_order(live), .resumed = resumed, .taken = resumed};
    TEXT_PRINT(agent->part.trace, "%s", live_record(live)->id);
    TEXT_PRINT(agent->part.host, "%s", host->name);
    agent->incoming_bytes = 0;
    part_set_holding(agent, true);
}

void parts_release_trace(struct roster *roster)
{
    json_decref(TAKE(roster->start_order));
    if (roster->live)
        live_on_released(TAKE(roster->live));
}

void parts_release_if_free(struct roster *roster)
{
    if (roster->holding > 0)
        return;
    schedule_drain(roster->target->schedule, 0);
    parts_release_trace(roster);
}

struct host *part_host(const struct agent *agent)
{
    struct live_trace *live = agent->roster->live;

    return live && agent->part.holding ? hosts_find(&live_record(live)->hosts, agent->part.host) : NULL;
}

static void release_part(struct agent *agent)
{
    part_set_holding(agent, false);
    parts_release_if_free(agent->roster);
}

void part_drop(struct agent *agent, const struct error *error)
{
    struct host *host = part_host(agent);

    if (host)
        live_on_host(agent->roster->live, host, TRACE_FAILED, error);
    if (agent->part.holding)
        release_part(agent);
}

void part_on_poll(struct agent *agent, const struct agent_poll *poll)
{
    struct error error;

    if (text_equal(poll->trace, agent->part.trace)) {
        agent->part.taken = true;
    } else if (agent->part.holding && agent->part.resumed) {
        error_set(&error, ERROR_INTERRUPTED, "pathprof stopped before the start had reached the job");
        part_drop(agent, &error);
    }
}

json_t *part_next_order(const struct agent *agent, const struct agent_poll *poll, int64_t *start_us)
{
    const struct part *part = &agent->part;
    const bool has_it = text_equal(poll->trace, part->trace);

    if (part_host(agent) && !part->taken) {
        json_t *order = json_deep_copy(agent->roster->start_order); /* it goes to another thread */

        json_object_set_new(order, "host", json_string(part->host));
        *start_us = agent->roster->start_us;
        return order;
    }
    /* A trace that we have given up, or know nothing of, must not run on in the job. */
    if (!part->holding && poll->trace && text_equal(poll->action, "start") &&
        (!has_it || part->order >= ORDER_CANCEL))
        return json_pack("{ss ss}", "trace", poll->trace, "action", "cancel");
    if (!part->holding || part->order == ORDER_RUN)
        return NULL;

    const char *action = part->order == ORDER_STOP ? "stop" : "cancel";

    return has_it && text_equal(poll->action, action)
               ? NULL
               : json_pack("{ss ss}", "trace", part->trace, "action", action);
}

void part_apply_report(struct live_trace *live, struct host *host, const struct agent_report *report,
                       enum trace_state state)
{
    FOREACH_ITEM(warning, report->warnings) {
        if (text_is_name(json_get_text(warning, "code")) &&
            json_array_size(live_record(live)->warnings) < MOST_WARNINGS)
            live_on_warning(live, json_get_text(warning, "code"), json_get_text(warning, "message"));
    }
    live_on_host(live, host, state, &report->error);
}

static void update_host(struct live_trace *live, struct host *host, const struct agent_report *report)
{
    const struct trace *trace = live_record(live);
    AUTO_FREE char *file = host_file_name(host->name);
    struct error error;

    if (report->own_file && !trace->owns_files)
        text_replace(&host->file, report->own_file);
    if (report->folder_unknown)
        live_on_folder_unknown(live);
    if (report->state == TRACE_SUCCEEDED && trace->owns_files && !file_list_find(&trace->files, file)) {
        error_set(&error, ERROR_NO_FILES, "the agent reported success, but uploaded no file");
        live_on_host(live, host, TRACE_FAILED, &error);
    }
    part_apply_report(live, host, report, report->state);
}

void part_on_report(struct agent *agent, const struct agent_report *report)
{
    struct host *host = part_host(agent);

    if (!agent->part.holding || !text_equal(report->trace, agent->part.trace))
        return;
    agent->part.taken = true;
    if (host)
        update_host(agent->roster->live, host, report);
    if (trace_state_ended(report->state))
        release_part(agent);
}
