/* Reads what devices ran: from a TPU's or a GPU's plane, or from a host's threads for its CPU devices. */
#include "analysis/timeline/scan.h"

/* A host's CPU devices are all read at once, so each takes its memory at the same time. */
#define MAX_CPU_DEVICES 64

static struct device *add_device(struct process *process, const char *name)
{
    struct device *device = NEW(struct device);
    const size_t earlier = process->device_count;

    TEXT_PRINT(device->name, "%s", name);
    device->runs.thrift = earlier == 0 ? 0 : earlier < 16 ? 2 : 5;
    if (process->platform == PLATFORM_CPU)
        device->activity.thrift = earlier == 0 ? 0 : earlier < 8 ? 2 : 4;
    else
        device->activity.thrift = earlier < 16 ? 0 : 4;
    APPEND(process->devices, process->device_count) = device;
    return device;
}

static void seal_device(struct process *process, struct device *device)
{
    runs_seal(&device->runs, &process->ops, &device->activity);
    activity_seal(&device->activity);
}

static void free_device(struct device *device)
{
    activity_clear(&device->activity);
    runs_clear(&device->runs);
    spans_clear(&device->step_line);
    free(device);
}

/* Ops */

/* A name remembers the op that it last stood for. */
static struct op *remembered(const struct process *process, const struct name *name)
{
    return name->note > 0 ? process->ops.all[name->note - 1] : NULL;
}

static struct op *remember(struct scan *scan, struct name *name, struct program *program)
{
    struct op *op = ops_find(&scan->process->ops, &scan->process->programs, program, scan->space, name);

    name->note = op->number + 1;
    return op;
}

static void add_run(struct scan *scan, struct device *device, struct op *op, enum layer layer)
{
    ops_add_run(&scan->process->ops, op, scan->time);
    activity_add(&device->activity, scan->time, layer);
}

static struct program *program_running(const struct scan *scan, const struct device *device)
{
    const struct spans *runs = &device->runs.list;
    const size_t after = spans_from(runs, scan->time.start + 1);

    if (after == 0 || runs->all[after - 1].time.end < scan->time.start)
        return NULL;
    return scan->process->programs.all[runs->all[after - 1].what];
}

static void add_tpu_op(struct scan *scan, struct device *device)
{
    struct name *name = scan->space->event.name;
    struct op *op = remembered(scan->process, name);

    if (!op || (!op->states_program && op->key.program != program_running(scan, device))) {
        const bool varies = xevent_stat(&scan->space->event, ROLE_PROGRAM_ID) != NULL;

        xspace_describe(scan->space);

        struct program *stated = programs_of_event(&scan->process->programs, scan->space);

        op = remember(scan, name, stated ? stated : program_running(scan, device));
        op->states_program = stated && !varies;
    }
    add_run(scan, device, op, op->layer);
}

/* A GPU's kernel or a CPU's op, whose stats name its instruction and its program. */
static struct op *op_of_event(struct scan *scan)
{
    const struct xstat *id = xevent_stat(&scan->space->event, ROLE_PROGRAM_ID);
    char room[NAME_SIZE];
    struct name spare, *name = event_op_name(scan->space, &spare, room);
    struct op *op = remembered(scan->process, name);

    if (op && id && op->key.program && op->key.program->key == id->bits)
        return op;
    return remember(scan, name, programs_of_event(&scan->process->programs, scan->space));
}

/* One op can launch kernels of several kinds. */
static enum layer layer_of_kernel(const struct name *kernel, const struct op *op)
{
    if (kernel->role == ROLE_COLLECTIVE_KERNEL || op->layer == LAYER_COLLECTIVE)
        return LAYER_COLLECTIVE;
    return kernel->role == ROLE_COPY_KERNEL ? LAYER_COPY : op->layer;
}

static void add_kernel(struct scan *scan, struct device *device)
{
    const struct name *kernel = scan->space->event.name;
    struct op *op = op_of_event(scan);

    add_run(scan, device, op, layer_of_kernel(kernel, op));
    if (op->key.program)
        runs_add_kernel(&device->runs, &scan->process->ops, op, kernel->hash, scan->time);
}

static struct device *cpu_device(struct process *process, uint64_t ordinal)
{
    for (size_t i = 0; i < process->device_count; i++)
        if (process->devices[i]->ordinal == ordinal || i == MAX_CPU_DEVICES - 1)
            return process->devices[i];

    struct device *device = add_device(process, "/host:CPU");

    device->ordinal = ordinal;
    return device;
}

