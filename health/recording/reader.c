/* From lines of text to a recording. Each kind of line is a row of the table at the end. */
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "health/recording/recording.h"

enum {
    NAME_BYTES = 128,
    SOURCE_BYTES = 256,
    SENTENCE_BYTES = 512,
    MESSAGE_BYTES = 1024,
    FRAMES_BYTES = 16384,

    MOST_NUMBERED = 16384, /* files or nodes of one host */
    MOST_PROGRAMS = 2048,
    MOST_MARKS_OF_A_PROGRAM = 1 << 18,
    MOST_COMPILATIONS = 4096,
    MOST_COMPILATIONS_IN_WINDOW = 64,
    MOST_CHECKPOINTS = 4096,
    MOST_EXCEPTIONS = 16,
    WHOLE_HOSTS = 8,

    WARM_UP_LAUNCHES = 10,
    LEAST_HOTSPOT_PERCENT = 10,
};

/* Far beyond any real time or count, and still safe to add up and to multiply by a thousand. */
#define MOST_MS INT64_C(10000000000000)
#define MOST_COUNT INT64_C(1000000000000)

/* The fields of a line that have not been taken yet. */
struct line {
    struct recording *recording;
    struct recorded_host *host;
    char *rest;
};

static char *take_field(struct line *line)
{
    static char none[1];

    return line->rest ? strsep(&line->rest, "\t") : none;
}

static int64_t take_between(struct line *line, int64_t least, int64_t most)
{
    const int64_t number = strtoll(take_field(line), NULL, 10);

    return MAX(least, MIN(number, most));
}

static int64_t take_count(struct line *line)
{
    return take_between(line, 0, MOST_COUNT);
}

static int64_t take_wall_time(struct line *line)
{
    return take_between(line, 1, MOST_MS);
}

/* A host's times count from the start of its process. */
static int64_t take_time(struct line *line)
{
    return line->host->began_ms + take_between(line, 0, MOST_MS);
}

/* Cuts it to length, and blanks what a terminal would obey: U+0080 to U+009F too. */
static char *mend(char *text, size_t most_bytes)
{
    if (strnlen(text, most_bytes + 1) > most_bytes)
        text[most_bytes] = '\0';
    text_mend(text);
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xC2 && at[1] < 0xA0)
            at[0] = at[1] = ' ';
        if ((*at < ' ' && *at != '\t') || *at == 0x7F)
            *at = ' ';
    }
    return text;
}

static const char *take_text(struct line *line, size_t most_bytes)
{
    return paths_text(&line->recording->paths, mend(take_field(line), most_bytes));
}

static int take_choice(struct line *line, const char *const *names, int count)
{
    return text_index(take_field(line), names, count);
}

static const struct node *take_node(struct line *line)
{
    const size_t number = (size_t)take_count(line);

    return number < line->host->node_count ? line->host->nodes[number] : NULL;
}

static const struct node *take_frame(struct line *line)
{
    const struct node *node = take_node(line);

    return node && node_is_leaf(node) ? node->key.parent : node;
}

static const struct node *take_leaf(struct line *line)
{
    const struct node *node = take_node(line);

    return node && node_is_leaf(node) ? node : NULL;
}

static struct place take_place(struct line *line)
{
    const char *function = take_text(line, NAME_BYTES);

    return (struct place){function, take_text(line, SOURCE_BYTES)};
}

/* Makes an array long enough to have an item with that number. */
#define REACH(items, count, number)                   \
    while ((count) <= (size_t)(number))               \
        APPEND(items, count) = (__typeof__(*(items))) \
        {                                             \
            0                                         \
        }

/* Names */

static void read_file(struct line *line)
{
    struct recorded_host *host = line->host;
    const int64_t number = take_between(line, 0, MOST_NUMBERED);
    const enum owner owner = take_choice(line, owner_names, OWNER_COUNT);
    const char *package = take_text(line, NAME_BYTES);

    REACH(host->files, host->file_count, number);
    host->files[number] = (struct code_file){take_text(line, SOURCE_BYTES - 12), package, owner};
}

