#include "analysis/passes/ledger.h"

#include <math.h>

/* Another program on the same cores can slow a CPU's ops for a while. */
#define LEAST_CPU_SPIKE_PS (1000 * PS_PER_MS)

/* Where there are too few steps to tell a spike. */
#define LEAST_PAUSE_PS (100 * PS_PER_MS)

#define NAMED_CAUSES 2

void ledger_mix(struct ledger *ledger, double times, const struct ledger *other)
{
    ledger->wall += times * other->wall;
    ledger->usage = usage_plus(ledger->usage, times, other->usage);
    for (enum use use = 0; use < USE_COUNT; use++)
        ledger->uses[use] += times * other->uses[use];
}

double ledger_take(struct ledger *ledger, double wanted, const enum use *uses)
{
    double taken = 0;

    for (; *uses != USE_COUNT; uses++) {
        const double part = fmax(0, fmin(wanted - taken, ledger->uses[*uses]));

        ledger->uses[*uses] -= part;
        taken += part;
    }
    return taken;
}

/* One step, or one end of the trace */

static struct cost cost_since(struct cost now, struct cost before)
{
    return (struct cost){now.spent_ps - before.spent_ps, now.starved_ps - before.starved_ps};
}

/* A host that waits for a step's result cannot prepare the next step meanwhile. Overlapping the two would
 * save no more than the devices work during that wait. */
static void split_starvation(struct ledger *piece, const struct process *process, double starved_ps,
                             struct cost wait)
{
    const double hidden_ps = wait.spent_ps - wait.starved_ps,
                 working_ps = fmax(0, starved_ps - wait.starved_ps);

    /* Devices that idle while the host waits for them are held up by the runtime, which on a CPU only means
     * that a thread has no core. Overlap hides that too, but only where they had run out of work before the
     * next call. */
    const double runtime_ps = process->platform == PLATFORM_CPU ? 0 : starved_ps - working_ps;
    const bool ran_dry = working_ps > (piece->wall - wait.spent_ps) / 2;

    piece->uses[USE_SYNC] = fmin(working_ps + (ran_dry ? runtime_ps : 0), hidden_ps);
    piece->uses[USE_HOST] = working_ps + runtime_ps - piece->uses[USE_SYNC];
    piece->uses[USE_GAPS] += starved_ps - working_ps - runtime_ps;
}

/* Without devices, all that is known is when the host compiled. */
static struct ledger measure(struct blame *blame, struct interval time)
{
    const struct blame before = *blame;
    struct process *process = blame->process;
    const struct usage usage = process_usage(process, time);
    struct ledger piece = {(double)interval_length(time),
                           {[USE_COMPUTE] = usage.compute,
                            [USE_COLLECTIVE] = usage.collective,
                            [USE_COPY] = usage.copy,
                            [USE_GAPS] = usage.running},
                           usage};

    blame_add(blame, time);

    const struct cost compiling = cost_since(blame_compiling(blame), blame_compiling(&before));

    if (process->core_count == 0) {
        piece.uses[USE_COMPILE] = compiling.spent_ps;
        piece.uses[USE_GAPS] = piece.wall - compiling.spent_ps;
    } else {
        piece.uses[USE_COMPILE] = compiling.starved_ps;
        split_starvation(&piece, process,
                         fmax(0, blame->starved_ps - before.starved_ps - compiling.starved_ps),
                         cost_since(blame->kinds[TASK_WAIT], before.kinds[TASK_WAIT]));
    }
    return piece;
}

static double beyond(const struct ledger *piece, const struct ledger *usual, enum use use)
{
    return fmax(0, piece->uses[use] - usual->uses[use]);
}

static double starved_beyond(const struct ledger *piece, const struct ledger *usual)
{
    return beyond(piece, usual, USE_SYNC) + beyond(piece, usual, USE_HOST);
}

