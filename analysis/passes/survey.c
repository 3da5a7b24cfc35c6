#include "analysis/passes/survey.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/xspace/xspace.h"

enum {
    MAX_DEVICES_PER_HOST = 256,
    DEVICE_NAME_SIZE = 64,
};

enum plane_kind {
    PLANE_OTHER,
    PLANE_HOST,
    PLANE_TPU,
    PLANE_GPU,
};

enum line_kind {
    LINE_OTHER,
    LINE_THREAD,
    LINE_OPS,
    LINE_KERNELS,
    LINE_STEPS,
    LINE_MODULES,
};

/* What is needed only while one host's file is read. */
struct visit {
    struct survey *survey;
    struct host *host;
    struct xspace *space;
    struct step_kinds steps[STEP_SOURCE_COUNT];

    /* Of the plane. Its times count from the line of its first op, since picoseconds since 1970 overflow. */
    struct busy busy;
    int64_t origin_ns;
};

static void sight(struct sighting *sighting, const struct host *host, const char *text)
{
    if (sighting->host)
        return;
    sighting->host = host;
    TEXT_PRINT(sighting->text, "%s", text);
}

static void forget_devices(struct survey *survey)
{
    for (size_t i = 0; i < survey->device_count; i++)
        free(survey->devices[i].name);
    for (size_t i = 0; i < survey->host_count; i++)
        survey->hosts[i]->device_count = 0;
    survey->device_count = 0;
    ops_clear(&survey->ops);
}

/* Beside an accelerator, what looks like an op on a host is only its launch. */
static void notice_accelerator(struct visit *visit)
{
    if (visit->survey->saw_accelerator)
        return;
    visit->survey->saw_accelerator = true;
    forget_devices(visit->survey);
    busy_clear(&visit->busy);
}

/* Events */

static uint32_t op_named(struct ops *ops, struct name *name)
{
    if (name->note == 0)
        name->note = ops_intern(ops, name->text) + 1;
    return name->note - 1U;
}

/* The op that the stat hlo_op names, if given, else the one that the event does. */
static uint32_t op_of_event(struct visit *visit, const struct xstat *hlo_op)
{
    struct ops *ops = &visit->survey->ops;
    char text[NAME_SIZE];

    if (hlo_op && hlo_op->type == XSTAT_REFERENCE)
        return op_named(ops, xspace_referent(visit->space, hlo_op));
    if (hlo_op && hlo_op->type == XSTAT_TEXT && name_copy(text, sizeof text, hlo_op->bytes) > 0)
        return ops_intern(ops, text);
    return op_named(ops, visit->space->event.name);
}

static int64_t line_start_ps(const struct visit *visit)
{
    const int64_t limit = XSPACE_MAX_PS / 1000;
    int64_t ns;

    if (__builtin_sub_overflow(visit->space->line.timestamp_ns, visit->origin_ns, &ns))
        return 0;
    return MAX(MIN(ns, limit), -limit) * 1000;
}

static void count_op(struct visit *visit, const struct xstat *hlo_op)
{
    const struct xevent *event = &visit->space->event;

    if (!visit->busy.any)
        visit->origin_ns = visit->space->line.timestamp_ns;

    const int64_t start = line_start_ps(visit) + event->offset_ps;
    const struct interval time = {start, start + event->duration_ps};

    busy_add(&visit->busy, time);
    ops_add_run(&visit->survey->ops, (struct op_run){time, op_of_event(visit, hlo_op)});
}

static void count_thread_event(struct visit *visit, const struct xstat *hlo_op, bool is_step)
{
    const struct xevent *event = &visit->space->event;
    struct survey *survey = visit->survey;

    if (event->name->role == ROLE_LAUNCH)
        notice_accelerator(visit);
    if (event->name->role == ROLE_COMPILE) {
        survey->compile_count++;
        survey->compile_ps += (double)event->duration_ps;
    }
    if (is_step)
        step_kinds_add(&visit->steps[STEPS_HOST_ANNOTATION], event->name->text, event->duration_ps);
    if (hlo_op && !survey->saw_accelerator)
        count_op(visit, hlo_op);
}

