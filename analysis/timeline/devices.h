/* Reads what devices ran: from a TPU's or a GPU's plane, or from a host's threads for its CPU devices. */
#pragma once

#include "analysis/timeline/scan.h"

int devices_read_plane(struct scan *scan);

/* The current event, on a host's thread, has the stat hlo_op. */
void devices_add_cpu_op(struct scan *scan);

/* A CPU hands a large copy to its thread pool. The op's event is then over long before the current one, which
 * ends the copy, and may come earlier in the file. */
void devices_end_cpu_copy(struct scan *scan);

/* After the last plane. It puts first the devices that ran an op and are not SparseCores. */
void devices_seal(struct process *process);

/* Keeps the devices that ran an op. The others were needed only for the steps that they show. */
void devices_drop_unused(struct process *process);
void devices_clear(struct process *process);
