/* The agents that are the hosts of one target. Only the files of this folder may include this. */
#pragma once

#include <sys/queue.h>

#include "capture/engine/live.h"
#include "capture/targets/agents/agents.h"
#include "core/base/clock.h"

/* How long an agent that has lost its connection is given to make another. */
#define AGENT_RECONNECT_MS (10 * SECOND_MS)

/* How long a target, or an agent that is lost, is kept after its last message. */
#define ROSTER_EXPIRY_MS HOUR_MS

/* The longest that a poll is held while a rule waits for slow steps, or the job's pace is in doubt. */
#define WATCHFUL_HOLD_MS SECOND_MS

enum presence {
    AGENT_EXPECTED, /* known only from the database: it has not been heard since the restart */
    AGENT_CONNECTED,
    AGENT_QUIET,   /* it has not polled for a while, so it is not offered a trace */
    AGENT_HUNG_UP, /* it has a moment to come back */
    AGENT_LOST,    /* it is kept only so that a trace can name the host that is missing */
};

/* An agent's part in the latest trace that we ordered. */
struct part {
    char trace[TRACE_ID_SIZE];
    char host[TEXT_NAME_SIZE]; /* its name among the trace's hosts */
    enum order order;
    bool resumed; /* the start is from before a restart, so it is never sent */
    bool taken;   /* the agent has the start */
    bool holding; /* its profiler is not known to be free of the trace */
};

struct agent {
    struct roster *roster;
    char id[TEXT_NAME_SIZE];
    char *host;
    int64_t index; /* among the job's processes, or -1 if they are not numbered */
    int64_t count;
    enum presence presence;
    int64_t heard_ms;
    uint64_t polls;
    struct timer review;
    struct part part;
    struct own_host *own;   /* its part in a trace that the job is taking by itself, or NULL */
    int64_t incoming_bytes; /* of the file that it has announced */
    unsigned offers;
    struct debt {
        struct question *question; /* or NULL */
        bool taken;
    } owes[QUESTION_KIND_COUNT];
    UT_hash_handle hh, by_index;
};

struct roster {
    struct target *target;
    struct engine *engine;
    struct agent *agents, *by_index;
    bool sorted;           /* agents are in the order of their indices */
    struct agent *speaker; /* hosts step together, so a rule needs only this one to report often */
    char *run;
    json_t *families; /* of its agents, as keys */
    int64_t count;    /* of the job's hosts, as the newest of them says */
    size_t connected, holding;
    int64_t expected_until_ms; /* the job has just connected, or was here before the restart */
    int64_t remembered_ms;     /* when its name was last put on disk */
    struct timer expiry;

    /* The trace that we ordered, while the agents have it. */
    struct live_trace *live;
    json_t *start_order;
    int64_t start_us;

    TAILQ_HEAD(, own_trace) own_traces;

    struct starter *starters;
    struct timer health_review;
    struct question *stacks_question; /* or NULL */
};

/* Below messages.c and naming.c, each file calls only those that follow it here. */

/* admission.c: notes a message from an agent, and admits the agent if it is new. */
int admit_agent(struct targets *targets, const struct agent_identity *from, struct agent **out,
                struct error *error);

/* lifetime.c */

/* Finds or makes the target, and keeps it for another while. */
int roster_for(struct targets *targets, const struct agent_identity *from, struct roster **out,
               struct error *error);

/* Has the target expected back if the service restarts soon. */
void roster_remember(struct roster *roster);

/* driver.c */

const struct driver *agent_driver(bool pathways);

/* presence.c */

struct agent *agent_new(struct roster *roster, const char *id, const char *host);
void agent_free(struct agent *agent);

/* The agent of a stored trace's host. */
struct agent *agent_expect(struct roster *roster, const struct host *host);

/* Unless it has one, or another agent has that one. */
void agent_give_index(struct agent *agent, int64_t index);
void agent_connect(struct agent *agent);
void agent_hang_up(struct agent *agent);

/* These two free it. */
void agent_dismiss(struct agent *agent, const char *reason);
void agent_leave(struct agent *agent);

