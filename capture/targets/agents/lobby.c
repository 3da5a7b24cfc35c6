/* Processes that are starting. They cannot be traced, and do not know their place in the job yet, but their
 * facts already say where a start-up hangs or why it failed. */
#include <stdlib.h>

#include "capture/targets/agents/roster.h"

enum {
    HOLD_MS = 3000,
    SILENCE_MS = 120000,
    MOST_STARTERS = 16384,
};

/* Sets the serials of the lobby's polls apart from those of the agent that the process goes on to have. */
#define IN_LOBBY (UINT64_C(1) << 63)

struct starter {
    struct roster *roster;
    char id[TEXT_NAME_SIZE];
    uint64_t polls;
    enum presence_seen fate; /* when the timer fires */
    struct timer timer;
    UT_hash_handle hh;
};

static struct starter *find(const struct roster *roster, const char *id)
{
    struct starter *starter;

    HASH_FIND_STR(roster->starters, id, starter);
    return starter;
}

static void starter_free(struct starter *starter)
{
    engine_clear_timer(starter->roster->engine, &starter->timer);
    HASH_DEL(starter->roster->starters, starter);
    free(starter);
}

static void dismiss(struct starter *starter, enum presence_seen presence)
{
    roster_note_absence(starter->roster, starter->id, presence);
    starter_free(starter);
}

static void meet_fate(void *context)
{
    struct starter *starter = context;

    dismiss(starter, starter->fate);
}

static void await(struct starter *starter, int64_t for_ms, enum presence_seen fate)
{
    starter->fate = fate;
    engine_set_timer(starter->roster->engine, &starter->timer, for_ms, meet_fate, starter);
}

int lobby_on_poll(struct roster *roster, const struct agent_poll *poll, struct poll_ticket *ticket,
                  struct error *error)
{
    const struct speaker speaker = {poll->from.agent, poll->from.host, false, -1, poll->from.job_name};
    struct starter *starter = find(roster, speaker.agent);

    if (roster_find(roster->target, speaker.agent) || roster_has_all_hosts(roster) ||
        (!starter && HASH_COUNT(roster->starters) >= MOST_STARTERS))
        return FAIL(error, ERROR_NAME_TAKEN, "the target \"%s\" has its hosts", poll->from.target);
    if (!starter) {
        starter = NEW(struct starter);
        starter->roster = roster;
        TEXT_PRINT(starter->id, "%s", speaker.agent);
        HASH_ADD_STR(roster->starters, id, starter);
    }
    *ticket = (struct poll_ticket){
        IN_LOBBY | ++starter->polls, roster_hold_ms(roster, poll, HOLD_MS),
        job_hear(roster->target->health, &speaker, &poll->facts, targets_now_ms(roster->target->targets))};
    if (poll->leaving)
        dismiss(starter, SEEN_LEFT);
    else
        await(starter, SILENCE_MS, SEEN_SILENT);
    return 0;
}

void lobby_on_enrolment(struct agent *agent)
{
    struct roster *roster = agent->roster;
    struct starter *starter = find(roster, agent->id);

    if (starter)
        starter_free(starter);
    while (roster->starters && roster_has_all_hosts(roster))
        dismiss(roster->starters, roster->starters->fate == SEEN_HUNG_UP ? SEEN_HUNG_UP : SEEN_ASIDE);
}

void lobby_on_move(struct roster *roster, const char *id)
{
    struct starter *starter = find(roster, id);

    roster_note_absence(roster, id, SEEN_MOVED);
    if (starter)
        starter_free(starter);
}

bool lobby_on_hang_up(const struct target *target, const char *id, uint64_t serial)
{
    struct starter *starter = target && target->roster ? find(target->roster, id) : NULL;

    if (starter && serial == (IN_LOBBY | starter->polls)) {
        roster_note_absence(starter->roster, id, SEEN_CLOSING);
        await(starter, AGENT_RECONNECT_MS, SEEN_HUNG_UP);
    }
    return serial & IN_LOBBY;
}

void lobby_free(struct roster *roster)
{
    while (roster->starters)
        starter_free(roster->starters);
}
