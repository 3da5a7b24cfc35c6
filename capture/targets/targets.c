#include "capture/targets/targets.h"

#include <stdlib.h>
#include <sys/param.h>

#include "capture/engine/capture.h"
#include "capture/targets/agents/agents.h"

static const struct driver *const drivers[] = {
    [SCHEME_GRPC] = &grpc_driver, [SCHEME_GRPC_DNS] = &grpc_driver,  [SCHEME_HTTP] = &http_driver,
    [SCHEME_IFRT] = &ifrt_driver, [SCHEME_IFRT_ALTS] = &ifrt_driver,
};

struct target *target_new(struct engine *engine, const char *name, const struct driver *driver)
{
    struct target *target = NEW(struct target);

    TEXT_PRINT(target->name, "%s", name);
    target->engine = engine;
    target->driver = driver;
    TAILQ_INIT(&target->queue);
    TAILQ_INIT(&target->agents);
    TAILQ_INSERT_TAIL(&engine->targets, target, link);
    engine->target_count++;
    return target;
}

void target_free(struct target *target)
{
    struct engine *engine = target->engine;

    agents_free(target);
    loop_clear_timer(engine->loop, &target->wake);
    TAILQ_REMOVE(&engine->targets, target, link);
    engine->target_count--;
    address_release(&target->address);
    free(target->run);
    free(target);
}

void targets_free(struct engine *engine)
{
    while (!TAILQ_EMPTY(&engine->targets))
        target_free(TAILQ_FIRST(&engine->targets));
}

static int configure(struct engine *engine, const char *text, struct error *error)
{
    AUTO_ADDRESS struct address *address = NULL;

    if (address_parse(text, &address, error) < 0)
        return -1;

    const struct driver *driver = drivers[address->scheme];

    if (target_find(engine, address->name))
        return FAIL(error, ERROR_INVALID_REQUEST, "two targets are named \"%s\"; write each as NAME=URL",
                    address->name);
    if (driver == &ifrt_driver && !engine->config.allow_proxy_session)
        return FAIL_HINT(
            error, ERROR_INVALID_REQUEST,
            "Use the agent, or pass --allow-proxy-session if this proxy admits another client.",
            "a Pathways proxy may serve only its job, and the end of our session could restart the workers");
    if (driver->warm_up)
        driver->warm_up();

    struct target *target = target_new(engine, address->name, driver);

    target->address = TAKE(address);
    return 0;
}

int targets_configure(struct engine *engine, struct error *error)
{
    size_t index;
    json_t *text;

    json_array_foreach(engine->config.targets, index, text) {
        if (configure(engine, json_string_value(text), error) < 0)
            return FAIL_IN(error, "--target %s", json_string_value(text));
    }
    return 0;
}

struct target *target_find(const struct engine *engine, const char *name)
{
    struct target *target;

    TAILQ_FOREACH(target, &engine->targets, link) {
        if (text_equal(target->name, name))
            break;
    }
    return target;
}

int target_choose(const struct engine *engine, const char *name, struct target **out, struct error *error)
{
    AUTO_BUFFER struct buffer names = {0};
    struct target *target = !name && engine->target_count == 1 ? TAILQ_FIRST(&engine->targets)
                                                               : target_find(engine, name ? name : "default");

    if (target) {
        *out = target;
        return 0;
    }
    if (engine->target_count == 0)
        return FAIL_HINT(
            error, ERROR_UNKNOWN_TARGET,
            "Run the job with the agent (python -m pathprof train.py), or start pathprof with --target.",
            "there is no target yet");
    TAILQ_FOREACH(target, &engine->targets, link) {
        buffer_print(&names, "%s%s", names.size ? ", " : "", target->name);
    }
    return FAIL(error, ERROR_UNKNOWN_TARGET, "there is no target \"%s\"; set target to one of: %s",
                name ? name : "default", names.data);
}

const char *target_active_trace(const struct target *target)
{
    if (target->active && !capture_has_ended(target->active))
        return target->active->trace->id;
    return agents_own_trace(target);
}

enum target_state target_state(const struct target *target)
{
    if (!target->address && !agents_any_connected(target))
        return TARGET_DISCONNECTED;
    if (target_active_trace(target))
        return TARGET_BUSY;
    return target->active || clock_now_ms() < target->draining_until_ms ? TARGET_DRAINING : TARGET_READY;
}

bool target_is_taken(const struct target *target)
{
    const enum target_state state = target_state(target);
    const struct capture *next = TAILQ_FIRST(&target->queue);

    return state == TARGET_BUSY || state == TARGET_DRAINING ||
           (state == TARGET_READY && next && next->due_ms <= clock_now_ms());
}

