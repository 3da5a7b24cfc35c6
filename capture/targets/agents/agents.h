/* What agents tell the service, and what they are told; docs/recording.md has the wire. Every message
 * can be repeated safely. messages.c takes each to the file that it concerns, and roster.h lists those. */
#pragma once

#include "capture/targets/targets.h"

struct agent_identity {
    const char *agent, *target, *run, *host, *backend;
    int64_t index, count;
    const char *job_name, *family; /* either may be NULL; a process shares the latter with its children */
    char given_target[TEXT_NAME_SIZE];
};

/* Gives a job that has not named its target one of its own. Call it first, with each message. The age of the
 * process is 0 if it is not known. */
void agents_name_target(struct targets *targets, struct agent_identity *from, int64_t age_ms);

enum question_kind {
    QUESTION_NONE,
    QUESTION_STACKS,
    QUESTION_ARRAYS,
    QUESTION_MEMORY_PROFILE,
    QUESTION_KIND_COUNT,
};

extern const char *const question_names[QUESTION_KIND_COUNT];

#define OFFER(kind) (1U << (kind))

struct agent_poll {
    struct agent_identity from;
    const char *trace, *action; /* the last order taken, or NULL */
    bool leaving;
    const char *asked; /* the last question taken, or NULL */
    unsigned offers;
    struct facts facts;
};

struct agent_answer {
    struct agent_identity from;
    const char *id, *error; /* the error is "" if there is none */
    enum question_kind kind;
    struct threads threads;
    struct arrays arrays;
    json_t *profile; /* a string of any bytes */
};

/* A trace that the job took by itself. */
struct job_trace {
    const char *log_dir, *session_id;
    json_t *options, *profile_request, *labels, *files;
    int64_t started_ms, stopped_ms;
    bool can_deliver;
};

struct agent_report {
    struct agent_identity from;
    const char *trace, *own_file;
    enum trace_state state;
    bool folder_unknown;
    struct error error;
    json_t *warnings;
    const struct job_trace *job; /* or NULL */
};

/* How to wait for an order, which is announced under the target's name. */
struct poll_ticket {
    uint64_t serial;
    int64_t hold_ms;
    json_t *facts; /* what the agent is to be told of its facts, or NULL; the caller's to release */
};

int agents_on_poll(struct targets *targets, const struct agent_poll *poll, struct poll_ticket *ticket,
                   struct error *error);

/* The same for a process that is starting, whose identity has only its agent, target and host. */
int agents_on_start(struct targets *targets, const struct agent_poll *poll, struct poll_ticket *ticket,
                    struct error *error);

/* The connection of that poll has closed, during it or before the next. */
void agents_on_hang_up(struct targets *targets, const char *target, const char *id, uint64_t serial);

/* The order that the agent has yet to take, or NULL. start_us gets the monotonic time of a start. */
json_t *agents_next_order(struct targets *targets, const struct agent_poll *poll, int64_t *start_us);

/* 1 if the agent is to deliver the file of the job's own trace and then report again, else 0. */
int agents_on_report(struct targets *targets, const struct agent_report *report, struct error *error);

/* The facts that can't wait for a poll, as a job ends. */
int agents_on_facts(struct targets *targets, const struct agent_poll *poll, struct poll_ticket *ticket,
                    struct error *error);

/* The question that the agent has yet to take, or NULL. It is announced as an order is. */
json_t *agents_next_question(struct targets *targets, const struct agent_poll *poll);

/* An answer that nobody waits for any more is dropped. */
void agents_on_answer(struct targets *targets, const struct agent_answer *answer);

/* Asks all hosts for their stacks, or one for its memory: the one named, else the fullest. The outcome's `id`
 * is announced within 30 s, once it has an `answer` or an `error`. */
int agents_ask(struct target *target, enum question_kind kind, const char *host, json_t **outcome,
               struct error *error);

/* One host's file on its way. The caller gives the first three, and frees the others. */
struct upload {
    const char *trace, *agent;
    int64_t bytes;
    char id[TRACE_ID_SIZE]; /* the trace's own, of which `trace` may be an alias */
    char *folder, *name;
    bool make_folder;
};

int agents_on_upload(struct targets *targets, struct upload *upload, struct error *error);
int agents_on_uploaded(struct targets *targets, const struct upload *upload, struct error *error);

/* For the folder above. */

/* A target whose agents are expected back after a restart, or NULL if there is no room for it. */
struct target *agents_expect(struct targets *targets, const char *name, bool pathways);
int agents_expect_remembered(struct targets *targets, struct error *error);

/* target_free(), for one that may have agents. */
void agents_free_target(struct target *target);

/* Whether a job is there that has no host yet. */
bool roster_is_starting(const struct roster *roster);
bool roster_is_expected(const struct roster *roster);
size_t roster_connected_count(const struct roster *roster);
json_t *roster_connected_hosts(struct roster *roster);
