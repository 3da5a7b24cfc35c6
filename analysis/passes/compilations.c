/* What JAX compiled during the trace, from where, and at what cost. */
#include <inttypes.h>

#include "analysis/passes/pass.h"

#define MAX_FUNCTIONS 10

struct function {
    char *name, *source;
    uint64_t count;
    double ps;
};

struct note {
    uint64_t count;
    double ps;
    struct function *functions; /* the costliest */
    size_t function_count;
    char *unnamed_source; /* the line that compiled a function whose name is not known, or NULL */
    char *change;         /* how the arguments of the first of them differ between compilations, or NULL */
};

static int costliest_first(const void *a, const void *b)
{
    const struct function *x = a, *y = b;

    return x->ps != y->ps ? ORDER(y->ps, x->ps) : strcmp(x->name, y->name);
}

static void keep_costliest(struct note *note)
{
    SORT(note->functions, note->function_count, costliest_first);
    for (; note->function_count > MAX_FUNCTIONS; note->function_count--) {
        free(note->functions[note->function_count - 1].name);
        free(note->functions[note->function_count - 1].source);
    }
}

/* The function's two programs with the highest ids, which a CPU and a GPU give to the latest. */
static void find_programs(struct process *process, const char *function, struct program *latest[2])
{
    latest[0] = latest[1] = NULL;
    for (size_t i = 0; i < process->programs.count; i++) {
        struct program *program = process->programs.all[i];

        if (!program->name || program->proto.end == 0 || !program_is_of(program->name, function))
            continue;
        if (!latest[0] || program->key > latest[0]->key) {
            latest[1] = latest[0];
            latest[0] = program;
        } else if (!latest[1] || program->key > latest[1]->key) {
            latest[1] = program;
        }
    }
}

/* The function may be NULL, for one whose name is not known. */
static const char *line_that_compiled(const struct process *process, const char *function)
{
    for (size_t i = 0; i < process->main.task_count; i++) {
        const struct task_key *task = &process->main.tasks[i]->key;

        if (task->kind == TASK_COMPILE && task->source &&
            (function ? text_equal(task->name, function) : !task->name))
            return task->source;
    }
    return NULL;
}

/* The HLO has the line of the call. The Python tracer has only that of the function which makes it. */
static const char *call_site(struct process *process, const char *function)
{
    struct program *latest[2];

    find_programs(process, function, latest);

    const char *site = latest[0] ? programs_hlo(&process->programs, latest[0])->call_site : NULL;

    return site ? site : line_that_compiled(process, function);
}

static char *first_difference(const char *older, const char *newer)
{
    while (*older && *newer) {
        const size_t old_length = strcspn(older, "\n"), new_length = strcspn(newer, "\n");

        if (old_length != new_length || memcmp(older, newer, old_length) != 0)
            return text_format(", as an argument changed from %.*s to %.*s", (int)MIN(old_length, 100), older,
                               (int)MIN(new_length, 100), newer);
        older += old_length + 1;
        newer += new_length + 1;
    }
    return NULL;
}

static size_t count_lines(const struct buffer *text)
{
    size_t count = 0;

    for (size_t i = 0; i < text->size; i++)
        count += text->data[i] == '\n';
    return count;
}

/* Different lambdas share a name, as do a scan and its gradient, so their arguments are bound to differ. */
static char *changed_argument(struct process *process, const char *function)
{
    AUTO_BUFFER struct buffer newer = {0}, older = {0};
    struct programs *programs = &process->programs;
    struct program *latest[2];

    find_programs(process, function, latest);
    if (!latest[1] || function[0] == '<')
        return NULL;
    programs_arguments(programs, latest[0], &newer);
    programs_arguments(programs, latest[1], &older);
    return older.size > 0 && count_lines(&older) == count_lines(&newer)
               ? first_difference(older.data, newer.data)
               : NULL;
}

static void study(void *context, struct process *process)
{
    AUTO_FREE struct function *by_label = memory_new(process->label_count + 1, sizeof *by_label);
    struct note *note = context;

    *note = (struct note){process->compile_count, process->compile_ps};
    for (size_t i = 0; i < process->compiles.count; i++) {
        by_label[process->compiles.all[i].what].count++;
        by_label[process->compiles.all[i].what].ps += (double)interval_length(process->compiles.all[i].time);
    }
    for (size_t i = 1; i < process->label_count; i++)
        if (by_label[i].count > 0)
            APPEND(note->functions, note->function_count) =
                (struct function){text_copy(process->labels[i]), NULL, by_label[i].count, by_label[i].ps};
    keep_costliest(note);
    note->unnamed_source = text_copy(line_that_compiled(process, NULL));
    for (size_t i = 0; i < note->function_count; i++)
        note->functions[i].source = text_copy(call_site(process, note->functions[i].name));
    if (note->function_count > 0)
        note->change = changed_argument(process, note->functions[0].name);
}

static void clear(void *context)
{
    struct note *note = context;

    for (size_t i = 0; i < note->function_count; i++) {
        free(note->functions[i].name);
        free(note->functions[i].source);
    }
    free(note->functions);
    free(note->unnamed_source);
    free(note->change);
}

