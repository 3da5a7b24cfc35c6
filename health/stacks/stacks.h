/* What every thread of every host is doing at one moment, grouped, and which host is the odd one. */
#pragma once

#include <jansson.h>

#include "health/recording/threads.h"

struct stacks;

/* stuck says that the job is making no steps. Otherwise its hosts differ by chance. */
struct stacks *stacks_new(bool stuck, bool pathways);
void stacks_free(struct stacks *stacks);

/* Each host is added once, in one of these ways. The cost does not grow with their number. */
void stacks_add(struct stacks *stacks, const char *host, int64_t index, const struct threads *threads);
void stacks_add_silent(struct stacks *stacks, const char *host);

/* A host that cannot give its stacks is listed as silent, but is not suspect for that. */
void stacks_add_unable(struct stacks *stacks, const char *host);

/* What the stacks show. It borrows from them. */
struct standstill {
    char finding[1400], advice[256]; /* a sentence each; the advice may be "" */
    const char *source;              /* or "" */
    bool awaits_devices;             /* at that line */
    size_t host_count;               /* of those at fault, of which the first are named */
    const char *hosts[64];
};

void stacks_judge(struct stacks *stacks, struct standstill *out);

/* The public document. A brief one, for an incident, has only the first groups and hosts. */
json_t *stacks_to_json(struct stacks *stacks, bool brief);

/* The brief document of one host. */
json_t *stacks_of_host(const char *host, const struct threads *threads, bool pathways);

/* That document for a terminal, to free(). Any thread may call this. */
char *stacks_to_text(const json_t *document);