static void move_excess(struct ledger *piece, const struct ledger *usual, const enum use *from, enum use to)
{
    for (; *from != USE_COUNT; from++)
        piece->uses[to] += ledger_take(piece, beyond(piece, usual, *from), USES(*from));
}

/* The steps */

/* The mean of the steps that are no longer than a spike, and their tasks. */
struct usual {
    struct ledger step;
    struct blame blame;
    double count;
};

static void usual_clear(struct usual *usual)
{
    blame_clear(&usual->blame);
}

static bool is_long(const struct steps *steps, size_t index)
{
    return (double)interval_length(step_at(steps, index)) > steps->pace.spike_ps;
}

static void keep_usual_steps(struct ledger *ledger, struct usual *usual, struct process *process)
{
    const struct steps *steps = &process->steps;

    if (steps->pace.count == 0)
        *ledger = measure(&usual->blame, process->busy);
    for (size_t i = 0; i < steps->pace.count; i++) {
        if (!is_long(steps, i)) {
            const struct ledger step = measure(&usual->blame, step_at(steps, i));

            ledger_mix(ledger, 1, &step);
            usual->count++;
        }
    }
    if (usual->count > 0)
        ledger_mix(&usual->step, 1 / usual->count, ledger);
}

static bool is_spike(const struct process *process, const struct ledger *step, const struct ledger *usual)
{
    const double ps = step->wall - step->uses[USE_COMPILE];
    const bool may_be_noise = process->platform == PLATFORM_CPU && process->core_count > 0 &&
                              starved_beyond(step, usual) < (ps - usual->wall) / 2 && ps < LEAST_CPU_SPIKE_PS;

    return ps > process->steps.pace.spike_ps && !may_be_noise;
}

static void count_spike(struct spikes *spikes, const struct ledger *step, const struct ledger *usual,
                        size_t steps_since_last)
{
    spikes->period = spikes->count == 1 || spikes->period == steps_since_last ? steps_since_last : 0;
    spikes->count++;
    spikes->longest_ps = fmax(spikes->longest_ps, step->wall);
    spikes->starved_ps += starved_beyond(step, usual);
    spikes->collective_ps += beyond(step, usual, USE_COLLECTIVE);
}

/* The tasks that took longer than in so many usual steps. */
static struct causes causes_beyond(struct blame *blame, const struct usual *usual, double steps,
                                   unsigned kinds)
{
    if (usual->count > 0)
        blame_mix(blame, -steps / usual->count, &usual->blame);
    return blame_worst(blame, kinds, NAMED_CAUSES);
}

static void keep_long_steps(struct books *books, const struct usual *usual, struct process *process)
{
    AUTO_BLAME struct blame all = {process}, spikes = {process};
    struct page *page = &books->parts[PART_STEPS];
    const struct steps *steps = &process->steps;

    for (size_t i = 0, last = 0; i < steps->pace.count; i++) {
        if (!is_long(steps, i))
            continue;

        struct ledger step = measure(&all, step_at(steps, i));

        if (is_spike(process, &step, &usual->step)) {
            count_spike(&books->spikes, &step, &usual->step, i - last);
            move_excess(&step, &usual->step,
                        USES(USE_COMPUTE, USE_COLLECTIVE, USE_COPY, USE_SYNC, USE_HOST, USE_GAPS), USE_PAUSE);
            blame_add(&spikes, step_at(steps, i));
            last = i;
        }
        ledger_mix(&page->ledger, 1, &step);
    }
    blame_mix(&all, 1, &usual->blame);
    page->idle = blame_worst(&all, KINDS_ALL, BOOKS_IDLE_ROWS);
    page->pauses = causes_beyond(&spikes, usual, (double)books->spikes.count, ~KINDS_COMPILING);
}

/* The ends */

/* An end of the trace holds a part of a step. What is beyond that is a pause if the user's code is seen to
 * run. */