static void define_node(struct recorded_host *host, int64_t number, const struct node *node)
{
    REACH(host->nodes, host->node_count, number);
    host->nodes[number] = number > 0 ? node : NULL;
}

static void read_frame(struct line *line)
{
    struct recorded_host *host = line->host;
    const int64_t number = take_between(line, 0, MOST_NUMBERED);
    const struct node *parent = take_frame(line);
    const size_t file = (size_t)take_count(line);
    struct code_line at = {.line = (int32_t)take_between(line, 0, INT32_MAX)};

    at.loop = (int32_t)take_between(line, 0, INT32_MAX);
    at.function = mend(take_field(line), NAME_BYTES);
    at.is_generator = take_count(line);
    if (file < host->file_count && host->files[file].path)
        define_node(host, number, paths_frame(&line->recording->paths, parent, &host->files[file], at));
}

static void read_leaf(struct line *line)
{
    const int64_t number = take_between(line, 0, MOST_NUMBERED);
    const struct node *parent = take_frame(line);
    const enum activity activity = take_choice(line, activity_names, ACTIVITY_COUNT);

    define_node(line->host, number,
                paths_leaf(&line->recording->paths, parent, activity, mend(take_field(line), NAME_BYTES)));
}

static struct program *take_program(struct line *line)
{
    struct recorded_host *host = line->host;
    const int64_t number = take_between(line, 0, MOST_PROGRAMS);

    while (host->program_count <= (size_t)number) {
        const size_t next = host->program_count;

        APPEND(host->programs, host->program_count) =
            (struct program){next <= PROGRAM_EAGER ? (enum program_kind)next : PROGRAM_UNKNOWN, ""};
    }
    return &host->programs[number];
}

static void read_program(struct line *line)
{
    struct program *program = take_program(line);

    if (program - line->host->programs <= PROGRAM_EAGER)
        return;
    program->kind = text_equal(take_field(line), "loop") ? PROGRAM_LOOP : PROGRAM_JIT;
    program->name = take_text(line, NAME_BYTES);
    program->first_ms = take_time(line);
    program->frame = take_frame(line);
    program->size = take_between(line, 0, 1000 * MOST_COUNT);
    program->leaves = take_count(line);
    program->carries = take_count(line);
    program->definition = take_text(line, SOURCE_BYTES);
}

static void read_setting(struct line *line)
{
    const char *key = take_field(line);

    if (text_equal(key, "platform"))
        line->host->platform = take_text(line, NAME_BYTES);
    else if (text_equal(key, "stall_after_ms"))
        line->host->stall_after_ms = take_between(line, 0, 7 * DAY_MS);
    else if (is_any(key, WORDS("host_limit_bytes", "device_limit_bytes")))
        line->host->limit_bytes[*key == 'h' ? MEMORY_HOST : MEMORY_DEVICE] =
            take_between(line, 0, 1000 * MOST_COUNT);
}

static void read_off(struct line *line)
{
    const char *name = take_field(line), *reason = take_text(line, SENTENCE_BYTES);
    const enum part_off part = text_index(name, part_off_names, OFF_COUNT);

    if (text_equal(name, part_off_names[part]))
        line->host->off[part] = *reason ? reason : NULL;
}

/* Chunks */

static void read_chunk(struct line *line)
{
    struct recorded_host *host = line->host;

    host->next_chunk = take_count(line) + 1;
    host->has_start |= host->next_chunk == 1 && host->is_whole;

    const int64_t from_ms = take_time(line);

    host->until_ms = MAX(host->until_ms, from_ms);
}

