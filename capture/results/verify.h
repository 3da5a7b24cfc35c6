/* Looks at what a trace left behind, and decides whether it is a success. */
#pragma once

#include "capture/targets/drivers/driver.h"
#include "storage/files/allow_list.h"
#include "storage/files/files.h"

/* What is known before looking. */
struct evidence {
    json_t *files;                       /* that we wrote, or that the job says it wrote */
    json_t *folders_before;              /* or NULL */
    char *own_file;                      /* what the job's own process calls its file, or "" */
    size_t hosts;                        /* that reported success */
    const struct allow_list *allow_list; /* set if the job chose the location, which must then pass it */
};

struct outcome {
    struct error error;
    json_t *warnings; /* given by the caller */
    char *location;
    json_t *files;
    json_t *digest;  /* NULL unless the files were read */
    json_t *workers; /* on Pathways, the names of the hosts that left a file */
};

/* It blocks. */
void verify_trace(struct files *files, const struct plan *plan, const struct evidence *evidence,
                  struct outcome *outcome);

void evidence_clear(struct evidence *evidence);
void outcome_clear(struct outcome *outcome);
