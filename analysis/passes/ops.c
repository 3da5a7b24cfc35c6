/* Which ops take the time, and which scopes, lines and kinds of work they belong to. */
#include "analysis/passes/pass.h"
#include "analysis/passes/stored_ops.h"

enum {
    TOP_OPS = 20,
    TOP_SCOPES = 20,
};

struct note {
    enum platform platform;
    size_t stepping_cores; /* the devices of the processes that have steps */
    struct op_totals totals;
};

static int by_name_then_id(const void *a, const void *b)
{
    const struct program *x = *(struct program *const *)a, *y = *(struct program *const *)b;

    return x->name != y->name ? ORDER((uintptr_t)x->name, (uintptr_t)y->name) : ORDER(x->key, y->key);
}

/* Hosts may number their programs differently, so one goes by its name and its place among its namesakes. */
static uint64_t *program_keys(const struct process *process)
{
    const struct programs *programs = &process->programs;
    uint64_t *keys = memory_new(programs->count, sizeof *keys);
    struct program **used = memory_new(programs->count, sizeof(struct program *));
    size_t count = 0;

    for (size_t i = 0; i < process->ops.count; i++) {
        struct program *program = process->ops.all[i]->key.program;

        if (program && keys[program->number]++ == 0)
            used[count++] = program;
    }
    SORT(used, count, by_name_then_id);
    for (size_t i = 0, place = 0; i < count; i++) {
        place = i > 0 && used[i]->name == used[i - 1]->name ? place + 1 : 0;
        keys[used[i]->number] = hash_text(place, used[i]->name);
    }
    free(used);
    return keys;
}

static uint64_t hash_origin(uint64_t seed, const struct op_total *op)
{
    const uint32_t numbers[] = {op->shape, op->category};

    return hash_text(hash_text(hash_bytes(seed, numbers, sizeof numbers), op->scope), op->source);
}

static void study(void *context, struct process *process)
{
    AUTO_FREE uint64_t *keys = program_keys(process);
    const struct pace *pace = &process->steps.pace;
    const double runs = (double)(pace->count * pace->runs_per_step);
    struct note *note = context;

    note->platform = process->platform;
    note->stepping_cores = pace->count > 0 ? process->core_count : 0;
    for (size_t i = 0; i < process->ops.count; i++) {
        const struct op *op = process->ops.all[i];
        const struct program *program = op->key.program;
        struct op_total total = {0,
                                 op->name,
                                 program ? program->name : NULL,
                                 op->origin.scope,
                                 op->origin.source,
                                 op->origin.shape,
                                 op->origin.category,
                                 op->count,
                                 (sum_ps)op->self_ps,
                                 (sum_ps)op->total_ps,
                                 runs > 0 ? (sum_ps)round(op->self_ps * op->share_in_steps / runs) : 0,
                                 op->origin.argument,
                                 program && programs_lack_hlo(&process->programs, program) &&
                                     !op->origin.source};

        if (op->key.name_hash != UINT64_MAX)
            total.key = hash_origin(op->key.name_hash ^ (program ? keys[program->number] : 0), &total);
        op_totals_add(&note->totals, &total);
    }
}

/* Beside an accelerator, the ops of a host without one are only launches. So the note of the higher platform
 * is kept and the other is dropped, whichever came first. */
static void merge(void *into, void *other)
{
    struct note *all = into, *one = other;

    if (all->platform < one->platform) {
        const struct note launches = *all;

        *all = *one;
        *one = launches;
    }
    if (all->platform > one->platform)
        return;
    all->stepping_cores += one->stepping_cores;
    MAP_FOREACH(op, one->totals.by_key)
        op_totals_add(&all->totals, op);
}

/* Groups */

static uint64_t by_category(const struct op_total *op)
{
    return op->category + 1;
}

static uint64_t by_scope(const struct op_total *op)
{
    return op->scope ? hash_text(0, op->scope) : 0;
}

static uint64_t by_line(const struct op_total *op)
{
    return op->scope || op->source ? hash_text(hash_text(0, op->scope), op->source) : 0;
}

/* The compiler numbers ops anew each time, so a comparison goes by what they are, as far as that is known. */
static uint64_t by_identity(const struct op_total *op)
{
    if (op->scope || op->source)
        return hash_origin(0, op);
    return hash_origin(
        hash_bytes(hash_text(0, op->program), op->name, stored_name_length(op->name, op->shape)), op);
}

/* The report */