static void read_sample(struct line *line)
{
    struct recorded_host *host = line->host;
    struct sample sample = {.ms = (int32_t)take_between(line, 0, DAY_MS)};

    sample.end_ms = host->until_ms = MIN(host->until_ms + sample.ms, 2 * MOST_MS);
    sample.leaf = take_leaf(line);
    sample.devices = (uint8_t)take_between(line, DEVICES_UNKNOWN, DEVICES_UNHINDERED);
    sample.is_mixed = sample.devices == DEVICES_MIXED;
    sample.is_unhindered = sample.devices == DEVICES_UNHINDERED;
    sample.devices = sample.is_unhindered ? DEVICES_IDLE : MIN(sample.devices, DEVICES_BUSY);
    sample.running = (uint16_t)take_between(line, 0, MOST_PROGRAMS);
    sample.cpu_ms = (int32_t)take_between(line, 0, sample.ms);
    sample.is_late = take_count(line) > 0;
    sample.is_traced = take_count(line) > 0;

    const int64_t saw = take_count(line);

    sample.saw_program = saw & 1;
    sample.saw_op = saw & 2;
    host->is_disturbed |= sample.is_traced || (sample.leaf && sample.leaf->key.activity == ACTIVITY_COMPILE);
    APPEND(host->samples, host->sample_count) = sample;
    host_thin_out(host);
}

/* Returns false if it tells nothing new. */
static bool take_mark(struct line *line, struct program *program, bool replaces)
{
    struct recorded_host *host = line->host;
    const struct mark last = program_last(program);
    const int64_t count = take_count(line), at_ms = host->until_ms - take_between(line, -MINUTE_MS, MOST_MS);

    if (count <= last.count || host->sample_count == 0)
        return false;
    program->mark_count -= replaces;
    APPEND(program->marks, program->mark_count) =
        (struct mark){MAX(at_ms, MAX(last.at_ms, host->began_ms)), count};
    if (program->kind <= PROGRAM_EAGER && !program->first_ms)
        program->first_ms = program->marks[0].at_ms;
    host->is_warm |= program->kind != PROGRAM_EAGER && count > WARM_UP_LAUNCHES;
    return true;
}

static void read_mark(struct line *line)
{
    struct program *program = take_program(line);

    take_mark(line, program, program->mark_count >= MOST_MARKS_OF_A_PROGRAM);
}

/* A sample tells of each program once. */
static void read_launches(struct line *line)
{
    struct recorded_host *host = line->host;
    struct program *program = take_program(line);

    if (!take_mark(line, program, program->mark_count > 1 && program->told_ms == host->until_ms))
        return;

    struct sample *sample = &host->samples[host->sample_count - 1];

    program->told_ms = host->until_ms;
    if (program_last(program).at_ms >= sample->end_ms - sample->ms - SECOND_MS) {
        sample->saw_op |= program->kind == PROGRAM_EAGER;
        sample->saw_program |= program->kind == PROGRAM_JIT || program->kind == PROGRAM_UNKNOWN;
    }
}

static void read_sighting(struct line *line)
{
    struct sighting sighting = {line->host->until_ms, take_leaf(line)};

    sighting.cpu_percent = (int)take_between(line, 0, 100);
    sighting.role = (enum sighting_role)take_between(line, 0, SIGHTING_HOLDS_GIL);
    sighting.thread = take_text(line, NAME_BYTES);
    if (sighting.leaf)
        APPEND(line->host->sightings, line->host->sighting_count) = sighting;
    host_thin_out(line->host);
}

/* A trace and a compiler both take host memory, and leave some of it behind. */
static void follow_memory(struct recorded_host *host, const struct gauge *gauge)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        if (!host->is_warm || (kind == MEMORY_HOST && host->is_disturbed))
            trend_excuse(&host->trends[kind]);
        else if (gauge->bytes[kind] > 0)
            trend_add(&host->trends[kind], kind, (struct level){gauge->at_ms, gauge->bytes[kind]});
    }
    host->is_disturbed = false;
}