static void add_function(struct note *all, const struct function *function)
{
    size_t at = 0;

    while (at < all->function_count && !text_equal(all->functions[at].name, function->name))
        at++;
    if (at == 100 * MAX_FUNCTIONS)
        return;
    if (at == all->function_count)
        APPEND(all->functions, all->function_count) =
            (struct function){text_copy(function->name), text_copy(function->source)};
    all->functions[at].count += function->count;
    all->functions[at].ps += function->ps;
}

static const struct cause *find_tracing(const struct rank *rank)
{
    const struct causes *idle = &rank->books.judged.idle;

    for (size_t i = 0; i < idle->count; i++)
        if (idle->all[i].kind == TASK_TRACE)
            return &idle->all[i];
    return NULL;
}

/* What JAX has compiled before, it may still trace again, or load from the persistent cache. */
static void point_out_tracing(struct report *report, const struct rank *rank, struct finding finding)
{
    const struct cause *cause = find_tracing(rank);

    finding.source = cause ? cause->source : NULL;
    finding.advice =
        "If the job was warming up, trace it later; if not, jit the whole step, once, outside the loop.";
    report_finding(report, finding,
                   "The devices wait for %.0f%% of the time while JAX traces functions or loads them from "
                   "its cache%s%s.",
                   finding.percent, cause ? ", longest " : "",
                   cause ? PLACE(cause->name, cause->source) : "");
}

/* Hosts compile the same functions, so the finding tells of one host and not of their sum. */
static void point_out(struct report *report, const struct rank *rank, const struct note *note,
                      struct finding finding)
{
    const struct function *function = note->function_count > 0 ? note->functions : NULL;
    struct words cost = {""}, what = {""};

    finding.source = function ? function->source : note->unnamed_source;
    if (note->change)
        finding.advice = "Unless the job was warming up, pad that argument to one shape, or to a few.";
    else if (function && function->count > 1)
        finding.advice =
            "A static argument or a shape keeps changing, or the function is made anew for each call: "
            "JAX_EXPLAIN_CACHE_MISSES=1 tells which.";
    else
        finding.advice = "If the job was warming up, trace it later; if not, JAX_EXPLAIN_CACHE_MISSES=1 "
                         "tells what changed.";
    if (finding.percent > 0)
        cost = words_of("Tracing and compiling take %.0f%% of the time: ", finding.percent);
    if (function || finding.source)
        what = words_of(", %sfor %s%s", function && function->count < note->count ? "longest " : "",
                        PLACE(function ? function->name : "a function", finding.source),
                        note->change ? note->change : "");
    report_finding(report, finding, "%sJAX compiled %" PRIu64 " time%s during the trace%s%s.", cost.text,
                   note->count, PLURAL(note->count), what.text,
                   rank->compiles_at_end ? ", and was not done at its end"
                   : finding.percent > 0 ? ""
                                         : ", which took no time from the steps");
}

static double percent_compiling(const struct rank *rank)
{
    return ledger_percent(&rank->books.judged.ledger, USE_COMPILE);
}

/* The other hosts wait for one that compiles, and a Pathways job's workers for its client. */
static void check_cost(struct report *report, void *const *notes)
{
    size_t worst = 0;

    for (size_t i = 1; i < report->rank_count; i++) {
        const int order = ORDER(percent_compiling(report->ranks[i]), percent_compiling(report->ranks[worst]));

        if (order > 0 ||
            (order == 0 && ((const struct note *)notes[i])->ps > ((const struct note *)notes[worst])->ps))
            worst = i;
    }

    const struct rank *rank = report->ranks[worst];
    const struct note *note = notes[worst];
    const struct finding finding = {"compiled_in_window", false,
                                    ledger_take(&report->unclaimed, percent_compiling(rank),
                                                USES(USE_COMPILE, USE_STALL, USE_UNKNOWN, USE_PAUSE,
                                                     USE_SLACK, USE_COLLECTIVE, USE_HOST)),
                                    rank->host->name};

    if (note->count > 0)
        point_out(report, rank, note, finding);
    else if (finding.percent >= LEAST_PERCENT)
        point_out_tracing(report, rank, finding);
}

static void report_compilations(struct report *report, void *const *notes)
{
    AUTO(clear) struct note all = {0};
    json_t *rows = json_array();

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct note *note = notes[i];

        all.count += note->count;
        all.ps += note->ps;
        for (size_t j = 0; j < note->function_count; j++)
            add_function(&all, &note->functions[j]);
    }
    keep_costliest(&all);
    for (size_t i = 0; i < all.function_count; i++)
        json_array_append_new(rows,
                              json_pack("{ss ss? sI so}", "name", all.functions[i].name, "source",
                                        all.functions[i].source, "count", (json_int_t)all.functions[i].count,
                                        "total_ms", json_ps_as_ms(all.functions[i].ps)));
    report_set(report, "compilations",
               json_pack("{sI so so}", "count", (json_int_t)all.count, "total_ms", json_ps_as_ms(all.ps),
                         "functions", rows));
    check_cost(report, notes);
}

const struct pass compilations_pass = {sizeof(struct note), study, .report = report_compilations,
                                       .clear = clear};
