#include "capture/targets/targets.h"

#include <stdlib.h>

#include "capture/targets/agents/agents.h"
#include "capture/targets/chronicle.h"
#include "capture/targets/drivers/capture.h"
#include "capture/targets/incidents.h"
#include "capture/targets/thinning.h"
#include "core/base/clock.h"
#include "core/base/log.h"

#define DEFAULT_NAME "default"

enum {
    MOST_TARGETS = 1024,
    MOST_NAMES_IN_A_MESSAGE = 12,
};

static const struct remote_driver *const drivers[] = {
    [SCHEME_GRPC] = &grpc_driver, [SCHEME_GRPC_DNS] = &grpc_driver,  [SCHEME_HTTP] = &http_driver,
    [SCHEME_IFRT] = &ifrt_driver, [SCHEME_IFRT_ALTS] = &ifrt_driver,
};

static struct target *target_new(struct targets *targets, const char *name, const struct driver *driver,
                                 struct address *address)
{
    struct target *target = NEW(struct target);

    TEXT_PRINT(target->name, "%s", name);
    target->targets = targets;
    target->address = address;
    target->schedule =
        schedule_new(targets->engine, target->name, driver, target, address && address->job_writes);
    HASH_ADD_STR(targets->first, name, target);
    return target;
}

void target_free(struct target *target)
{
    roster_free(target->roster);
    schedule_free(target->schedule);
    HASH_DEL(target->targets->first, target);
    address_release(&target->address);
    free(target);
}

void targets_clear(struct targets *targets)
{
    while (targets->first)
        target_free(targets->first);
    if (targets->engine)
        thinning_stop(targets);
}

struct target *targets_find(const struct targets *targets, const char *name)
{
    struct target *target;

    HASH_FIND_STR(targets->first, name, target);
    return target;
}

int targets_get(const struct targets *targets, const char *name, struct target **out, struct error *error)
{
    *out = targets_find(targets, name);
    return *out
               ? 0
               : FAIL(error, ERROR_NOT_FOUND, "there is no target \"%.130s\"; GET /targets lists them", name);
}

static bool is_disconnected(const struct target *target)
{
    return schedule_state(target->schedule) == TARGET_DISCONNECTED && !roster_is_starting(target->roster);
}

/* An attempt that stayed live in the database would bring the target back at the next start. */
static void forget(struct target *target)
{
    job_end_attempt(target->health, targets_now_ms(target->targets));
    target_free(target);
}

static bool forget_longest_gone(struct targets *targets)
{
    struct target *oldest = NULL;

    FOREACH_TARGET(target, targets) {
        if (is_disconnected(target) && !schedule_has_traces(target->schedule) &&
            (!oldest || target->last_seen_ms < oldest->last_seen_ms))
            oldest = target;
    }
    if (oldest)
        forget(oldest);
    return oldest != NULL;
}

int targets_add(struct targets *targets, const char *name, const struct driver *driver, struct target **out,
                struct error *error)
{
    if (HASH_COUNT(targets->first) < MOST_TARGETS || forget_longest_gone(targets)) {
        *out = target_new(targets, name, driver, NULL);
        return 0;
    }
    error_set(error, ERROR_QUEUE_FULL, "the target %s is refused: %d others are in use, which is the most",
              name, MOST_TARGETS);
    error_hint(error, "Run another pathprof for further jobs.");
    if (!targets->complained_ms || clock_now_ms() > targets->complained_ms + MINUTE_MS) {
        targets->complained_ms = clock_now_ms();
        log_failure(LOG_LEVEL_WARNING, "a job cannot connect", error);
    }
    return -1;
}

int targets_forget(struct targets *targets, const char *name, struct error *error)
{
    struct target *target;

    if (targets_get(targets, name, &target, error) < 0)
        return -1;
    if (target->address)
        return FAIL(error, ERROR_WRONG_STATE, "target %s comes from --target; take it out there and restart",
                    name);
    if (!is_disconnected(target))
        return FAIL(error, ERROR_WRONG_STATE,
                    "target %s is connected, and would be back at once; end its job first", name);
    if (schedule_has_traces(target->schedule))
        return FAIL(error, ERROR_WRONG_STATE,
                    "target %s has traces that have not ended; wait for them, or cancel them first", name);
    roster_expect_no_more(target->roster);
    forget(target);
    return 0;
}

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

static struct schedule *find_schedule(void *context, const struct trace *trace)
{
    struct targets *targets = context;
    struct target *target = targets_find(targets, trace->target);

    if (!target && trace->by_agents)
        target = agents_expect(targets, trace->target, trace->pathways);
    return target && (target->roster != NULL) == trace->by_agents ? target->schedule : NULL;
}

