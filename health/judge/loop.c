/* What a step is. The job's own marks say so, if it makes any. Else the steps are the launches of its main
 * program, and where that is not plain there are none. */
#include "health/judge/hearing.h"

enum {
    LEAST_LAUNCHES = 4,
    LEAST_EAGER_CALLS = 8,
    RAREST = 100, /* a program that runs so much less often than another is no step */
    LEAST_MS = 250,
    OVERDUE_MS = 2000,
};

#define SIMILAR_SIZE 1.5

static int64_t span_of(const struct program *program)
{
    return MAX(program_last(program).at_ms - program->first_ms, 0);
}

/* The user's, since a thread pool or a notebook has a loop of its own around all. Failing that, a library's.
 */
static const struct node *outermost_loop(const struct node *node)
{
    const struct node *users = NULL, *librarys = NULL;

    for (; node; node = node->key.parent) {
        if (node->loop && node_is_users(node))
            users = node;
        else if (node->loop && node->owner == OWNER_LIBRARY && node_users_frame(node))
            librarys = node;
    }
    return users ? users : librarys;
}

/* Building a model op by op is a loop too, but one that keeps meeting new shapes. */
static bool has_settled(const struct recorded_host *host, const struct program *program)
{
    int64_t compiling_ms = 0;

    for (size_t i = 0; i < host->compilation_count; i++)
        if (program_count_at(program, host->compilations[i].at_ms) > 1 &&
            host->compilations[i].at_ms < program_last(program).at_ms)
            compiling_ms += host->compilations[i].ms;
    return program_last(program).count >= LEAST_EAGER_CALLS && span_of(program) >= SECOND_MS &&
           4 * compiling_ms < span_of(program);
}

static bool may_be_step(const struct recorded_host *host, const struct program *program,
                        enum program_kind kind, int64_t after_ms)
{
    const struct mark last = program_last(program);

    if (program->kind != kind || last.count < LEAST_LAUNCHES || last.at_ms <= after_ms)
        return false;
    if (kind == PROGRAM_LOOP)
        return has_settled(host, program);
    return program->carries || span_of(program) >= LEAST_MS;
}

/* A training step is given what it returned, and that is the model, while a metric or a batch is small. */
static bool is_better(const struct program *program, const struct program *other)
{
    const double size = (double)program->size, others = (double)other->size;

    if (program->carries != other->carries &&
        fmax(size, others) < RAREST * RAREST * fmax(fmin(size, others), 1))
        return program->carries;
    if (size > SIMILAR_SIZE * others || others > SIMILAR_SIZE * size)
        return size > others;
    return program_last(program).count > program_last(other).count;
}

static bool is_in_loop(const struct node *loop, const struct node *node)
{
    while (loop && node && node->depth > loop->depth)
        node = node->key.parent;
    return !loop || (node && node->key.parent == loop->key.parent && node->key.name == loop->key.name &&
                     node->loop == loop->loop);
}

/* However long an evaluation inside the training loop takes, it does not become the loop. */
static bool is_evaluation_of(const struct program *program, const struct program *other)
{
    const struct node *loop = outermost_loop(program->frame);

    return program->carries && !other->carries && loop && is_in_loop(loop, other->frame) &&
           program_last(program).count >= WARM_UP_STEPS;
}

static bool lasts_as_long(const struct program *program, const struct program *longest)
{
    return 2 * span_of(program) >= span_of(longest) || is_evaluation_of(program, longest);
}

static const struct program *best_of_kind(const struct recorded_host *host, enum program_kind kind,
                                          int64_t after_ms)
{
    const struct program *best = NULL, *longest = NULL,
                         *const end = host->programs ? host->programs + host->program_count : NULL;
    int64_t most = 0;

    for (const struct program *program = host->programs; program != end; program++)
        if (may_be_step(host, program, kind, after_ms) && (!longest || span_of(program) > span_of(longest)))
            longest = program;
    if (!longest)
        return NULL;
    for (const struct program *program = host->programs; program != end; program++)
        if (may_be_step(host, program, kind, after_ms) && lasts_as_long(program, longest))
            most = MAX(most, program_last(program).count);
    for (const struct program *program = host->programs; program != end; program++) {
        if (!may_be_step(host, program, kind, after_ms) || !lasts_as_long(program, longest))
            continue;
        if ((program->carries || RAREST * program_last(program).count >= most) &&
            (!best || is_better(program, best)))
            best = program;
    }
    return best;
}