static void count_event(struct visit *visit, enum line_kind kind)
{
    const struct xevent *event = &visit->space->event;
    const struct xstat *hlo_op = NULL;
    bool is_step = false, lost = event->name->role == ROLE_DROPPED;

    for (const struct xstat *stat = event->stats; stat < event->stats + event->stat_count; stat++) {
        if (stat->name->role == ROLE_HLO_OP)
            hlo_op = stat;
        is_step |= stat->name->role == ROLE_STEP_NUM;
        lost |= xstat_tells_of_loss(stat);
    }
    if (lost)
        sight(&visit->survey->dropped_events, visit->host, "");
    if (kind == LINE_THREAD)
        count_thread_event(visit, hlo_op, is_step);
    else if (kind == LINE_OPS || kind == LINE_KERNELS)
        count_op(visit, kind == LINE_KERNELS ? hlo_op : NULL);
    else if (kind == LINE_STEPS)
        step_kinds_add(&visit->steps[STEPS_LINE], "", event->duration_ps);
    else if (kind == LINE_MODULES)
        step_kinds_add(&visit->steps[STEPS_DOMINANT_MODULE], event->name->text, event->duration_ps);
}

/* Lines and planes */

static enum plane_kind plane_kind_of(const char *name)
{
    if (text_starts(name, "/device:TPU:"))
        return PLANE_TPU;
    if (text_starts(name, "/device:GPU:"))
        return PLANE_GPU;
    return text_starts(name, "/host:") ? PLANE_HOST : PLANE_OTHER;
}

/* A host's devices all run the same steps, so only the first that shows them is counted. */
static enum line_kind line_kind_of(const struct visit *visit, enum plane_kind plane, const char *name)
{
    if (plane == PLANE_HOST)
        return LINE_THREAD;
    if (plane == PLANE_OTHER)
        return LINE_OTHER;
    if (plane == PLANE_TPU && text_equal(name, "XLA Ops"))
        return LINE_OPS;
    if (plane == PLANE_GPU && text_starts(name, "Stream #"))
        return LINE_KERNELS;
    if (text_equal(name, "Steps") && visit->steps[STEPS_LINE].count == 0)
        return LINE_STEPS;
    if (text_equal(name, "XLA Modules") && visit->steps[STEPS_DOMINANT_MODULE].count == 0)
        return LINE_MODULES;
    return LINE_OTHER;
}

static int visit_line(struct visit *visit, enum plane_kind plane, struct error *error)
{
    const enum line_kind kind = line_kind_of(visit, plane, visit->space->line.name);
    int more;

    while ((more = xspace_next_event(visit->space, error)) > 0)
        count_event(visit, kind);
    ops_end_line(&visit->survey->ops);
    return more;
}

static void add_device(struct visit *visit)
{
    struct survey *survey = visit->survey;
    char name[DEVICE_NAME_SIZE];

    if (visit->host->device_count == MAX_DEVICES_PER_HOST)
        return;
    if (survey->device_count % MAX_DEVICES_PER_HOST == 0)
        survey->devices = memory_resize(survey->devices, survey->device_count + MAX_DEVICES_PER_HOST,
                                        sizeof *survey->devices);
    TEXT_PRINT(name, "%s", visit->space->plane.name);
    survey->devices[survey->device_count++] =
        (struct device){visit->host, text_copy(name), busy_percent(&visit->busy)};
    visit->host->device_count++;
}

static int visit_plane(struct visit *visit, struct error *error)
{
    const struct xplane *plane = &visit->space->plane;
    const enum plane_kind kind = plane_kind_of(plane->name);
    int more;

    if (xspace_enter_plane(visit->space, error) < 0)
        return -1;
    if (kind == PLANE_TPU || kind == PLANE_GPU)
        notice_accelerator(visit);
    if (plane->dropped_events)
        sight(&visit->survey->dropped_events, visit->host, "");
    if (plane->event_names.overflowed || plane->stat_names.overflowed)
        sight(&visit->survey->dropped_names, visit->host, plane->name);
    while ((more = xspace_next_line(visit->space, error)) > 0)
        if (visit_line(visit, kind, error) < 0)
            return -1;
    if (visit->busy.any)
        add_device(visit);
    busy_clear(&visit->busy);
    return more;
}

/* Hosts */

static void record_steps(struct visit *visit, enum step_source source)
{
    /* A program is a step only if it repeats; an annotation says so itself. */
    struct steps *steps = step_kinds_dominant(&visit->steps[source], source == STEPS_DOMINANT_MODULE ? 2 : 1);
    struct job_steps *job = &visit->survey->steps[source];
    struct host_steps *own = &visit->host->steps[source];

    if (!steps)
        return;
    *own = (struct host_steps){steps->count, steps_quantile_ps(steps, 0.5)};
    if (!job->slowest || own->median_ps > job->slowest->steps[source].median_ps) {
        steps_clear(&job->steps);
        *job = (struct job_steps){visit->host, *steps};
        *steps = (struct steps){0};
    }
    visit->survey->step_source = MIN(visit->survey->step_source, source);
}

static void visit_clear(struct visit *visit)
{
    for (size_t source = 0; source < STEP_SOURCE_COUNT; source++)
        step_kinds_clear(&visit->steps[source]);
    busy_clear(&visit->busy);
    xspace_free(visit->space);
}

