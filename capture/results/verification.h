/* Decides from a trace's files whether it is a success, and makes its summary. First the files are located
 * (locate.c), then they are read and each host is judged by its own (verify.c). Both halves block, and work
 * on a copy of the trace, in which they change the location, files, hosts, warnings and `verified`. */
#pragma once

#include "capture/results/queue.h"
#include "core/model/trace.h"
#include "storage/files/allow_list.h"
#include "storage/files/files.h"

/* What every verification works with. */
struct verifier {
    struct files *files;
    const struct allow_list *allow_list;
    struct reading_queue *queue;
};

/* What lay beside a trace's folder before the job was disturbed. Starts as {0}. */
struct earlier_folders {
    bool known;
    struct file_list names;
};

/* Starts as {verifier, trace}, and owns the trace. */
struct verification {
    const struct verifier *verifier;
    struct trace *trace;
    struct earlier_folders earlier;
    int64_t deadline_ms; /* as for a reading */
    atomic_bool cancelled;

    struct file_list seen; /* those of the trace's files that are within our reach */
    char unseen_because[sizeof((struct error *)0)->message]; /* or "" */

    struct error error; /* why the trace has failed, if it has */
    json_t *digest;     /* NULL unless files were read */
};

void verification_locate(struct verification *verification);
void verification_read(struct verification *verification);

/* Both halves, for a trace that has ended. It fails unless that gives a digest of no fewer hosts than before.
 */
int verification_repeat(struct verification *verification, struct error *error);

void verification_clear(struct verification *verification);

/* Adds the warnings of a trace that succeeds on the job's word alone. */
void verification_warn_unseen(struct trace *trace, const char *reason);

/* The hosts that the files of a Pathways trace stand for: its workers, by the names of their files. */
void pathways_find_workers(const struct trace *trace, const struct file_list *files, struct hosts *workers);