/* A call that runs op by op is a step only if no compiled program runs for as long. */
static const struct program *best_program(const struct recorded_host *host, int64_t after_ms)
{
    const struct program *compiled = best_of_kind(host, PROGRAM_JIT, after_ms),
                         *eager = best_of_kind(host, PROGRAM_LOOP, after_ms);

    if (!compiled || !eager)
        return compiled ? compiled : eager;
    return span_of(eager) > 2 * span_of(compiled) &&
                   outermost_loop(eager->frame) != outermost_loop(compiled->frame) && !compiled->carries
               ? eager
               : compiled;
}

static bool has_left(const struct recorded_host *host, const struct program *program)
{
    const struct mark last = program_last(program);

    return host->until_ms - last.at_ms > MAX(OVERDUE_MS, 3 * span_of(program) / MAX(last.count, 1)) &&
           !host->off[OFF_STACKS] &&
           !is_in_loop(outermost_loop(program->frame), host->samples[host->sample_count - 1].leaf);
}

static const struct program *current_program(const struct recorded_host *host)
{
    const struct program *program = best_program(host, 0);

    while (program) {
        const int64_t last_ms = program_last(program).at_ms;
        const bool is_over =
            has_left(host, program) || host->until_ms - last_ms > MAX(span_of(program), SILENCE_MS);
        const struct program *next = is_over ? best_of_kind(host, PROGRAM_JIT, last_ms + OVERDUE_MS) : NULL;

        if (!next && has_left(host, program))
            next = best_program(host, last_ms + OVERDUE_MS);
        if (!next || is_evaluation_of(program, next))
            break;
        program = next;
    }
    return program;
}

size_t judge_step_program(const struct recorded_host *host)
{
    const struct program *program = current_program(host);

    return program && !has_left(host, program) ? (size_t)(program - host->programs) : 0;
}

static const struct program *own_marks(const struct recorded_host *host)
{
    for (size_t number = PROGRAM_MARKER; number <= PROGRAM_CALL && number < host->program_count; number++)
        if (host->programs[number].mark_count > 0)
            return &host->programs[number];
    return NULL;
}

/* A job that resumes may skip thousands of batches inside its marker. */
static void skip_empty_steps(struct loop_found *loop)
{
    const int64_t first_ms = loop->main->first_ms, before = program_count_at(loop->steps, first_ms);

    if (before > WARM_UP_STEPS && loop->main->kind == PROGRAM_JIT &&
        2 * program_last(loop->main).count >= program_last(loop->steps).count - before) {
        loop->skipped = before - 1;
        loop->period.from_ms = first_ms;
    }
}

/* The devices go on with the steps that are queued, and the host with the rest of the last. */
static int64_t end_of(const struct recorded_host *host, const struct loop_found *loop, int64_t *drained_ms)
{
    const size_t main = loop->main ? (size_t)(loop->main - host->programs) : 0;
    int64_t end_ms = *drained_ms = program_last(loop->steps).at_ms;

    for (size_t i = host_sample_after(host, end_ms); i < host->sample_count; i++) {
        const struct sample *sample = &host->samples[i];
        const bool drains = *drained_ms == end_ms && sample_seems_busy(sample) &&
                            (sample->running && !sample->is_mixed
                                 ? sample->running == main
                                 : !sample->saw_program || end_ms >= sample->end_ms - sample->ms);

        if (!drains && !is_in_loop(loop->frame, sample->leaf))
            break;
        end_ms = sample->end_ms;
        *drained_ms = drains ? end_ms : *drained_ms;
    }
    return end_ms;
}

/* For a loop with too few marks to leave any out. Its last step may only just have begun. */
static double mean_of_all(const struct loop_found *loop, int64_t drained_ms)
{
    const int64_t begun_ms = program_last(loop->steps).at_ms - loop->period.from_ms;

    return fmax((double)(drained_ms - loop->period.from_ms) / (double)MAX(loop->count, 1),
                (double)begun_ms / (double)MAX(loop->count - 1, 1));
}

/* The first steps compile, so they are not timed. A loop that runs ahead may be further ahead at its end,
 * or so short that it was all launched at once: it then counts until the devices have done. */
static double mean_of(const struct loop_found *loop, int64_t drained_ms)
{
    const struct mark last = program_last(loop->steps);
    const struct mark *first = loop->steps->marks;

    while (first->count < last.count && first->count - loop->skipped < (loop->count >= WARM_UP_STEPS ? 3 : 2))
        first++;
    if (2 * (last.count - first->count) < loop->count - 2 || first->count == last.count ||
        (loop->count <= 2 * RUN_AHEAD_STEPS &&
         drained_ms - last.at_ms > 4 * (last.at_ms - first->at_ms) / (last.count - first->count)))
        return mean_of_all(loop, drained_ms);
    return fmax((double)(last.at_ms - first->at_ms) / (double)(last.count - first->count),
                (double)(drained_ms - first->at_ms) / (double)loop->count);
}