static void read_gauge(struct line *line)
{
    struct recorded_host *host = line->host;
    const struct gauge *last = host_gauge_at(host, INT64_MAX);
    struct gauge gauge = {host->until_ms, host->until_ms - (last ? last->at_ms : host->began_ms)};

    gauge.bytes[MEMORY_DEVICE] = 1000 * take_count(line);
    gauge.bytes[MEMORY_HOST] = 1000 * take_count(line);
    gauge.cpu_ms = take_count(line);
    gauge.machine_cpu_ms = take_count(line);
    gauge.machine_idle_ms = take_count(line);
    gauge.moved_bytes = 1000 * take_count(line);
    gauge.children_cpu_ms = take_count(line);
    gauge.ms = line->rest ? take_count(line) : gauge.ms;
    if (gauge.ms <= 0)
        return;
    APPEND(host->gauges, host->gauge_count) = gauge;
    follow_memory(host, &gauge);
    host_thin_out(host);
}

/* Once there are too many, a new one joins the last from the same call. */
static void keep_compilation(struct recorded_host *host, struct compilation new)
{
    if (host->compilation_count < (host->is_whole ? MOST_COMPILATIONS : MOST_COMPILATIONS_IN_WINDOW)) {
        APPEND(host->compilations, host->compilation_count) = new;
        return;
    }

    size_t at = host->compilation_count;

    while (at > 0 &&
           (host->compilations[at - 1].frame != new.frame || host->compilations[at - 1].name != new.name))
        at--;
    if (at > 0) {
        const struct compilation *old = &host->compilations[--at];

        new.first_ms = old->first_ms;
        new.count += old->count;
        new.ms = MIN(new.ms + old->ms, MOST_MS);
        new.tracing_ms = MIN(new.tracing_ms + old->tracing_ms, MOST_MS);
        new.longest_ms = MAX(new.longest_ms, old->longest_ms);
    }
    memmove(host->compilations + at, host->compilations + at + 1,
            (host->compilation_count - at - 1) * sizeof new);
    host->compilations[host->compilation_count - 1] = new;
}

static void read_compilation(struct line *line)
{
    struct compilation new = {.count = 1};

    new.at_ms = new.first_ms = take_time(line);
    new.frame = take_frame(line);
    new.name = take_text(line, NAME_BYTES);
    new.is_eager = take_count(line);
    new.ms = new.longest_ms = take_between(line, 0, 1000 * DAY_MS);
    new.tracing_ms = take_between(line, 0, new.ms);
    new.cache = take_text(line, NAME_BYTES);
    new.nth = take_count(line);
    new.cause = take_text(line, NAME_BYTES);
    new.detail = take_text(line, SENTENCE_BYTES);
    new.equations = take_count(line);
    new.hot = take_place(line);
    new.hot_percent = take_between(line, 0, 100);
    if (line->rest) {
        new.count = take_between(line, 1, INT32_MAX);
        new.first_ms = take_time(line);
        new.longest_ms = take_between(line, 0, new.ms);
    }
    line->host->is_disturbed = true;
    keep_compilation(line->host, new);
}

static void read_clearing(struct line *line)
{
    const int64_t at_ms = take_time(line);
    const struct node *frame = take_frame(line);

    if (text_equal(take_field(line), "caches")) {
        line->host->cleared_caches = frame;
        line->host->cleared_ms = at_ms;
    }
}

static void read_large(struct line *line)
{
    take_time(line);
    take_frame(line);
    line->host->large.program = take_text(line, NAME_BYTES);
    line->host->large.bytes = take_between(line, 0, 1000 * MOST_COUNT);
    line->host->large.place = take_place(line);
}

static void read_checkpoint(struct line *line)
{
    struct recorded_host *host = line->host;
    struct checkpoint checkpoint = {take_time(line)};

    checkpoint.event = take_choice(line, checkpoint_event_names, CHECKPOINT_EVENT_COUNT);
    checkpoint.step = take_between(line, -1, MOST_COUNT);
    if (host->checkpoint_count == MOST_CHECKPOINTS) {
        host->checkpoint_count = MOST_CHECKPOINTS / 2;
        memcpy(host->checkpoints + 1, host->checkpoints + MOST_CHECKPOINTS / 2 + 1,
               (MOST_CHECKPOINTS / 2 - 1) * sizeof checkpoint);
    }
    if (host->is_whole)
        APPEND(host->checkpoints, host->checkpoint_count) = checkpoint;
}