int64_t targets_now_ms(const struct targets *targets)
{
    return clock_now_ms() + targets->wall_offset_ms;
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
    size_t index;
    json_t *text;

    targets->engine = engine;
    targets->wall_offset_ms = clock_wall_ms() - clock_now_ms();
    engine_on_digest(engine, check_samples, targets);
    json_array_foreach(engine_config(engine)->targets, index, text) {
        if (configure(targets, json_string_value(text), error) < 0)
            return FAIL_IN(error, "--target %s", json_string_value(text));
    }
    return 0;
}

/* One whose name a --target has taken meanwhile stays as it is, until that is free again. */
static int resume_attempts(struct targets *targets, struct error *error)
{
    json_auto_t *attempts = NULL;
    json_t *row;
    size_t index;

    if (store_live_attempts(engine_store(targets->engine), &attempts, error) < 0)
        return -1;
    json_array_foreach(attempts, index, row) {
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
    if (incidents_recover(targets, error) < 0 ||
        recover_traces(targets->engine, find_schedule, targets, error) < 0)
        return -1;
    thinning_wake(targets);
    return agents_expect_remembered(targets, error) < 0 ? -1 : resume_attempts(targets, error);
}

/* One that is expected back after a restart of the service counts as there. */
static bool is_there(const struct target *target)
{
    return !is_disconnected(target) || roster_is_expected(target->roster);
}

static struct target *choose_unnamed(const struct targets *targets, bool can_wait)
{
    struct target *usual = targets_find(targets, DEFAULT_NAME), *only = NULL;

    if (HASH_COUNT(targets->first) == 1)
        return targets->first;
    if (usual && (can_wait || is_there(usual)))
        return usual;
    FOREACH_TARGET(target, targets) {
        if (is_there(target) && only)
            return usual;
        only = is_there(target) ? target : only;
    }
    return only ? only : usual;
}

/* Those that can be traced come first, since a long list is cut. */
static char *list_names(const struct targets *targets)
{
    struct buffer names = {0};
    size_t count = 0;

    for (int there = 1; there >= 0; there--) {
        FOREACH_TARGET(target, targets) {
            if (is_there(target) == there && count++ < MOST_NAMES_IN_A_MESSAGE)
                buffer_print(&names, "%s%s", names.size ? ", " : "", target->name);
        }
    }
    if (count > MOST_NAMES_IN_A_MESSAGE)
        buffer_print(&names, ", and the others of GET /targets");
    return names.data;
}

int targets_choose(const struct targets *targets, const char *name, bool can_wait, struct target **out,
                   struct error *error)
{
    *out = name ? targets_find(targets, name) : choose_unnamed(targets, can_wait);
    if (*out)
        return 0;
    if (!targets->first)
        return FAIL_HINT(
            error, ERROR_UNKNOWN_TARGET,
            "Run the job with the agent (python -m pathprof train.py), or start pathprof with "
            "--target. If JAX runs in a child process of the job, call pathprof.attach() in that child.",
            "there is no target yet");

    AUTO_FREE char *names = list_names(targets);

    return FAIL(error, ERROR_UNKNOWN_TARGET, "there is no target \"%s\"; set target to one of: %s",
                name ? name : DEFAULT_NAME, names);
}

json_t *target_to_json(const struct target *target, bool details)
{
    static const char *const states[] = {"ready", "busy", "draining", "disconnected"};
    const struct schedule *schedule = target->schedule;
    const struct driver *driver = schedule_driver(schedule);
    json_t *hosts = target->address ? json_array() : roster_connected_hosts(target->roster);
    const double step_ms = round(job_judgement(target->health)->step_ms * 1000) / 1000;

    for (size_t i = 0; target->address && i < target->address->host_count; i++)
        json_array_append_new(hosts, json_text(target->address->hosts[i]));

    json_t *json = json_pack(
        "{ss ss sb ss so ss? so so so}", "name", target->name, "kind", driver->kind, "pathways",
        driver->pathways, "state",
        roster_is_starting(target->roster) ? "starting" : states[schedule_state(schedule)], "hosts", hosts,
        "active_trace", schedule_active_trace(schedule), "last_seen", time_to_json(target->last_seen_ms),
        "last_error", error_to_json(schedule_last_error(schedule)), "step_ms",
        step_ms > 0 && json_array_size(hosts) > 0 ? json_real(step_ms) : json_null());

    json_object_set_new(json, "run", json_text(chronicle_run(target)));
    job_describe(target->health, details, targets_now_ms(target->targets), json);
    return json;
}

json_t *targets_to_json(const struct targets *targets)
{
    json_t *list = json_array();

    FOREACH_TARGET(target, targets) {
        json_array_append_new(list, target_to_json(target, false));
    }
    return list;
}
