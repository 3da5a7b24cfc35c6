/* From a recording back to lines: the reverse of reader.c. */
#include "health/recording/file.h"

#include <inttypes.h>
#include <sys/param.h>

#define N "\t%" PRId64
#define S "\t%s"

struct printer {
    struct buffer *out;
    const struct recorded_host *host;
    int64_t *numbers; /* the host's own, by those of the nodes */
};

static int64_t number_of(const struct printer *printer, const struct node *node)
{
    return node ? printer->numbers[node->number] : 0;
}

static int64_t age_at(const struct printer *printer, int64_t at_ms)
{
    return at_ms - printer->host->began_ms;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static size_t file_of(const struct recorded_host *host, const struct node *frame)
{
    size_t number = 0;

    while (number < host->file_count && host->files[number].path != frame->key.file)
        number++;
    return number;
}

static void print_paths(struct printer *printer)
{
    const struct recorded_host *host = printer->host;

    for (size_t i = 0; i < host->file_count; i++)
        if (host->files[i].path)
            buffer_print(printer->out, "file\t%zu" S S S "\n", i, owner_names[host->files[i].owner],
                         host->files[i].package, host->files[i].path);
    for (size_t i = 1; i < host->node_count; i++) {
        const struct node *node = host->nodes[i];

        if (node && node_is_leaf(node))
            buffer_print(printer->out, "do\t%zu" N S S "\n", i, number_of(printer, node->key.parent),
                         activity_names[node->key.activity], node->key.name);
        else if (node)
            buffer_print(printer->out, "at\t%zu" N "\t%zu\t%d\t%d" S "\t%d\n", i,
                         number_of(printer, node->key.parent), file_of(host, node), node->key.line,
                         node->loop, node->key.name, node->is_generator);
        if (node && !printer->numbers[node->number])
            printer->numbers[node->number] = (int64_t)i;
    }
}

static void print_names(struct printer *printer)
{
    const struct recorded_host *host = printer->host;

    print_paths(printer);
    for (size_t i = PROGRAM_EAGER + 1; i < host->program_count; i++) {
        const struct program *program = &host->programs[i];

        if (program->kind != PROGRAM_UNKNOWN)
            buffer_print(printer->out, "program\t%zu" S S N N N N "\t%d" S "\n", i,
                         program->kind == PROGRAM_LOOP ? "loop" : "jit", program->name,
                         age_at(printer, program->first_ms), number_of(printer, program->frame),
                         program->size, program->leaves, program->carries, program->definition);
    }
    buffer_print(printer->out,
                 "set\tplatform" S "\nset\thost_limit_bytes" N "\nset\tdevice_limit_bytes" N "\n",
                 host->platform, host->limit_bytes[MEMORY_HOST], host->limit_bytes[MEMORY_DEVICE]);
    if (host->stall_after_ms >= 0)
        buffer_print(printer->out, "set\tstall_after_ms" N "\n", host->stall_after_ms);
    for (enum part_off part = 0; part < OFF_COUNT; part++)
        if (host->off[part])
            buffer_print(printer->out, "off" S S "\n", part_off_names[part], host->off[part]);
}

struct launch {
    struct mark mark;
    size_t program;
};

static int earlier_first(const void *a, const void *b)
{
    const struct launch *x = a, *y = b;

    return x->mark.at_ms != y->mark.at_ms ? ORDER(x->mark.at_ms, y->mark.at_ms)
                                          : ORDER(x->mark.count, y->mark.count);
}

static size_t gather_launches(const struct recorded_host *host, struct launch **out)
{
    size_t count = 0;

    for (size_t i = 0; i < host->program_count; i++)
        for (size_t at = 0; at < host->programs[i].mark_count; at++)
            APPEND(*out, count) = (struct launch){host->programs[i].marks[at], i};
    SORT(*out, count, earlier_first);
    return count;
}

static void print_gauge(const struct printer *printer, const struct gauge *gauge)
{
    buffer_print(printer->out, "g" N N N N N N N N "\n", gauge->bytes[MEMORY_DEVICE] / 1000,
                 gauge->bytes[MEMORY_HOST] / 1000, gauge->cpu_ms, gauge->machine_cpu_ms,
                 gauge->machine_idle_ms, gauge->moved_bytes / 1000, gauge->children_cpu_ms, gauge->ms);
}

/* Each sample comes with all else that is due by its end. */
static void print_samples(const struct printer *printer)
{
    const struct recorded_host *host = printer->host;
    AUTO_FREE struct launch *launches = NULL;
    const size_t launch_count = gather_launches(host, &launches);
    size_t launch = 0, sighting = 0, gauge = 0;

    for (size_t i = 0; i < host->sample_count; i++) {
        const struct sample *sample = &host->samples[i];
        const int64_t due_ms = i + 1 < host->sample_count ? sample->end_ms : INT64_MAX;

        if (i == 0 || sample->end_ms - sample->ms != sample[-1].end_ms)
            buffer_print(printer->out, "t\t0" N "\n", age_at(printer, sample->end_ms - sample->ms));
        buffer_print(printer->out, "s\t%d" N "\t%d\t%d\t%d\t%d\t%d\t%d\n", sample->ms,
                     number_of(printer, sample->leaf),
                     sample->is_unhindered ? DEVICES_UNHINDERED
                     : sample->is_mixed    ? DEVICES_MIXED
                                           : sample->devices,
                     sample->running, sample->cpu_ms, sample->is_late, sample->is_traced,
                     sample->saw_program + 2 * sample->saw_op);
        for (; launch < launch_count && launches[launch].mark.at_ms <= due_ms; launch++)
            buffer_print(printer->out, "m\t%zu" N N "\n", launches[launch].program,
                         launches[launch].mark.count, sample->end_ms - launches[launch].mark.at_ms);
        for (; sighting < host->sighting_count && host->sightings[sighting].at_ms <= due_ms; sighting++)
            buffer_print(printer->out, "o" N "\t%d\t%d" S "\n",
                         number_of(printer, host->sightings[sighting].leaf),
                         host->sightings[sighting].cpu_percent, host->sightings[sighting].role,
                         host->sightings[sighting].thread);
        for (; gauge < host->gauge_count && host->gauges[gauge].at_ms <= due_ms; gauge++)
            print_gauge(printer, &host->gauges[gauge]);
    }
}

static void print_compilation(const struct printer *printer, const struct compilation *it)
{
    buffer_print(printer->out, "compile" N N S "\t%d" N N S N S S N S S N N N N "\n",
                 age_at(printer, it->at_ms), number_of(printer, it->frame), it->name, it->is_eager, it->ms,
                 it->tracing_ms, it->cache, it->nth, it->cause, it->detail, it->equations, it->hot.function,
                 it->hot.source, it->hot_percent, it->count, age_at(printer, it->first_ms), it->longest_ms);
}

static void print_stack(struct buffer *out, const struct thread *thread)
{
    buffer_print(out, S S S S "\n", activity_names[thread->place.activity], thread->place.function,
                 thread->place.source, thread->frames);
}

static void print_events(const struct printer *printer)
{
    const struct recorded_host *host = printer->host;
    struct buffer *out = printer->out;

    for (size_t i = 0; i < host->compilation_count; i++)
        print_compilation(printer, &host->compilations[i]);
    for (size_t i = 0; i < host->checkpoint_count; i++)
        buffer_print(out, "checkpoint" N S N "\n", age_at(printer, host->checkpoints[i].at_ms),
                     checkpoint_event_names[host->checkpoints[i].event], host->checkpoints[i].step);
    if (host->cleared_ms)
        buffer_print(out, "cleared" N N "\tcaches\n", age_at(printer, host->cleared_ms),
                     number_of(printer, host->cleared_caches));
    if (host->large.program)
        buffer_print(out, "large\t0\t0" S N S S "\n", host->large.program, host->large.bytes,
                     host->large.place.function, host->large.place.source);
    if (host->deaf_ms)
        buffer_print(out, "deaf" N N "\n", age_at(printer, host->deaf_until_ms - host->deaf_ms),
                     age_at(printer, host->deaf_until_ms));
    if (host->stacks_ms)
        buffer_print(out, "stacks" N N "\n", age_at(printer, host->stacks_ms), host->stacks.left_out);
    for (size_t i = 0; i < host->stacks.count; i++) {
        buffer_print(out, "thread" S S "\t1", host->stacks.all[i].name,
                     thread_role_names[host->stacks.all[i].role]);
        print_stack(out, &host->stacks.all[i]);
    }
    if (host->piling.at_ms)
        buffer_print(out, "piling" N S S "\n", host->piling.at_ms, host->piling.place.function,
                     host->piling.place.source);
}

void host_print(const struct recording *recording, const struct recorded_host *host, struct buffer *out)
{
    AUTO_FREE int64_t *numbers = memory_new(recording->paths.count + 1, sizeof *numbers);
    struct printer printer = {out, host, numbers};

    print_names(&printer);
    print_samples(&printer);
    print_events(&printer);
    buffer_print(out, "had" N N "\t%d" N N "\n", host->names_taken, host->next_chunk, host->has_start,
                 host->resolution_ms, MAX(age_at(&printer, host->thinned_until_ms), 0));
}

static void print_exit(struct buffer *out, const char *word, int64_t at_ms, const struct exit *exit)
{
    buffer_print(out, "%s" N S N S S S "\n", word, at_ms, exit_kind_names[exit->kind], exit->status,
                 or_empty(exit->place.function), or_empty(exit->place.source), or_empty(exit->message));
}

static void print_presence(struct buffer *out, int64_t at_ms, enum presence_seen presence, int64_t index)
{
    buffer_print(out, "seen" N S N "\n", at_ms, presence_names[presence], index);
}

static void print_fate(const struct recorded_host *host, struct buffer *out)
{
    for (const struct exception *it = host->exceptions; it && it < host->exceptions + host->exception_count;
         it++) {
        buffer_print(out, "raise" N "\t%d" S S S, it->at_ms - host->began_ms, it->thread.role == THREAD_LOOP,
                     it->thread.name, it->name, it->message);
        print_stack(out, &it->thread);
    }
    if (host->exit.at_ms)
        print_exit(out, "exit", host->exit.at_ms - host->began_ms, &host->exit);
    if (host->returned_ms) {
        print_presence(out, host->vanished_ms, SEEN_HUNG_UP, -1);
        print_presence(out, host->returned_ms, SEEN_STARTING, -1);
    }
    print_presence(out, host->presence_ms, host->presence, host->index);
}

static void print_traced(const struct traced *traced, struct buffer *out)
{
    if (traced->doubted_ms)
        buffer_print(out, "trace" N "\t999\t100\t0\n", traced->doubted_ms);
    if (traced->at_ms)
        buffer_print(out, "trace" N "\t0\t0\t0\t%.0f" S S "\t%.0f\n", traced->at_ms, traced->busy_percent,
                     traced->hotspot.function, traced->hotspot.source, traced->hotspot_percent);
    for (size_t i = 0; i < traced->finding_count; i++)
        buffer_print(out, "found" S "\t%.0f" S S "\n", traced->findings[i].code, traced->findings[i].percent,
                     traced->findings[i].source, traced->findings[i].message);
}

void recording_print(const struct recording *recording, struct buffer *out)
{
    buffer_print(out, "run" S S N N "\n", recording->id, recording->target, recording->stall_after_ms,
                 recording->not_before_ms);
    if (recording->began_ms)
        buffer_print(out, "began" N "\n", recording->began_ms);
    if (*recording->job)
        buffer_print(out, "job" S "\n", recording->job);
    for (size_t i = 0; i < recording->host_count; i++) {
        const struct recorded_host *host = recording->hosts[i];

        buffer_print(out, "host" S S N "\n", host->agent, host->name, host->began_ms);
        if (host->has_enrolled)
            print_presence(out, host->began_ms, SEEN_ENROLLED, host->index);
        if (host->is_whole)
            host_print(recording, host, out);
        print_fate(host, out);
    }
    print_traced(&recording->traced, out);
    if (recording->earlier.step_us)
        buffer_print(out, "earlier" N "\n", recording->earlier.step_us);
    for (size_t i = 0; i < recording->earlier.work_count; i++)
        buffer_print(out, "work" N S S "\n", recording->earlier.work[i].us,
                     recording->earlier.work[i].place.function, recording->earlier.work[i].place.source);
    if (recording->exit.at_ms)
        print_exit(out, "status", recording->exit.at_ms, &recording->exit);
    if (recording->speaking)
        buffer_print(out, "from" N "\n", recording->speaking->number);
}