static void read_deafness(struct line *line)
{
    struct recorded_host *host = line->host;
    const int64_t from_ms = take_time(line), to_ms = take_time(line);

    host->deaf_ms += MAX(to_ms - MAX(from_ms, host->deaf_until_ms), 0);
    host->deaf_until_ms = MAX(host->deaf_until_ms, to_ms);
}

static void read_stacks(struct line *line)
{
    struct threads *stacks = &line->host->stacks;

    while (stacks->count > 0)
        free((char *)stacks->all[--stacks->count].name);
    line->host->stacks_ms = take_time(line);
    stacks->left_out = take_count(line);
}

/* Takes the rest of the line, into which the frames then point. */
static void take_stack(struct line *line, struct thread *thread)
{
    const enum activity activity = take_choice(line, activity_names, ACTIVITY_COUNT);

    thread->place = take_place(line);
    thread->place.activity = activity;
    thread->frames = line->rest ? mend(line->rest, FRAMES_BYTES) : "";
}

/* Stacks keep changing, so a thread's name and frames are one block of its own. */
static void read_thread(struct line *line)
{
    struct threads *stacks = &line->host->stacks;
    struct thread thread = {mend(take_field(line), NAME_BYTES)};
    struct buffer block = {0};

    thread.role = take_choice(line, thread_role_names, THREAD_ROLE_COUNT);
    take_count(line);
    take_stack(line, &thread);
    if (stacks->count >= MOST_THREADS || (!line->host->is_whole && stacks->count >= MOST_THREADS / 8)) {
        stacks->left_out++;
        return;
    }
    buffer_add(&block, thread.name, strlen(thread.name) + 1);
    buffer_add(&block, thread.frames, strlen(thread.frames));
    thread.name = block.data;
    thread.frames = strchr(block.data, '\0') + 1;
    APPEND(stacks->all, stacks->count) = thread;
}

static void read_exception(struct line *line)
{
    struct recorded_host *host = line->host;
    struct exception exception = {take_time(line)};

    /* A host that is not whole tells its last minutes again to a service that has restarted. */
    for (size_t i = 0; i < host->exception_count && !host->is_whole; i++)
        if (host->exceptions[i].at_ms == exception.at_ms)
            return;
    exception.thread.role = take_count(line) ? THREAD_LOOP : THREAD_OTHER;
    exception.thread.name = take_text(line, NAME_BYTES);
    exception.name = take_text(line, NAME_BYTES);
    exception.message = take_text(line, SENTENCE_BYTES);
    take_stack(line, &exception.thread);
    exception.thread.frames = paths_text(&line->recording->paths, exception.thread.frames);
    host->exception_count -= host->exception_count == MOST_EXCEPTIONS;
    APPEND(host->exceptions, host->exception_count) = exception;
}

static void take_exit(struct line *line, struct exit *exit)
{
    exit->kind = take_choice(line, exit_kind_names, EXIT_KIND_COUNT);
    exit->status = take_between(line, 0, 255);
    exit->place = take_place(line);
    exit->message = take_text(line, SENTENCE_BYTES);
}

static void read_exit(struct line *line)
{
    line->host->exit.at_ms = take_time(line);
    take_exit(line, &line->host->exit);
}

/* What the service adds */

static void read_run(struct line *line)
{
    line->recording->id = take_text(line, NAME_BYTES);
    line->recording->target = take_text(line, NAME_BYTES);
    line->recording->stall_after_ms = take_between(line, 0, 7 * DAY_MS);
    line->recording->not_before_ms = take_between(line, 0, MOST_MS);
}

static void read_job(struct line *line)
{
    line->recording->job = take_text(line, SOURCE_BYTES);
}

static void read_earlier_pace(struct line *line)
{
    line->recording->earlier = (struct earlier){take_count(line)};
}

static void read_earlier_work(struct line *line)
{
    struct earlier *earlier = &line->recording->earlier;
    const int64_t us = take_count(line);

    if (earlier->work_count < COUNT(earlier->work))
        earlier->work[earlier->work_count++] = (struct earlier_work){us, take_place(line)};
}

