/* Each agent is shown what is wanted of it until it says that it has taken the order. */
#include "capture/targets/agents/agents.h"
#include "capture/targets/targets.h"

static json_t *start_order(const struct capture *capture)
{
    const struct plan *plan = &capture->session.plan;
    const struct options *options = &plan->options;
    const bool raw = json_object_get(capture->trace->request, "profile_request") != NULL;
    json_t *attributes = json_object();

    for (const struct field *field = option_fields; field->name; field++) {
        const json_t *value = json_object_get(plan->options_json, field->name);

        if (field->tags & (CARRIES_TRACING | CARRIES_SWITCHES) && !json_is_null(value))
            json_object_set_new(attributes, field->name, json_deep_copy(value));
    }
    return json_pack("{ss ss sI so? ss? so so? so?}", "trace", plan->id, "action", "start", "duration_ms",
                     (json_int_t)plan->duration_ms, "steps",
                     options->steps ? json_integer(options->steps) : NULL, "log_dir",
                     plan->job_writes ? options->log_dir : NULL, "options", attributes, "max_num_hosts",
                     plan->pathways && options->max_num_hosts ? json_integer(options->max_num_hosts) : NULL,
                     "profile_request", raw ? json_deep_copy(plan->profile_request) : NULL);
}

json_t *agents_next_order(struct engine *engine, const struct agent_poll *poll, int64_t *start_us)
{
    const struct agent *agent = agent_find(target_find(engine, poll->from.target), poll->from.agent);

    if (!agent)
        return NULL;

    const struct capture *capture = agent_capture(agent);
    const bool has_it = text_equal(poll->trace, agent->part.trace);

    if (capture && !agent->part.taken) {
        *start_us = agent->part.start_us;
        return start_order(capture);
    }
    /* A trace that we have given up, or know nothing of, must not run on in the job. */
    if (!agent->part.holding && poll->trace && text_equal(poll->action, "start") &&
        (!has_it || agent->part.order >= ORDER_CANCEL))
        return json_pack("{ss ss}", "trace", poll->trace, "action", "cancel");
    if (!agent->part.holding || agent->part.order == ORDER_RUN)
        return NULL;

    const char *action = agent->part.order == ORDER_STOP ? "stop" : "cancel";

    return has_it && text_equal(poll->action, action)
               ? NULL
               : json_pack("{ss ss}", "trace", agent->part.trace, "action", action);
}