/* Where the loop is a library's, the user has no line that tells its parts apart. */
static const struct node *find_launch(const struct node *frame)
{
    for (const struct node *at = frame; at && !node_is_users(at); at = at->key.parent)
        if (at->loop && at->owner == OWNER_LIBRARY && !frame_is_wrapper(at))
            return launch_site(frame);
    return node_users_frame(frame) ? node_users_frame(frame) : launch_site(frame);
}

struct loop_found loop_find(const struct recorded_host *host, bool is_current)
{
    struct loop_found loop = {own_marks(host), is_current ? current_program(host) : best_program(host, 0)};
    int64_t drained_ms;

    loop.steps = loop.steps ? loop.steps : loop.main;
    if (!loop.steps)
        return loop;
    loop.period.from_ms = MIN(loop.steps->first_ms, loop.steps->marks[0].at_ms);
    if (loop.main) {
        loop.launch = find_launch(loop.main->frame);
        loop.frame = outermost_loop(loop.main->frame);
        if (loop.main != loop.steps)
            skip_empty_steps(&loop);
    }
    loop.count = program_last(loop.steps).count - loop.skipped;
    loop.is_counted =
        loop.main != loop.steps || host->deaf_ms == 0 || host->deaf_until_ms < loop.period.from_ms ||
        loop.period.from_ms + span_of(loop.steps) < host->deaf_until_ms - host->deaf_ms - SILENCE_MS;
    loop.period.to_ms = end_of(host, &loop, &drained_ms);
    loop.mean_ms = mean_of(&loop, drained_ms);
    return loop;
}

bool loop_holds(const struct loop_found *loop, const struct node *leaf)
{
    return loop->steps && (!leaf || is_in_loop(loop->frame, leaf));
}

const char *loop_source(const struct loop_found *loop)
{
    return loop->steps->kind == PROGRAM_MARKER ? "marker"
           : loop->steps->kind == PROGRAM_CALL ? "call"
                                               : "found";
}

int64_t loop_steps_at(const struct loop_found *loop, int64_t at_ms)
{
    return loop->steps ? MAX(program_count_at(loop->steps, at_ms) - loop->skipped, 0) : 0;
}

int64_t loop_steps_in(const struct loop_found *loop, struct period period)
{
    return loop_steps_at(loop, period.to_ms) - loop_steps_at(loop, period.from_ms);
}

double loop_mean_ms(const struct loop_found *loop, struct period period)
{
    if (!loop->steps || loop->count < 2)
        return 0;

    const size_t after = program_mark_after(loop->steps, period.from_ms),
                 end = program_mark_after(loop->steps, period.to_ms);
    const struct mark *first = &loop->steps->marks[after ? after - 1 : 0],
                      *last = &loop->steps->marks[end ? end - 1 : 0];

    if (first->count - loop->skipped < 3 || first >= last)
        return loop->mean_ms;
    return (double)(last->at_ms - first->at_ms) / (double)(last->count - first->count);
}

/* Counts the steps in which it may have been launched, which a mark tells only to within its sample.
 * One that trains may be rarer, as the generator of a GAN is. */
bool loop_launches_often(const struct loop_found *loop, const struct program *program)
{
    const struct mark last = program_last(program);
    const bool is_apart = program->first_ms > loop->period.to_ms || last.at_ms < loop->period.from_ms;
    const bool trains = program->carries && last.count >= WARM_UP_STEPS &&
                        !mentions_any(program->name, WORDS("test", "eval", "valid", "predict"));
    int64_t covered = 0, seen = 0;

    if (program == loop->main || (is_apart && trains))
        return true;
    for (size_t i = 0; i < program->mark_count && !is_apart; i++) {
        const struct mark *mark = &program->marks[i];
        const int64_t step = loop_steps_at(loop, mark->at_ms + 1),
                      earlier = loop_steps_at(loop, mark->at_ms - 300);

        covered += MIN(mark->count - (i ? mark[-1].count : 0), step - MAX(seen, i ? earlier - 1 : 0));
        seen = step;
    }
    return (trains ? 8 : 2) * covered >= loop->count ||
           (!is_apart && 10 * last.count >= 9 * loop->count && last.count <= loop->count + 1);
}
