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
    double ps, percent;
    struct function *functions; /* the costliest */
    size_t function_count;
    char *change; /* how the arguments of the first of them differ between compilations, or NULL */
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

/* The HLO has the line of the call. The Python tracer has only that of the function which makes it. */
static const char *call_site(struct process *process, const char *function)
{
    struct program *latest[2];

    find_programs(process, function, latest);

    const char *site = latest[0] ? programs_hlo(&process->programs, latest[0])->call_site : NULL;

    for (size_t i = 0; !site && i < process->main.task_count; i++) {
        const struct task_key *task = &process->main.tasks[i]->key;

        if (task->kind == TASK_COMPILE && text_equal(task->name, function))
            site = task->source;
    }
    return site;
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

/* Different lambdas share a name, so their arguments are bound to differ. */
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
    return older.size > 0 && newer.size > 0 ? first_difference(older.data, newer.data) : NULL;
}

static void study(void *context, struct process *process)
{
    AUTO_FREE struct function *by_label = memory_new(process->label_count + 1, sizeof *by_label);
    struct note *note = context;

    *note =
        (struct note){process->compile_count, process->compile_ps,
                      fmin(100, percent_of(process->cache_miss_ps, (double)interval_length(process->trace)))};
    for (size_t i = 0; i < process->compiles.count; i++) {
        by_label[process->compiles.all[i].what].count++;
        by_label[process->compiles.all[i].what].ps += (double)interval_length(process->compiles.all[i].time);
    }
    for (size_t i = 1; i < process->label_count; i++)
        if (by_label[i].count > 0)
            APPEND(note->functions, note->function_count) =
                (struct function){text_copy(process->labels[i]), NULL, by_label[i].count, by_label[i].ps};
    keep_costliest(note);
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

/* Hosts compile the same functions, so the finding tells of one host and not of their sum. */
static void point_out(struct report *report, const struct rank *rank, const struct note *note)
{
    const struct function *function = note->function_count > 0 ? note->functions : NULL;
    const bool is_again = function && (function->count > 1 || note->change);
    const struct finding finding = {
        "compiled_in_window",
        false,
        note->percent,
        rank->host->name,
        function ? function->source : NULL,
        note->change ? "Pad that argument to one shape, or to a few."
        : is_again
            ? "A static argument or a shape keeps changing, or the function is made anew for each call: "
              "JAX_EXPLAIN_CACHE_MISSES=1 tells which."
            : "If the job was warming up, trace it later; if not, JAX_EXPLAIN_CACHE_MISSES=1 tells what "
              "changed."};

    report_finding(report, finding,
                   "JAX compiled %" PRIu64 " time%s during the trace, which took %.0f%% of it%s%s%s.",
                   note->count, PLURAL(note->count), note->percent,
                   !function                        ? ""
                   : function->count == note->count ? ", for "
                                                    : ", longest for ",
                   function ? PLACE(function->name, function->source) : "", note->change ? note->change : "");
}

static void report_compilations(struct report *report, void *const *notes)
{
    AUTO(clear) struct note all = {0};
    const struct note *worst = NULL;
    const struct rank *worst_rank = NULL;
    json_t *rows = json_array();

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct note *note = notes[i];

        all.count += note->count;
        all.ps += note->ps;
        for (size_t j = 0; j < note->function_count; j++)
            add_function(&all, &note->functions[j]);
        if (note->count > 0 && (!worst || note->percent > worst->percent)) {
            worst = note;
            worst_rank = report->ranks[i];
        }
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
    if (worst)
        point_out(report, worst_rank, worst);
}

const struct pass compilations_pass = {sizeof(struct note), study, .report = report_compilations,
                                       .clear = clear};
