/* The targets at the service's start and end: those of --target, and what the last process left. */
#include "capture/targets/agents/agents.h"
#include "capture/targets/chronicle.h"
#include "capture/targets/drivers/capture.h"

static const struct remote_driver *const drivers[] = {
    [SCHEME_GRPC] = &grpc_driver, [SCHEME_GRPC_DNS] = &grpc_driver,  [SCHEME_HTTP] = &http_driver,
    [SCHEME_IFRT] = &ifrt_driver, [SCHEME_IFRT_ALTS] = &ifrt_driver,
};

static int configure(struct targets *targets, const char *text, struct error *error)
{
    AUTO_ADDRESS struct address *address = NULL;

    if (address_parse(text, &address, error) < 0)
        return -1;

    const struct remote_driver *remote = drivers[address->scheme];
    const char *name = address->name;

    if (targets_find(targets, name))
        return FAIL(error, ERROR_INVALID_REQUEST, "two targets are named \"%s\"; write each as NAME=URL",
                    name);
    if (remote == &ifrt_driver && !engine_config(targets->engine)->allow_proxy_session)
        return FAIL_HINT(
            error, ERROR_INVALID_REQUEST,
            "Use the agent, or pass --allow-proxy-session if this proxy admits another client.",
            "a Pathways proxy may serve only its job, and the end of our session could restart the workers");
    if (remote->warm_up)
        remote->warm_up();
    target_new(targets, name, &remote->driver, TAKE(address));
    return 0;
}

static void check_samples(void *context, const struct trace *trace, const json_t *digest)
{
    const struct targets *targets = context;
    const struct target *target = trace->by_agents ? targets_find(targets, trace->target) : NULL;

    if (target && target->health && roster_connected_count(target->roster) > 0)
        job_on_trace(target->health, digest, targets_now_ms(targets));
}

int targets_configure(struct targets *targets, struct engine *engine, struct error *error)
{
    targets->engine = engine;
    targets->wall_offset_ms = clock_wall_ms() - clock_now_ms();
    engine_on_digest(engine, check_samples, targets);
    FOREACH_ITEM(text, engine_config(engine)->targets) {
        if (configure(targets, json_string_value(text), error) < 0)
            return FAIL_IN(error, "--target %s", json_string_value(text));
    }
    return 0;
}

static struct schedule *find_schedule(void *context, const struct trace *trace)
{
    struct targets *targets = context;
    struct target *target = targets_find(targets, trace->target);

    if (!target && trace->by_agents)
        target = agents_expect(targets, trace->target, trace->pathways);
    return target && (target->roster != NULL) == trace->by_agents ? target->schedule : NULL;
}

/* One whose name a --target has taken meanwhile stays as it is, until that is free again. */
static int resume_attempts(struct targets *targets, struct error *error)
{
    json_auto_t *attempts = NULL;

    if (store_live_attempts(engine_store(targets->engine), &attempts, error) < 0)
        return -1;
    FOREACH_ITEM(row, attempts) {
        const char *attempt = "", *run = "", *name = "";

        json_unpack(row, "[sss]", &attempt, &run, &name);

        struct target *target =
            targets_find(targets, name) ? targets_find(targets, name) : agents_expect(targets, name, false);

        if (target && target->roster && chronicle_resume(target, attempt, run, error) < 0)
            return -1;
    }
    return 0;
}

int targets_recover(struct targets *targets, struct error *error)
{
    /* Incidents that were left open end, unless their attempt is taken up again. */
    if (store_incidents_end_strays(engine_store(targets->engine), error) < 0 ||
        recover_traces(targets->engine, find_schedule, targets, error) < 0)
        return -1;
    thinning_wake(targets);
    return agents_expect_remembered(targets, error) < 0 ? -1 : resume_attempts(targets, error);
}

void targets_clear(struct targets *targets)
{
    while (targets->first)
        agents_free_target(targets->first);
    if (targets->engine)
        thinning_stop(targets);
}