static void keep_edge(struct page *page, const struct usual *usual, struct process *process,
                      struct interval time)
{
    const struct pace *pace = &process->steps.pace;
    AUTO_BLAME struct blame blame = {process};
    struct ledger *edge = &page->ledger;

    if (time.end <= time.start)
        return;
    *edge = measure(&blame, time);
    page->idle = blame_worst(&blame, KINDS_ALL, BOOKS_IDLE_ROWS);
    if (edge->wall - edge->uses[USE_COMPILE] <= fmin(pace->spike_ps, 2 * pace->max_ps + LEAST_PAUSE_PS))
        return;
    move_excess(edge, &usual->step, USES(USE_SYNC, USE_HOST), USE_UNKNOWN);
    if (usual->count == 0)
        return;

    const double in_code_ps =
        blame.kinds[TASK_CODE].starved_ps - usual->blame.kinds[TASK_CODE].starved_ps / usual->count;

    edge->uses[USE_PAUSE] = ledger_take(edge, in_code_ps, USES(USE_UNKNOWN));
    page->pauses = causes_beyond(&blame, usual, 1, 1U << TASK_CODE);
}

/* The books */

static void move_all(struct ledger *ledger, const enum use *from, enum use to)
{
    move_excess(ledger, &(struct ledger){0}, from, to);
}

void books_keep(struct books *books, struct process *process)
{
    const struct interval recording = process->recording;
    const bool has_work = process->core_count > 0 || process->steps.pace.count > 0;
    const struct interval window =
        has_work ? process_window(process) : (struct interval){recording.end, recording.end};
    AUTO(usual_clear) struct usual usual = {.blame = {process}};
    struct page *tail = &books->parts[PART_TAIL];

    keep_usual_steps(&books->parts[PART_STEPS].ledger, &usual, process);
    keep_long_steps(books, &usual, process);
    keep_edge(&books->parts[PART_HEAD], &usual, process, (struct interval){recording.start, window.start});
    keep_edge(tail, &usual, process, (struct interval){window.end, recording.end});
    if (process->has_stopped) {
        AUTO_BLAME struct blame silence = {process};

        tail->ledger =
            (struct ledger){tail->ledger.wall, {[USE_STALL] = tail->ledger.wall}, tail->ledger.usage};
        causes_clear(&tail->pauses);
        blame_add(&silence, (struct interval){window.end, recording.end});
        books->stall = blame_worst(&silence, KINDS_ALL, 1);
    }

    const unsigned blameless = KINDS_COMPILING | (process->platform == PLATFORM_CPU ? 1U << TASK_WAIT : 0);

    books->host = blame_worst(&usual.blame, ~blameless, NAMED_CAUSES);
    books->host_ps = usual.blame.starved_ps - blame_compiling(&usual.blame).starved_ps;
    books->wait = blame_longest_wait(&usual.blame);

    /* Lost events look like idle time, and without steps so does a job's start-up. */
    for (enum part part = 0; part < PART_COUNT; part++)
        if (process->lost_events || (usual.count == 0 && books->host.count == 0))
            move_all(&books->parts[part].ledger, USES(USE_SYNC, USE_HOST, USE_PAUSE, USE_STALL, USE_UNKNOWN),
                     USE_GAPS);
}

void books_judge(struct books *books, enum part part)
{
    struct page *page = &books->parts[part];

    ledger_mix(&books->judged.ledger, 1, &page->ledger);
    causes_merge(&books->judged.idle, &page->idle);
    causes_merge(&books->judged.pauses, &page->pauses);
}

void books_clear(struct books *books)
{
    for (enum part part = 0; part <= PART_COUNT; part++) {
        struct page *page = part < PART_COUNT ? &books->parts[part] : &books->judged;

        causes_clear(&page->idle);
        causes_clear(&page->pauses);
    }
    causes_clear(&books->host);
    causes_clear(&books->stall);
    cause_clear(&books->wait);
}
