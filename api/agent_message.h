/* Reads the agent's messages. What comes out borrows from the values that are added to held, and from the
 * body. */
#pragma once

#include "capture/targets/agents/agents.h"

int agent_read_start(json_t *body, json_t *held, struct agent_poll *poll, struct error *error);
int agent_read_poll(json_t *body, json_t *held, struct agent_poll *poll, struct error *error);

/* The answer starts as {0}, and the caller frees its threads.all. */
int agent_read_answer(json_t *body, json_t *held, struct agent_answer *answer, struct error *error);

/* job is room for report->job to point to. */
int agent_read_report(const json_t *body, json_t *held, struct agent_report *report, struct job_trace *job,
                      struct error *error);
