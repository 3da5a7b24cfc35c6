#include "analysis/timeline/series.h"

enum {
    DWARFED_RATIO = 4,
    MAX_CANDIDATES = 32,
};

static void extend(struct spans *series, struct span span, bool joins_last)
{
    if (joins_last && series->count > 0)
        series->all[series->count - 1].time = interval_hull(series->all[series->count - 1].time, span.time);
    else
        APPEND(series->all, series->count) = span;
}

void series_join(struct spans *series, size_t count)
{
    const size_t before = series->count;

    series->count = 0;
    for (size_t i = 0; i < before; i++) {
        if (i % count == 0)
            series->all[series->count++] = series->all[i];
        else
            series->all[series->count - 1].time.end = series->all[i].time.end;
    }
}

static double median_length(const struct span *spans, size_t count)
{
    AUTO_FREE double *lengths = memory_new(count, sizeof *lengths);

    for (size_t i = 0; i < count; i++)
        lengths[i] = (double)interval_length(spans[i].time);
    return quantile(lengths, count, 0.5);
}

static void drop_first(struct spans *series)
{
    memmove(series->all, series->all + 1, --series->count * sizeof *series->all);
}

static bool first_is_short(const struct spans *series)
{
    return series->count > 1 && (double)interval_length(series->all[0].time) <
                                    0.9 * median_length(series->all + 1, series->count - 1);
}

/* Markers */

struct tally {
    size_t count;
    double ps;
    uint32_t last_number;
};

/* Training has more steps than evaluation, and a step takes more time than any of its parts. */
static uint32_t step_label(const struct process *process)
{
    AUTO_FREE struct tally *tallies = memory_new(process->label_count, sizeof *tallies);
    size_t most = 0;
    uint32_t best = process->markers.all[0].what;

    for (size_t i = 0; i < process->markers.count; i++) {
        const struct span *marker = &process->markers.all[i];
        struct tally *tally = &tallies[marker->what];

        tally->count += tally->count == 0 || marker->number != tally->last_number;
        tally->ps += (double)interval_length(marker->time);
        tally->last_number = marker->number;
        if (tally->count > most) {
            most = tally->count;
            best = marker->what;
        }
    }
    for (uint32_t label = 0; label < process->label_count; label++)
        if (tallies[label].count >= MIN(most, 2 + most / DWARFED_RATIO) &&
            tallies[label].ps > tallies[best].ps)
            best = label;
    return best;
}

static bool all_alike(const struct spans *spans)
{
    for (size_t i = 1; i < spans->count; i++)
        if (spans->all[i].number != spans->all[0].number || spans->all[i].what != spans->all[0].what)
            return false;
    return true;
}

struct spans series_of_markers(const struct process *process)
{
    const struct spans *markers = &process->markers;
    struct spans series = {.overflowed = markers->overflowed};

    if (markers->count == 0)
        return series;

    const uint32_t label = step_label(process);
    const bool is_numbered = !all_alike(markers);

    /* A step's `what` counts its markers of that label, so that a first step that was cut can be told. */
    for (const struct span *marker = markers->all; marker < markers->all + markers->count; marker++) {
        const bool joins =
            is_numbered && series.count > 0 && series.all[series.count - 1].number == marker->number;

        if (!joins && marker->what != label)
            continue;
        extend(&series, (struct span){marker->time, 0, marker->number}, joins);
        series.all[series.count - 1].what += marker->what == label;
    }
    if (series.count > 1 && series.all[0].what < series.all[1].what)
        drop_first(&series);
    return series;
}

struct spans series_of_step_line(const struct device *device)
{
    const struct spans *line = &device->step_line;
    const bool is_named = !all_alike(line);
    struct spans series = {.overflowed = line->overflowed};

    for (size_t i = 0; i < line->count; i++)
        extend(&series, line->all[i], is_named && i > 0 && line->all[i].number == line->all[i - 1].number);
    if (first_is_short(&series))
        drop_first(&series);
    return series;
}

/* Programs */

static bool is_run_of(const struct process *process, const struct span *run, const struct main_program *main)
{
    const struct program *program = process->programs.all[run->what];

    return program == main->program ||
           (main->by_name && program->name && program->name == main->program->name);
}

/* On a CPU a run that began before the trace has an op at its very start. A TPU's tracer starts later. */
struct spans series_of_runs(const struct process *process, const struct device *device,
                            const struct main_program *main)
{
    const struct spans *runs = &device->runs.list;
    struct spans series = {.overflowed = runs->overflowed};

    for (size_t i = 0; main->program && i < runs->count; i++)
        if (is_run_of(process, &runs->all[i], main))
            extend(&series, runs->all[i], false);
    if (first_is_short(&series) && series.all[0].time.start <= runs->all[0].time.start &&
        (process->platform != PLATFORM_CPU ||
         series.all[0].time.start - process->trace.start < interval_length(series.all[1].time) / 4))
        drop_first(&series);
    return series;
}

/* A program, with those of the same name, on the device that ran programs longest. */
struct candidate {
    const struct program *program;
    size_t runs;
    double ps;
};

static double time_in_runs(const struct device *device)
{
    double ps = 0;

    for (size_t i = 0; !device->is_sparse_core && i < device->runs.list.count; i++)
        ps += (double)interval_length(device->runs.list.all[i].time) + 1;
    return ps;
}

static const struct spans *runs_of_busiest(const struct process *process)
{
    const struct spans *runs = NULL;
    double most = 0;

    for (size_t i = 0; i < process->device_count; i++) {
        const double ps = time_in_runs(process->devices[i]);

        if (ps > most) {
            runs = &process->devices[i]->runs.list;
            most = ps;
        }
    }
    return runs;
}

