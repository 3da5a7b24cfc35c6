/* The agents that are the hosts of a target. roster.c knows who is there, drivers/agent.c runs our
 * traces through them, and job_traces.c records the job's own. */
#pragma once

#include "capture/engine/state.h"
#include "capture/targets/agents/events.h"

/* How long an agent that has lost its connection is given to make another. */
#define AGENT_RECONNECT_MS (10 * SECOND_MS)

struct agent {
    struct target *target;
    char id[TEXT_NAME_SIZE];
    char *host;
    int64_t index;
    int64_t heard_ms;
    uint64_t polls;
    bool hung_up;
    bool remembered; /* known only from the database: it has not been heard since the restart */

    /* Its part in our latest trace. */
    struct {
        char trace[TRACE_ID_SIZE];
        char role[TEXT_NAME_SIZE]; /* its name among the trace's hosts */
        enum order order;
        int64_t start_us;
        bool taken;   /* it has the start */
        bool holding; /* its profiler is not known to be free of the trace */
        int64_t incoming_bytes;
    } part;

    char own_trace[TRACE_ID_SIZE]; /* what the job itself is tracing, or "" */
    TAILQ_ENTRY(agent) link;
};

/* roster.c */

/* A target whose agents are expected back after a restart. */
struct target *agents_expect(struct engine *engine, const char *name, const char *backend);
int agents_expect_remembered(struct engine *engine, struct error *error);
struct agent *agent_remember(struct target *target, const char *id, const char *host);
struct agent *agent_find(const struct target *target, const char *id);
void agents_free(struct target *target);

bool agent_is_connected(const struct agent *agent);
bool agents_any_connected(const struct target *target);

/* Whether some of a job's hosts have just connected, and the rest are likely to. */
bool agents_are_gathering(const struct target *target);
json_t *agents_connected_hosts(const struct target *target);

/* drivers/agent.c */

/* Our trace that the agent is still working on, or NULL. */
struct capture *agent_capture(const struct agent *agent);

/* Takes up a trace from before the restart. */
void agents_resume(struct capture *capture, int64_t remaining_ms);

/* Ends the agent's part in our trace, if it has one, as a failure. */
void agent_drop_part(struct agent *agent, const struct error *error);
void agent_check_part(struct agent *agent, const struct agent_poll *poll);
void agent_report_part(struct agent *agent, const struct agent_report *report);

/* Applies what every report has to a trace. */
void agent_apply_report(struct capture *capture, const char *role, const struct agent_report *report);

/* job_traces.c */

/* The job may trace for as long as it likes; this only keeps the deadline finite. */
#define JOB_TRACE_MS (365 * DAY_MS)

/* The id of a trace that the job is taking by itself, or NULL. */
const char *agents_own_trace(const struct target *target);
int agent_report_own_trace(struct agent *agent, const struct agent_report *report, struct error *error);
void agent_drop_own_trace(struct agent *agent, const struct error *error);