void devices_add_cpu_op(struct scan *scan)
{
    const struct xevent *event = &scan->space->event;
    const struct xstat *ordinal = xevent_stat(event, ROLE_DEVICE_ORDINAL),
                       *run = xevent_stat(event, ROLE_RUN_ID), *id = xevent_stat(event, ROLE_PRODUCER);
    struct device *device = cpu_device(scan->process, ordinal ? ordinal->bits : 0);
    struct op *op = op_of_event(scan);

    add_run(scan, device, op, op->layer);
    if (id)
        open_ops_begin(&scan->open_ops, (struct open_op){id->bits, scan->time.end, device, op});
    if (op->key.program && run)
        runs_add_part(&device->runs, op->key.program, run->bits, scan->time);
    else if (op->key.program)
        runs_add_kernel(&device->runs, &scan->process->ops, op, event->name->hash, scan->time);
}

/* Lines */

static void add_program_run(struct scan *scan, struct device *device)
{
    const struct program *program = programs_named(&scan->process->programs, scan->space->event.name->text);

    if (program)
        runs_add(&device->runs, program, scan->time);
}

static void add_step(struct scan *scan, struct device *device)
{
    spans_add(&device->step_line, (struct span){scan->time, 0, (uint32_t)scan->space->event.name->hash},
              SPANS_MAX >> device->runs.thrift);
}

static void add_barrier(struct scan *scan, struct device *device)
{
    if (scan->space->event.name->role == ROLE_BARRIER)
        activity_add(&device->activity, scan->time, LAYER_BARRIER);
}

typedef void event_reader(struct scan *scan, struct device *device);

/* The line Async XLA Ops is left out: a device that waits for such an op shows that among its XLA Ops. */
static event_reader *reader_of_line(const char *plane, const char *line)
{
    if (text_starts(plane, "/device:GPU:") && text_starts(line, "Stream #"))
        return add_kernel;
    if (text_starts(plane, "/device:TPU:") && is_any(line, WORDS("XLA Ops", "Sparse Core Ops")))
        return add_tpu_op;
    if (text_equal(line, "XLA TraceMe"))
        return add_barrier;
    if (is_any(line, WORDS("XLA Modules", "Sparse Core Modules")))
        return add_program_run;
    return text_equal(line, "Steps") ? add_step : NULL;
}

int devices_read_plane(struct scan *scan)
{
    struct process *process = scan->process;
    const struct xplane *plane = &scan->space->plane;
    struct device *device =
        process->device_count < PROCESS_MAX_DEVICES ? add_device(process, plane->name) : NULL;
    int more;

    while ((more = scan_next_line(scan)) > 0) {
        event_reader *read = device ? reader_of_line(plane->name, scan->space->line.name) : NULL;

        while ((more = scan_next_event(scan)) > 0)
            if (read)
                read(scan, device);
        if (more < 0)
            return -1;
        ops_end_line(&process->ops);
        if (read == add_program_run)
            spans_sort(&device->runs.list);
    }
    if (device) {
        device->is_sparse_core = strstr(plane->name, "SparseCore") != NULL;
        device->peak_teraflops = plane->peak_teraflops;
        device->peak_gigabytes = plane->peak_gigabytes;
        seal_device(process, device);
    }
    return more;
}

/* The list */

static int by_ordinal(const void *a, const void *b)
{
    return ORDER((*(struct device *const *)a)->ordinal, (*(struct device *const *)b)->ordinal);
}

static void seal_cpu_devices(struct process *process)
{
    SORT(process->devices, process->device_count, by_ordinal);
    for (size_t i = 0; i < process->device_count; i++) {
        if (process->device_count > 1)
            TEXT_PRINT(process->devices[i]->name, "/host:CPU:%zu", i);
        seal_device(process, process->devices[i]);
    }
}

static bool is_working_core(const struct device *device)
{
    return device->activity.has_ops && !device->is_sparse_core;
}

void devices_seal(struct process *process)
{
    if (process->platform == PLATFORM_CPU)
        seal_cpu_devices(process);
    for (size_t i = 0; i < process->device_count; i++) {
        struct device *device = process->devices[i];

        spans_sort(&device->step_line);
        if (device->runs.list.count > 0)
            process->last_run =
                MAX(process->last_run, device->runs.list.all[device->runs.list.count - 1].time.start);
        if (!is_working_core(device))
            continue;
        process->busy = process->core_count > 0 ? interval_hull(process->busy, device->activity.ops)
                                                : device->activity.ops;
        memmove(&process->devices[process->core_count + 1], &process->devices[process->core_count],
                (i - process->core_count) * sizeof(struct device *));
        process->devices[process->core_count++] = device;
    }
}

void devices_drop_unused(struct process *process)
{
    size_t kept = 0;

    for (size_t i = 0; i < process->device_count; i++) {
        if (process->devices[i]->activity.has_ops)
            process->devices[kept++] = process->devices[i];
        else
            free_device(process->devices[i]);
    }
    process->device_count = kept;
}

void devices_clear(struct process *process)
{
    for (size_t i = 0; i < process->device_count; i++)
        free_device(process->devices[i]);
    free(TAKE(process->devices));
    process->device_count = 0;
}
