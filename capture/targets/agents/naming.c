/* Jobs that have no name for their target all ask for "default". The first gets that, and any other that runs
 * at the same time "default-2" and so on. Their agents never learn of it. */
#include "capture/targets/agents/roster.h"

/* The hosts of a job start JAX together, so a process that began this much later is another job's. */
#define TOGETHER_MS (2 * MINUTE_MS)

static bool is_for_the_unnamed(const struct target *target)
{
    const char *number = target->name + strlen(DEFAULT_TARGET);

    return target->roster && text_starts(target->name, DEFAULT_TARGET) &&
           (!*number || (*number == '-' && number[1] && !number[1 + strspn(number + 1, "0123456789")]));
}

static const struct recorded_host *recorded_in(const struct target *target, const char *agent)
{
    const struct recorded_host *host = recording_find(job_recording(target->health), agent);

    return host && host->presence != SEEN_MOVED ? host : NULL;
}

static bool has_enrolled(const struct target *target, const char *agent)
{
    return roster_find(target, agent) || job_has_outlived(target->health, agent) ||
           (recorded_in(target, agent) && recorded_in(target, agent)->has_enrolled);
}

static bool has_job(const struct target *target, const struct agent_identity *from)
{
    return text_equal(job_recording(target->health)->job, from->job_name ? from->job_name : "");
}

/* What is left of a failed attempt is about to go, and keeps no place. */
static bool is_vacant(const struct target *target)
{
    MAP_FOREACH(agent, target->roster->agents) {
        if (agent_is_present(agent) && !job_has_outlived(target->health, agent->id))
            return job_judgement(target->health)->has_failed;
    }
    return !job_is_awaited(target->health) || job_recording(target->health)->host_count == 0;
}

static bool has_place_for(const struct target *target, const struct agent_identity *from, int64_t age_ms)
{
    const struct roster *roster = target->roster;

    if (roster->connected == 0 || !has_job(target, from))
        return false;
    if (!from->run)
        return !roster_has_all_hosts(roster);
    return text_equal(roster->run, from->run) && roster_has_place(roster, from) &&
           (from->count == 1 || age_ms == 0 || roster_at(roster, identity_index(from)) ||
            clock_now_ms() - age_ms < roster->expected_until_ms + TOGETHER_MS);
}

/* How well a target suits a process that none has enrolled, or 0. */
static int fit_of(const struct target *target, const struct agent_identity *from, int64_t age_ms)
{
    const bool is_home = recorded_in(target, from->agent) != NULL;

    if (from->family && json_object_get(target->roster->families, from->family) &&
        target->roster->connected > 0 && (!from->run || text_equal(target->roster->run, from->run)))
        return 8;
    if (has_place_for(target, from, age_ms))
        return from->run || is_home ? 6 + is_home : 2;
    if (!is_vacant(target) && !(job_is_awaited(target->health) && target->roster->connected == 0))
        return 0;
    if (is_home)
        return 5;
    if (target->roster->starters && (from->run || !has_job(target, from)))
        return 0;
    if (from->job_name && *from->job_name && has_job(target, from))
        return 4;
    return target->roster->starters ? 3 : 1;
}

static void choose_new_name(const struct targets *targets, char name[TEXT_NAME_SIZE])
{
    text_print(name, TEXT_NAME_SIZE, DEFAULT_TARGET);
    for (int number = 2; targets_find(targets, name); number++)
        text_print(name, TEXT_NAME_SIZE, DEFAULT_TARGET "-%d", number);
}

static const struct target *choose(const struct targets *targets, const struct agent_identity *from,
                                   int64_t age_ms)
{
    const struct target *best = NULL;
    int best_fit = 0;

    FOREACH_TARGET(target, targets) {
        if (is_for_the_unnamed(target) && has_enrolled(target, from->agent))
            return target;
    }
    FOREACH_TARGET(target, targets) {
        const int fit = is_for_the_unnamed(target) ? fit_of(target, from, age_ms) : 0;

        if (fit > best_fit || (fit && fit == best_fit && strverscmp(target->name, best->name) < 0)) {
            best = target;
            best_fit = fit;
        }
    }
    return best_fit > 1 || targets_find(targets, DEFAULT_TARGET) ? best : NULL;
}

void agents_name_target(struct targets *targets, struct agent_identity *from, int64_t age_ms)
{
    if (!text_equal(from->target, DEFAULT_TARGET) || engine_config(targets->engine)->record ||
        roster_find(targets_find(targets, DEFAULT_TARGET), from->agent))
        return;

    const struct target *chosen = choose(targets, from, age_ms);

    if (chosen)
        TEXT_PRINT(from->given_target, "%s", chosen->name);
    else
        choose_new_name(targets, from->given_target);
    from->target = from->given_target;
    FOREACH_TARGET(target, targets) {
        if (target != chosen && is_for_the_unnamed(target) && recorded_in(target, from->agent))
            lobby_on_move(target->roster, from->agent);
    }
}