static void read_summing_up(struct line *line)
{
    line->host->names_taken = take_count(line);
    line->host->next_chunk = take_count(line);
    line->host->has_start = take_count(line);
    line->host->resolution_ms = take_between(line, 0, HOUR_MS);
    line->host->thinned_until_ms = take_time(line);
}

static void note_beginning(struct recording *recording, int64_t at_ms)
{
    at_ms = MAX(at_ms, recording->not_before_ms);
    recording->began_ms = recording->began_ms ? MIN(recording->began_ms, at_ms) : at_ms;
}

static void read_beginning(struct line *line)
{
    note_beginning(line->recording, take_wall_time(line));
}

static void read_host(struct line *line)
{
    struct recording *recording = line->recording;
    const char *agent = take_text(line, NAME_BYTES), *name = take_text(line, SOURCE_BYTES);
    const int64_t began_ms = take_wall_time(line);
    struct recorded_host *host = recording->speaking = recording_find(recording, agent);

    if (host || recording->host_count == RECORDING_HOSTS)
        return;
    host = recording->speaking = NEW(struct recorded_host);
    *host = (struct recorded_host){agent,
                                   name,
                                   (int64_t)recording->host_count,
                                   -1,
                                   began_ms,
                                   began_ms,
                                   .is_whole = recording->whole_count < WHOLE_HOSTS,
                                   .presence_ms = began_ms,
                                   .platform = "",
                                   .stall_after_ms = -1};
    recording->whole_count += host->is_whole;
    APPEND(recording->hosts, recording->host_count) = host;
    HASH_ADD_KEYPTR(hh, recording->by_agent, agent, strlen(agent), host);
    note_beginning(recording, began_ms);
}

static void read_speaker(struct line *line)
{
    const size_t number = (size_t)take_count(line);

    line->recording->speaking = number < line->recording->host_count ? line->recording->hosts[number] : NULL;
}

static void begin_without_the_moved(struct recording *recording)
{
    const int64_t began_ms = recording->began_ms;

    recording->began_ms = 0;
    for (size_t i = 0; i < recording->host_count; i++)
        if (recording->hosts[i]->presence != SEEN_MOVED)
            note_beginning(recording, recording->hosts[i]->began_ms);
    recording->began_ms = MAX(recording->began_ms, began_ms);
}

static void read_presence(struct line *line)
{
    struct recorded_host *host = line->host;
    const int64_t at_ms = take_wall_time(line);
    const enum presence_seen presence = take_choice(line, presence_names, SEEN_COUNT);

    if (host_was_lost(host) && presence < SEEN_CLOSING) {
        host->vanished_ms = host->presence_ms;
        host->returned_ms = at_ms;
    }
    /* It went when its connection closed, and not when the service gave up on it. */
    if (host->presence != SEEN_CLOSING || presence != SEEN_HUNG_UP)
        host->presence_ms = at_ms;
    host->presence = presence;
    if (presence == SEEN_MOVED)
        begin_without_the_moved(line->recording);
    if (presence != SEEN_ENROLLED)
        return;
    host->has_enrolled = line->recording->has_enrolled = true;
    host->index = take_between(line, -1, INT32_MAX);
    if (host->index == 0 && !host->is_whole && line->recording->whole_count < 4 * WHOLE_HOSTS) {
        host->is_whole = true;
        line->recording->whole_count++;
    }
}

static void read_piling(struct line *line)
{
    line->host->piling.at_ms = take_wall_time(line);
    line->host->piling.place = take_place(line);
}

static void read_trace(struct line *line)
{
    struct traced *traced = &line->recording->traced;

    traced->at_ms = take_wall_time(line);

    const int64_t samples = take_count(line), sampled = take_between(line, 0, 100),
                  shown = take_between(line, 0, 100);

    if (samples_are_contradicted(samples, (double)sampled, (double)shown) && !traced->doubted_ms)
        traced->doubted_ms = traced->at_ms;
    traced->busy_percent = (double)take_between(line, 0, 100);
    traced->hotspot = take_place(line);
    traced->hotspot_percent = (double)take_between(line, 0, 100);
    traced->hotspot_percent *= traced->hotspot_percent >= LEAST_HOTSPOT_PERCENT;
    traced->finding_count = 0;
}