static json_t *top_ops_to_json(const struct op_totals *ops)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < MIN(ops->count, TOP_OPS); i++) {
        const struct op_total *op = ops->rows[i];

        json_array_append_new(
            rows, json_pack("{ss so so sI ss ss? ss? ss?}", "name", op->name, "self_ms",
                            json_ps_as_ms((double)op->self), "total_ms", json_ps_as_ms((double)op->total),
                            "count", (json_int_t)op->count, "category", category_name(op->category), "scope",
                            op->scope, "source", op->source, "program", op->program));
    }
    return rows;
}

static json_t *categories_to_json(const struct op_totals *categories)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < categories->count; i++)
        json_array_append_new(rows, json_pack("{ss so}", "name", category_name(categories->rows[i]->category),
                                              "self_ms", json_ps_as_ms((double)categories->rows[i]->self)));
    return rows;
}

static json_t *scopes_to_json(const struct op_totals *scopes)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < MIN(scopes->count, TOP_SCOPES); i++)
        json_array_append_new(rows, json_pack("{ss? ss? so}", "name", scopes->rows[i]->scope, "source",
                                              scopes->rows[i]->source, "self_ms",
                                              json_ps_as_ms((double)scopes->rows[i]->self)));
    return rows;
}

/* A scope's source is its costliest line. */
static struct op_totals rank_scopes(const struct op_totals *lines)
{
    struct op_totals scopes = op_totals_group(lines, by_scope);

    for (size_t i = 0; i < lines->count; i++) {
        const uint64_t key = by_scope(lines->rows[i]);
        struct op_total *scope;

        TABLE_FIND(scopes.by_key, &key, scope);
        if (scope && key != 0 && !scope->source)
            scope->source = texts_keep(&scopes.texts, lines->rows[i]->source);
    }
    return scopes;
}

/* Leaves for later passes the largest op of each category, and what the verdict says of a healthy job. */
static void point_out(struct report *report, const struct op_totals *ops, const struct op_totals *scopes)
{
    const struct op_total *scope = scopes->count > 0 ? scopes->rows[0] : NULL;
    const struct op_total *op = NULL, *unplaced = NULL;
    double all_ps = 0, unplaced_ps = 0;

    for (size_t i = ops->count; i-- > 0;) {
        op = report->largest_ops[ops->rows[i]->category] = ops->rows[i];
        all_ps += (double)op->self;
        unplaced_ps += op->lacks_hlo ? (double)op->self : 0;
        unplaced = op->lacks_hlo ? op : unplaced;
    }
    if (!op || all_ps <= 0)
        return;
    if (scope && scope->self >= op->self)
        report->hotspot = (struct hotspot){"scope", words_place(scope->scope, scope->source),
                                           percent_of((double)scope->self, all_ps)};
    else
        report->hotspot =
            (struct hotspot){"op", words_place(op->name, op->source), percent_of((double)op->self, all_ps)};
    if (unplaced && percent_of(unplaced_ps, all_ps) >= LEAST_PERCENT)
        report_finding(
            report,
            (struct finding){
                "hlo_missing",
                .advice = "Scopes and lines come from the HLO: leave enable_hlo_proto on, and if the program "
                          "came from the persistent cache, trace a run that compiles it."},
            "The trace lacks the HLO of %.128s, so %.0f%% of the ops' time has no line, and its kinds of op "
            "are "
            "guessed from their names.",
            unplaced->program ? unplaced->program : "a program", percent_of(unplaced_ps, all_ps));
}

static void report_ops(struct report *report, void *const *notes)
{
    struct note *note = notes[0];
    struct op_totals *ops = &note->totals;

    op_totals_rank(ops);

    AUTO(op_totals_clear)
    struct op_totals categories = op_totals_group(ops, by_category), lines = op_totals_group(ops, by_line),
                     scopes = rank_scopes(&lines), identities = op_totals_group(ops, by_identity);
    const double per_step = report->slowest && note->stepping_cores > 0
                                ? (double)report->slowest->pace.runs_per_step / (double)note->stepping_cores
                                : 0;

    report_set(report, "categories", categories_to_json(&categories));
    report_set(report, "scopes", scopes_to_json(&scopes));
    report_set(report, "top_ops", top_ops_to_json(ops));
    json_object_set_new(report->digest, "op_count", json_integer((json_int_t)ops->count));
    json_object_set_new(report->digest, "work", stored_ops_to_json(&identities, per_step));
    json_object_set_new(report->digest, "lines", stored_ops_to_json(&lines, per_step));
    json_object_set_new(report->digest, "scopes", stored_ops_to_json(&scopes, per_step));
    point_out(report, ops, &scopes);
}

static void clear(void *note)
{
    op_totals_clear(&((struct note *)note)->totals);
}

const struct pass ops_pass = {sizeof(struct note), study, merge, report_ops, clear};
