/* What an agent says of a trace that the job takes by itself, turned into a record. The job has used its
 * location and options already, so ones that we would refuse are still recorded. */
#pragma once

#include "capture/engine/live.h"
#include "capture/targets/agents/agents.h"

/* The report's log_dir in clean form, to free(). */
char *job_record_log_dir(const struct job_trace *job);

/* A running trace without hosts, under the id that the agent made up. */
struct trace *job_record_new(const struct agent_report *report);

/* Notes which folder the host chose. The first to be known becomes the trace's. */
void job_record_note_folder(struct live_trace *live, struct host *host, const struct job_trace *job);

/* Notes the files that the host says it wrote, or the copy that it has delivered in place of its trace. */
void job_record_note_files(struct live_trace *live, struct host *host, const struct agent_report *report);

/* Whether the host's file is out of our reach and has not been delivered. It then has a place made for it. */
bool job_record_wants_copy(struct live_trace *live, const struct host *host,
                           const struct engine_config *config);