static void read_traced_finding(struct line *line)
{
    struct traced *traced = &line->recording->traced;
    struct traced_finding finding = {take_text(line, NAME_BYTES)};

    finding.percent = (double)take_between(line, 0, 100);
    finding.source = take_text(line, SOURCE_BYTES);
    finding.message = take_text(line, MESSAGE_BYTES);
    if (traced->finding_count < COUNT(traced->findings))
        traced->findings[traced->finding_count++] = finding;
}

static void read_status(struct line *line)
{
    line->recording->exit.at_ms = take_wall_time(line);
    take_exit(line, &line->recording->exit);
}

static void read_end(struct line *line)
{
    line->recording->ended_ms = take_wall_time(line);
}

/* The commonest come first. */
static const struct reader {
    const char *word;
    void (*read)(struct line *line);
    enum line_kind kind;
    bool is_of_run; /* and not of the host that is speaking */
} readers[] = {
    {"s", read_sample, LINE_FACT},
    {"l", read_launches, LINE_FACT},
    {"m", read_mark},
    {"t", read_chunk, LINE_CHUNK},
    {"o", read_sighting, LINE_FACT},
    {"g", read_gauge, LINE_FACT},
    {"from", read_speaker, LINE_OTHER, true},
    {"at", read_frame, LINE_NAME},
    {"do", read_leaf, LINE_NAME},
    {"file", read_file, LINE_NAME},
    {"program", read_program, LINE_NAME},
    {"set", read_setting, LINE_NAME},
    {"off", read_off, LINE_NAME},
    {"compile", read_compilation, LINE_FACT},
    {"cleared", read_clearing, LINE_FACT},
    {"large", read_large, LINE_FACT},
    {"checkpoint", read_checkpoint, LINE_FACT},
    {"deaf", read_deafness, LINE_FACT},
    {"stacks", read_stacks, LINE_FACT},
    {"thread", read_thread, LINE_FACT},
    {"raise", read_exception, LINE_FATE},
    {"exit", read_exit, LINE_FATE},
    {"seen", read_presence},
    {"piling", read_piling},
    {"had", read_summing_up},
    {"job", read_job, LINE_OTHER, true},
    {"earlier", read_earlier_pace, LINE_OTHER, true},
    {"work", read_earlier_work, LINE_OTHER, true},
    {"run", read_run, LINE_OTHER, true},
    {"began", read_beginning, LINE_OTHER, true},
    {"host", read_host, LINE_OTHER, true},
    {"trace", read_trace, LINE_OTHER, true},
    {"found", read_traced_finding, LINE_OTHER, true},
    {"status", read_status, LINE_OTHER, true},
    {"end", read_end, LINE_OTHER, true},
};

static const struct reader *find_reader(const char *line)
{
    const size_t length = strcspn(line, "\t\n");

    for (const struct reader *reader = readers; reader < readers + COUNT(readers); reader++)
        if (*reader->word == *line && strncmp(reader->word, line, length) == 0 && !reader->word[length])
            return reader;
    return NULL;
}

enum line_kind recording_line_kind(const char *line)
{
    const struct reader *reader = find_reader(line);

    return reader ? reader->kind : LINE_OTHER;
}

void recording_add(struct recording *recording, char *text)
{
    for (char *rest = text, *next; (next = strsep(&rest, "\n"));) {
        const struct reader *reader = find_reader(next);
        struct line line = {recording, recording->speaking, next};

        if (!reader || (!reader->is_of_run && !line.host))
            continue;
        take_field(&line);
        recording->fact_count++;
        if (line.host && reader->kind == LINE_NAME)
            line.host->names_taken++;
        reader->read(&line);
    }
}