static int visit_host(struct survey *survey, const char *file_name, struct input *input, struct error *error)
{
    AUTO(visit_clear) struct visit visit = {survey, survey->hosts[0]};
    char name[NAME_SIZE];
    int more;

    xplane_host_name(file_name, name);
    visit.host->name = text_copy(name);
    if (xspace_new(input, &visit.space, error) < 0)
        return -1;
    while ((more = xspace_next_plane(visit.space, error)) > 0)
        if (visit_plane(&visit, error) < 0)
            return -1;
    if (more < 0 || xspace_check_end(visit.space, error) < 0)
        return -1;
    for (enum step_source source = 0; source < STEP_SOURCE_COUNT; source++)
        record_steps(&visit, source);
    if (visit.space->first_warning[0])
        sight(&survey->dropped_events, visit.host, visit.space->first_warning);
    if (visit.space->first_error[0])
        sight(&survey->profiler_error, visit.host, visit.space->first_error);
    visit.host->bytes = visit.space->size;
    survey->event_count += visit.space->event_count;
    return 0;
}

int survey_read(const char *file_name, struct input *input, struct survey **out, struct error *error)
{
    AUTO_SURVEY struct survey *survey = NEW(struct survey);

    survey->hosts = NEW(struct host *);
    survey->hosts[survey->host_count++] = NEW(struct host);
    survey->step_source = STEP_SOURCE_COUNT;
    if (visit_host(survey, file_name, input, error) < 0)
        return FAIL_IN(error, "%s", file_name);
    *out = TAKE(survey);
    return 0;
}

static void merge_steps(struct job_steps *into, struct job_steps *other, enum step_source source)
{
    if (!other->slowest ||
        (into->slowest && into->slowest->steps[source].median_ps >= other->slowest->steps[source].median_ps))
        return;
    steps_clear(&into->steps);
    *into = *other;
    *other = (struct job_steps){0};
}

void survey_merge(struct survey *into, struct survey *other)
{
    if (into->saw_accelerator != other->saw_accelerator)
        forget_devices(into->saw_accelerator ? other : into);
    into->saw_accelerator |= other->saw_accelerator;
    into->hosts = memory_resize(into->hosts, into->host_count + other->host_count, sizeof(struct host *));
    for (size_t i = 0; i < other->host_count; i++)
        into->hosts[into->host_count++] = other->hosts[i];
    into->devices =
        memory_resize(into->devices, into->device_count + other->device_count, sizeof *into->devices);
    for (size_t i = 0; i < other->device_count; i++)
        into->devices[into->device_count++] = other->devices[i];
    other->host_count = other->device_count = 0;
    for (const struct op *op = other->ops.all; op < other->ops.all + other->ops.count; op++) {
        const uint32_t number = ops_intern(&into->ops, op->name);

        into->ops.all[number].self_ps += op->self_ps;
        into->ops.all[number].total_ps += op->total_ps;
        into->ops.all[number].count += op->count;
    }
    for (enum step_source source = 0; source < STEP_SOURCE_COUNT; source++)
        merge_steps(&into->steps[source], &other->steps[source], source);
    into->step_source = MIN(into->step_source, other->step_source);
    into->event_count += other->event_count;
    into->compile_count += other->compile_count;
    into->compile_ps += other->compile_ps;
    sight(&into->dropped_events, other->dropped_events.host, other->dropped_events.text);
    sight(&into->dropped_names, other->dropped_names.host, other->dropped_names.text);
    sight(&into->profiler_error, other->profiler_error.host, other->profiler_error.text);
    survey_free(other);
}

int survey_read_all(const struct xplane_files *files, struct survey **out, struct error *error)
{
    AUTO_SURVEY struct survey *all = NULL;

    for (size_t i = 0; i < files->count; i++) {
        AUTO_INPUT struct input *input = NULL;
        struct survey *one;

        if (files->open(files->context, i, &input, error) < 0)
            return FAIL_IN(error, "%s", files->names[i]);
        if (survey_read(files->names[i], input, &one, error) < 0)
            return -1;
        if (all)
            survey_merge(all, one);
        else
            all = one;
    }
    *out = TAKE(all);
    return 0;
}

void survey_release(struct survey **variable)
{
    survey_free(*variable);
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    forget_devices(survey);
    for (size_t i = 0; i < survey->host_count; i++) {
        free(survey->hosts[i]->name);
        free(survey->hosts[i]);
    }
    for (size_t source = 0; source < STEP_SOURCE_COUNT; source++)
        steps_clear(&survey->steps[source].steps);
    free(survey->devices);
    free(survey->hosts);
    free(survey);
}