int64_t target_free_in_ms(const struct target *target)
{
    const struct capture *active = target->active;

    if (!active || active->trace->state != TRACE_RUNNING)
        return 0;
    return MAX(active->began_ms + json_get_integer(active->trace->options, "duration_ms") - clock_now_ms(),
               0);
}

static void dispatch(void *context);

static void wake_at(struct target *target, int64_t due_ms)
{
    if (!target->wake.position || due_ms < target->wake.due_ms)
        loop_set_timer(target->engine->loop, &target->wake, due_ms, dispatch, target);
}

void target_wake(struct target *target)
{
    wake_at(target, 0);
}

/* Fails the traces that are due and did not ask to wait. */
static void turn_away(struct target *target, int64_t now_ms)
{
    struct capture *capture = TAILQ_FIRST(&target->queue);
    const int64_t patience_ends_ms = target->engine->booted_ms + AGENT_RECONNECT_MS;
    struct error error;

    if (!target->last_seen_ms && now_ms < patience_ends_ms) {
        wake_at(target, patience_ends_ms);
        return;
    }
    error_set(&error, ERROR_TARGET_UNREACHABLE, "the job's agent is not connected");
    error_hint(&error, "Check that the job is running, or set queue to wait for it.");
    for (struct capture *next; capture && capture->due_ms <= now_ms; capture = next) {
        next = TAILQ_NEXT(capture, in_queue);
        capture->held_up = true;
        if (!json_get_boolean(capture->trace->request, "queue"))
            capture_fail(capture, &error);
    }
    if (capture)
        wake_at(target, capture->due_ms);
}

static void dispatch(void *context)
{
    struct target *target = context;
    struct capture *next = TAILQ_FIRST(&target->queue);
    const int64_t now_ms = clock_now_ms();

    if (!next || target->engine->winding_down)
        return;

    const enum target_state state = target_state(target);

    if (next->due_ms > now_ms) {
        wake_at(target, next->due_ms);
    } else if (state == TARGET_DISCONNECTED) {
        turn_away(target, now_ms);
    } else if (state == TARGET_READY && agents_are_gathering(target)) {
        wake_at(target, target->gathering_until_ms);
    } else if (state == TARGET_READY) {
        capture_begin(next);
    } else {
        next->held_up = true;
        if (now_ms < target->draining_until_ms)
            wake_at(target, target->draining_until_ms);
    }
}

void target_enqueue(struct target *target, struct capture *capture, int64_t due_ms)
{
    struct capture *before = TAILQ_LAST(&target->queue, captures);

    capture->due_ms = due_ms;
    while (before && before->due_ms > due_ms)
        before = TAILQ_PREV(before, captures, in_queue);
    if (before)
        TAILQ_INSERT_AFTER(&target->queue, before, capture, in_queue);
    else
        TAILQ_INSERT_HEAD(&target->queue, capture, in_queue);
    target_wake(target);
}

void target_dequeue(struct target *target, struct capture *capture)
{
    if (capture->in_queue.tqe_prev)
        TAILQ_REMOVE(&target->queue, capture, in_queue);
    capture->in_queue.tqe_prev = NULL;
    target_wake(target);
}

void target_forget(struct target *target, struct capture *capture)
{
    if (target->active == capture)
        target->active = NULL;
    target_dequeue(target, capture);
}

static json_t *target_to_json(const struct target *target)
{
    static const char *const states[] = {"ready", "busy", "draining", "disconnected"};
    json_t *hosts = target->address ? json_array() : agents_connected_hosts(target);
    const double step_ms = step_times_current(&target->steps);

    for (size_t i = 0; target->address && i < target->address->host_count; i++)
        json_array_append_new(hosts, json_text(target->address->hosts[i]));
    return json_pack("{ss ss sb ss so ss? so so so}", "name", target->name, "kind", target->driver->kind,
                     "pathways", target->driver->pathways, "state", states[target_state(target)], "hosts",
                     hosts, "active_trace", target_active_trace(target), "last_seen",
                     time_to_json(target->last_seen_ms), "last_error", error_to_json(&target->last_error),
                     "step_ms", step_ms > 0 && json_array_size(hosts) > 0 ? json_real(step_ms) : json_null());
}

json_t *targets_to_json(const struct engine *engine)
{
    json_t *list = json_array();
    const struct target *target;

    TAILQ_FOREACH(target, &engine->targets, link) {
        json_array_append_new(list, target_to_json(target));
    }
    return list;
}