static int longest_first(const void *a, const void *b)
{
    const struct candidate *x = a, *y = b;

    return x->ps != y->ps ? ORDER(y->ps, x->ps) : ORDER(x->program->number, y->program->number);
}

static size_t list_candidates(const struct process *process, const struct spans *runs, struct candidate *out)
{
    const struct programs *programs = &process->programs;
    AUTO_FREE struct candidate *all = memory_new(programs->count, sizeof *all);
    size_t count = 0;

    for (size_t i = 0; i < programs->count; i++)
        all[i].program = programs->all[i];
    for (size_t i = 0; i < runs->count; i++) {
        all[runs->all[i].what].runs++;
        all[runs->all[i].what].ps += (double)interval_length(runs->all[i].time);
    }
    SORT(all, programs->count, longest_first);
    for (const struct candidate *one = all; one < all + programs->count; one++) {
        size_t at = 0;

        while (at < count && !text_equal(out[at].program->name, one->program->name))
            at++;
        if (at < count)
            out[at] = (struct candidate){out[at].program, out[at].runs + one->runs, out[at].ps + one->ps};
        else if (count < MAX_CANDIDATES && one->runs > 0)
            out[count++] = *one;
    }
    SORT(out, count, longest_first);
    return count;
}

/* How many times a usual step calls the program's function. This holds however far the host runs ahead. */
static size_t calls_per_step(const struct process *process, const struct spans *markers,
                             const struct program *program)
{
    AUTO_FREE bool *is_its = memory_new(process->label_count, sizeof *is_its);
    AUTO_FREE double *calls = memory_new(markers->count, sizeof *calls);
    const struct spans *dispatches = &process->dispatches;
    size_t step = 0;

    for (size_t i = 1; program->name && i < process->label_count; i++)
        is_its[i] = program_is_of(program->name, process->labels[i]);
    for (size_t i = spans_from(dispatches, markers->all[0].time.start); i < dispatches->count; i++) {
        while (step + 1 < markers->count &&
               dispatches->all[i].time.start >= markers->all[step + 1].time.start)
            step++;
        calls[step] += is_its[dispatches->all[i].what];
    }
    return (size_t)quantile(calls, MAX(1, dispatches->overflowed ? step : markers->count - 1), 0.5);
}

/* Two lambdas in one step share a name too. They take turns, as the versions of one function do not. */
static bool takes_turns(const struct process *process, const struct spans *runs,
                        const struct main_program *main)
{
    size_t own = 0;
    bool was_own = false;

    for (size_t i = 0; i < runs->count; i++) {
        const bool is_own = runs->all[i].what == main->program->number;

        if (is_own && was_own)
            return false;
        was_own = is_own || (was_own && !is_run_of(process, &runs->all[i], main));
        own += is_own;
    }
    return own > 1;
}

/* How many runs of the main program lie between each two of another's, or 0 if that varies. */
static size_t runs_between(const struct process *process, const struct spans *runs,
                           const struct main_program *main, const struct program *other)
{
    size_t seen = 0, since = 0, between = 0;

    for (size_t i = 0; i < runs->count; i++) {
        since += is_run_of(process, &runs->all[i], main);
        if (runs->all[i].what != other->number)
            continue;
        if (seen > 1 && since != between)
            return 0;
        between = since;
        since = 0;
        seen++;
    }
    return seen >= 3 ? between : 0;
}

/* Without markers a step is one run, since a program that runs every so often is mostly a log's or an
 * evaluation's. But an optimiser's runs once a step, and so does the rarest of an eager loop's many. */
static size_t runs_per_cycle(const struct process *process, const struct spans *runs,
                             const struct main_program *main, const struct candidate *candidates,
                             size_t count)
{
    const char *name = main->program->name ? main->program->name : "";
    const bool is_eager = is_any(
        name, WORDS("jit_matmul", "jit_dot", "jit_dot_general", "jit__einsum", "jit_conv_general_dilated"));
    size_t most = 1;

    for (const struct candidate *other = candidates; other < candidates + count; other++)
        if (other->program->name &&
            (is_eager || mentions_any(other->program->name, WORDS("update", "apply_grad", "optim"))) &&
            !strstr(other->program->name, "metric"))
            most = MAX(most, runs_between(process, runs, main, other->program));
    return most;
}

struct main_program main_program_find(const struct process *process, const struct spans *markers)
{
    const struct spans *runs = runs_of_busiest(process);
    struct candidate candidates[MAX_CANDIDATES];
    const size_t count = runs ? list_candidates(process, runs, candidates) : 0;

    if (count == 0)
        return (struct main_program){0};
    for (size_t i = 0; markers->count > 0 && i < count; i++) {
        const size_t calls = calls_per_step(process, markers, candidates[i].program);

        if (calls > 0 && (i == 0 || candidates[i].runs >= candidates[0].runs * 2 ||
                          candidates[i].ps * DWARFED_RATIO >= candidates[0].ps))
            return (struct main_program){candidates[i].program, calls, true};
    }

    /* A program that ran once and dwarfs those that repeat is the step, and the trace is too short. */
    struct main_program main = {candidates[0].program, 0, true};

    for (size_t i = count; i-- > 0;)
        if (candidates[i].runs > 1 && candidates[i].ps * DWARFED_RATIO >= candidates[0].ps)
            main.program = candidates[i].program;
    main.by_name = !takes_turns(process, runs, &main);
    if (markers->count < 2)
        main.runs_per_step = runs_per_cycle(process, runs, &main, candidates, count);
    return main;
}
