/* The programs of one process. The plane /host:metadata holds the HLO of each, which is read only when
 * one of its ops is first asked about. */
#pragma once

#include "analysis/xspace/hlo.h"
#include "analysis/xspace/xspace.h"
#include "core/base/table.h"

#define PROGRAMS_MAX 16384

struct program {
    uint64_t key;     /* its id */
    uint32_t number;  /* its place in the list */
    const char *name; /* jit_train_step, or NULL. Different programs may share one. */
    struct extent proto;
    struct program *holder; /* of its HLO, once that has been asked for: mostly itself */
    bool is_read;
    struct hlo hlo;
    UT_hash_handle hh;
};

/* Starts as {0}. */
struct programs {
    struct program *by_id, **all;
    size_t count;
    bool are_listed; /* the file has the plane of programs */
    struct hlo_store store;
    struct window window; /* its own, so that an event stays valid while its program is read */

    /* The input's error, for the caller to pass on. Damaged HLO is no error: its ops have no origin. */
    struct error failure;
};

/* Lists the programs in the reader's plane, which must be the metadata plane. */
int programs_list(struct programs *programs, const struct xspace *space, struct error *error);
void programs_clear(struct programs *programs);

/* These add the program if it is new, and give NULL once there are too many. */
struct program *programs_named(struct programs *programs, const char *name_and_id); /* jit_f(12) */
struct program *programs_of_event(struct programs *programs,
                                  struct xspace *space); /* NULL if it names none */

const struct hlo *programs_hlo(struct programs *programs, struct program *program);

/* Whether its ops were asked about, and the file should have held its HLO but does not. */
static inline bool programs_lack_hlo(const struct programs *programs, const struct program *program)
{
    return programs->are_listed && program->holder && program->holder->proto.end == 0;
}

/* Adds a line for each of its arguments, as hlo_read_arguments() does. */
void programs_arguments(struct programs *programs, struct program *program, struct buffer *out);

/* Where the reader's event comes from, by the HLO or else by the event's stats, after xspace_describe().
 * The op is an instruction or a kernel, and the program may be NULL. */
struct origin programs_origin(struct programs *programs, struct program *program, struct xspace *space,
                              const char *op);

/* The name of the op that the reader's event on a GPU or a CPU is a run of. For a name that is not in the
 * plane's tables it fills and returns the spare one, whose text it puts in room. */
struct name *event_op_name(struct xspace *space, struct name *spare, char room[NAME_SIZE]);