/* own_traces.c */

/* Returns as agents_on_report() does. */
int own_on_report(struct agent *agent, const struct agent_report *report, struct error *error);

/* Ends the agent's part, if it has one, as a failure. */
void own_drop(struct agent *agent, const struct error *error);

/* The agent that is taking part in a trace of the job's own under this id, with the trace and its host. */
struct agent *own_find(const struct targets *targets, const char *alias, struct live_trace **live,
                       struct host **host);

/* The id of a trace that the job is taking by itself, or NULL. */
const char *own_trace_running(const struct roster *roster);

void own_resume(struct roster *roster, struct live_trace *live);
void own_abandon(struct roster *roster, struct live_trace *live);
void own_traces_free(struct roster *roster);

/* parts.c */

void part_give(struct agent *agent, struct live_trace *live, const struct host *host, bool resumed);
void part_set_holding(struct agent *agent, bool holding);

/* Give our trace back to the engine: at once, or if no agent holds it. */
void parts_release_trace(struct roster *roster);
void parts_release_if_free(struct roster *roster);

/* The agent's host in our trace, while the agent is still working on that. Else NULL. */
struct host *part_host(const struct agent *agent);

/* Ends the agent's part, if it has one, as a failure. */
void part_drop(struct agent *agent, const struct error *error);
void part_on_poll(struct agent *agent, const struct agent_poll *poll);
void part_on_report(struct agent *agent, const struct agent_report *report);
json_t *part_next_order(const struct agent *agent, const struct agent_poll *poll, int64_t *start_us);

/* Applies what every report has, whoever began the trace. */
void part_apply_report(struct live_trace *live, struct host *host, const struct agent_report *report,
                       enum trace_state state);

/* lobby.c */

int lobby_on_poll(struct roster *roster, const struct agent_poll *poll, struct poll_ticket *ticket,
                  struct error *error);

/* If the job now has all its hosts, the others that are starting are none of them. */
void lobby_on_enrolment(struct agent *agent);

/* The process has turned out to be of another target. */
void lobby_on_move(struct roster *roster, const char *id);

/* False if the serial is of no poll in the lobby. */
bool lobby_on_hang_up(const struct target *target, const char *id, uint64_t serial);
void lobby_free(struct roster *roster);

/* questions.c */

/* As ask_arrays in struct job_owner. */
void questions_ask_arrays(void *target, const char *id);
void questions_on_poll(struct agent *agent, const struct agent_poll *poll);

/* Ends the wait for one agent's answers, or for those of all. */
void questions_drop(struct agent *agent);
void questions_free(struct roster *roster);

/* roster.c */

/* Each gives NULL if there is none. target may be NULL, or have no agents. */
struct agent *roster_find(const struct target *target, const char *id);
struct agent *roster_at(const struct roster *roster, int64_t index);

static inline struct agent *roster_find_sender(const struct targets *targets,
                                               const struct agent_identity *from)
{
    return roster_find(targets_find(targets, from->target), from->agent);
}

void roster_check(const struct roster *roster);
void roster_sort(struct roster *roster);
bool roster_has_all_hosts(const struct roster *roster);

/* A restarted process takes its predecessor's place. A twin of a live one belongs to another job. */
bool roster_has_place(const struct roster *roster, const struct agent_identity *from);

/* Tells the job's health. */
void roster_note_absence(const struct roster *roster, const char *id, enum presence_seen presence);

/* How long a poll may be held, at most usual_ms. */
int64_t roster_hold_ms(const struct roster *roster, const struct agent_poll *poll, int64_t usual_ms);

/* Whether another process must keep off its place. */
bool agent_is_present(const struct agent *agent);

/* Whether the job should have this host, though its agent may be absent. */
bool agent_is_of_the_job(const struct agent *agent);

/* The index that its agent is to have. */
int64_t identity_index(const struct agent_identity *from);
bool identity_is_on_pathways(const struct agent_identity *from);
int identity_refuse(const struct agent_identity *from, const char *holder, struct error *error);
