#include "capture/targets/targets.h"

#include <stdlib.h>

#include "capture/targets/agents/agents.h"
#include "capture/targets/chronicle.h"

#define MOST_NAMES_IN_A_MESSAGE 12

struct target *target_new(struct targets *targets, const char *name, const struct driver *driver,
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
    schedule_free(target->schedule);
    HASH_DEL(target->targets->first, target);
    address_release(&target->address);
    free(target);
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

bool target_is_disconnected(const struct target *target)
{
    return schedule_state(target->schedule) == TARGET_DISCONNECTED && !roster_is_starting(target->roster);
}

/* One that is expected back after a restart of the service counts as there. */
static bool is_there(const struct target *target)
{
    return !target_is_disconnected(target) || roster_is_expected(target->roster);
}

static struct target *choose_unnamed(const struct targets *targets, bool can_wait)
{
    struct target *usual = targets_find(targets, DEFAULT_TARGET), *only = NULL;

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
                name ? name : DEFAULT_TARGET, names);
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
