/* Time by op, over any number of processes. */
#pragma once

#include "analysis/timeline/process.h"

/* Times are whole picoseconds in integers, so that their sums do not depend on the order of hosts. */
__extension__ typedef __int128 sum_ps;

/* The strings are the table's, so equal ones have equal addresses. Any but the name may be NULL. */
struct op_total {
    uint64_t key;
    const char *name, *program, *scope, *source;
    uint32_t shape;
    enum category category;
    uint64_t count;
    sum_ps self, total;
    sum_ps per_run;       /* self time in one run of the main program, within the whole steps */
    const char *argument; /* see struct origin */
    bool lacks_hlo;
    UT_hash_handle hh;
};

/* Starts as {0}. Past OPS_MAX, new ops share one row. */
struct op_totals {
    struct op_total *by_key;
    struct texts texts;
    struct op_total **rows; /* by self time, after op_totals_rank() */
    size_t count;
};

/* Adds to the row with the same key, or copies this one. */
void op_totals_add(struct op_totals *totals, const struct op_total *op);
void op_totals_rank(struct op_totals *totals);
void op_totals_clear(struct op_totals *totals);

/* Adds up ranked ops by a key, where 0 leaves an op out. The groups are ranked too, and each has the strings
 * of its largest op. */
struct op_totals op_totals_group(const struct op_totals *ops, uint64_t (*key_of)(const struct op_total *));
