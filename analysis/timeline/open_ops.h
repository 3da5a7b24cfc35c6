/* A CPU hands a large copy or product to its thread pool. The op's event is then over long before the op is,
 * and another event, which may come earlier in the file, notes its end. This pairs the two by their key. */
#pragma once

#include "analysis/timeline/process.h"

/* A run of an op, of whose two events one has been read. */
struct open_op {
    uint64_t key;
    int64_t time; /* at which that event ended */
    struct device *device;
    struct op *op; /* NULL unless it was the op's own event */
    UT_hash_handle hh;
};

struct open_ops {
    struct ops *ops;
    struct open_op *table;
    struct open_op latest; /* kept out of the table, since most ops end at once */
};

void open_ops_begin(struct open_ops *open, struct open_op op);
void open_ops_end(struct open_ops *open, uint64_t key, int64_t time);

/* After the last event. What has found no partner is dropped. */
void open_ops_finish(struct open_ops *open);
