/* The inside of a job's health. Only the files at the top of this folder may include this. */
#pragma once

#include "core/base/text.h"
#include "health/job.h"

struct job_health {
    struct job_owner owner;
    struct recording *recording;
    struct judgement judgement;
    struct incidents incidents;
    const struct recorded_host *kept_speaker; /* in the lines that the owner has been given */
    json_t *former_agents;                    /* of the attempt before, as keys */
    int64_t resumed_ms;                       /* while hosts of a stored attempt have yet to come back */
    bool has_lost_saves;
    size_t judged_facts;
    int64_t judged_ms, reviewed_ms, catching_up_ms;
    int64_t deaf_since_ms, deaf_until_ms;    /* meanwhile, the hosts' silence is no evidence */
    const struct recorded_host *lately_left; /* a late poll of its may still arrive */

    /* At the arrays of a host whose memory rises. */
    struct looks {
        const struct recorded_host *host;
        int64_t rise_ms, asked_ms, looked_ms, looked_bytes;
        int count;
        json_t *bytes_by_line; /* at the first */
    } looks;
};

/* state.c */

/* Adds a line of the service's own to the recording, about a host or with NULL about the run. Texts must have
 * no tab or newline: job_field() sees to that. */
void job_record(struct job_health *job, const struct recorded_host *host, const char *format, ...) PRINTF(3);
struct words job_field(const char *text);

/* Give lines to the owner, and to the recording, which changes them. */
void job_keep(struct job_health *job, const struct recorded_host *host, const char *lines);
void job_add_lines(struct job_health *job, const struct recorded_host *host, char *lines);

void job_judge(struct job_health *job, int64_t now_ms);
void job_judge_if_small(struct job_health *job, int64_t now_ms);
void job_replace_recording(struct job_health *job, struct recording *recording, int64_t now_ms);
void job_begin_attempt(struct job_health *job, int64_t not_before_ms, int64_t now_ms);
void job_forget_looks(struct job_health *job);

/* The latest trouble of that kind which the job is still in, or NULL. */
const struct trouble *job_lasting_state(const struct job_health *job, enum incident_kind kind);

/* hosts.c and arrays.c, for job_review(). */

void hosts_review(struct job_health *job, int64_t now_ms);
void arrays_review(struct job_health *job, int64_t now_ms);
