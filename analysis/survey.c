/* Reads a host's file, one process at a time, and keeps what each pass notes of it. Once all hosts are read,
 * the passes report from those notes into the digest. */
#include "analysis/analysis.h"
#include "analysis/digest.h"
#include "analysis/passes/pass.h"

/* More processes in one file are checked and counted, but not studied. */
#define MAX_RANKS_PER_HOST 256

struct survey {
    struct host_file **hosts;
    size_t host_count;
    struct rank **ranks; /* at least one for each host */
    size_t rank_count;
    void **merged; /* by pass: the one note of each that merges, and else NULL */
};

static void free_note(const struct pass *pass, void *note)
{
    if (note && pass->clear)
        pass->clear(note);
    free(note);
}

/* Takes the note. */
static void merge_note(struct survey *survey, size_t index, void *note)
{
    if (!survey->merged[index]) {
        survey->merged[index] = note;
    } else if (note) {
        passes[index]->merge(survey->merged[index], note);
        free_note(passes[index], note);
    }
}

static void add_rank(struct survey *survey, struct process *process)
{
    struct rank *rank = NEW(struct rank);

    *rank = (struct rank){
        survey->hosts[0],         survey->rank_count,   process->platform,
        process->core_count,      process->lost_events, process->compiles_at_end,
        process->main.has_frames, process->steps.pace,  .notes = memory_new(pass_count, sizeof(void *))};
    if (process->crowded_plane[0] && !survey->hosts[0]->crowded_plane)
        survey->hosts[0]->crowded_plane = text_copy(process->crowded_plane);
    books_keep(&rank->books, process);
    APPEND(survey->ranks, survey->rank_count) = rank;
    for (size_t i = 0; i < pass_count; i++) {
        if (!passes[i]->study)
            continue;
        rank->notes[i] = memory_new(1, passes[i]->size);
        passes[i]->study(rank->notes[i], process);
        if (passes[i]->merge)
            merge_note(survey, i, TAKE(rank->notes[i]));
    }
}

static int read_processes(struct survey *survey, struct xspace *space, struct error *error)
{
    do {
        AUTO_PROCESS struct process *process = NULL;

        if (process_read(space, &process, error) < 0)
            return -1;
        survey->hosts[0]->has_host_plane |= process->has_host_plane;
        survey->hosts[0]->host_tracer_off |= process->host_tracer_off && process->platform == PLATFORM_CPU;
        process->lost_events |= space->first_warning[0] != '\0';
        survey->hosts[0]->sample_count += process->sample_count;
        if (survey->rank_count < MAX_RANKS_PER_HOST)
            add_rank(survey, process);
        if (process->programs.failure.code) {
            *error = process->programs.failure;
            return -1;
        }
    } while (xspace_position(space) < space->size);
    return xspace_check_end(space, error);
}

int survey_read(const char *file_name, struct input *input, struct survey **out, struct error *error)
{
    AUTO_SURVEY struct survey *survey = NEW(struct survey);
    AUTO_XSPACE struct xspace *space = NULL;
    struct host_file *host = NEW(struct host_file);
    char name[NAME_SIZE];

    survey->merged = memory_new(pass_count, sizeof(void *));
    APPEND(survey->hosts, survey->host_count) = host;
    if (xspace_new(input, &space, error) < 0 || read_processes(survey, space, error) < 0)
        return FAIL_IN(error, "%s", file_name);
    xplane_host_name(file_name, name);
    host->name = text_copy(name);
    host->bytes = space->size;
    host->event_count = space->event_count;
    host->error = space->first_error[0] ? text_copy(space->first_error) : NULL;
    host->warning = space->first_warning[0] ? text_copy(space->first_warning) : NULL;
    *out = TAKE(survey);
    return 0;
}

void survey_merge(struct survey *into, struct survey *other)
{
    for (size_t i = 0; i < other->host_count; i++)
        APPEND(into->hosts, into->host_count) = other->hosts[i];
    for (size_t i = 0; i < other->rank_count; i++)
        APPEND(into->ranks, into->rank_count) = other->ranks[i];
    for (size_t i = 0; i < pass_count; i++)
        merge_note(into, i, TAKE(other->merged[i]));
    other->host_count = other->rank_count = 0;
    survey_free(other);
}

static void free_notes(void **notes)
{
    for (size_t i = 0; i < pass_count; i++)
        free_note(passes[i], notes[i]);
    free(notes);
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    for (size_t i = 0; i < survey->rank_count; i++) {
        free_notes(survey->ranks[i]->notes);
        books_clear(&survey->ranks[i]->books);
        free(survey->ranks[i]);
    }
    for (size_t i = 0; i < survey->host_count; i++) {
        free(survey->hosts[i]->name);
        free(survey->hosts[i]->error);
        free(survey->hosts[i]->warning);
        free(survey->hosts[i]->crowded_plane);
        free(survey->hosts[i]);
    }
    free_notes(survey->merged);
    free(survey->ranks);
    free(survey->hosts);
    free(survey);
}

void survey_release(struct survey **variable)
{
    survey_free(*variable);
}

/* The digest */

#define HINT_EMPTY                                                                                          \
    "The job did nothing that the profiler records. If it should have been working, it may hang: an op or " \
    "a wait shows only once it ends. Look at the job's stacks, or trace for longer."

/* worker-2 comes before worker-10. Files of one name come in an order that does not depend on their arrival.
 */
static int by_host(const void *a, const void *b)
{
    const struct rank *x = *(struct rank *const *)a, *y = *(struct rank *const *)b;
    const int order = strverscmp(x->host->name, y->host->name);

    if (x->host == y->host)
        return ORDER(x->number, y->number);
    if (order != 0 || x->host->bytes != y->host->bytes)
        return order != 0 ? order : ORDER(x->host->bytes, y->host->bytes);
    return ORDER((uintptr_t)x->host, (uintptr_t)y->host);
}

static int fail_empty(const struct survey *survey, struct error *error)
{
    const char *reason = "";

    if (survey->hosts[0]->host_tracer_off)
        return FAIL_HINT(error, ERROR_EMPTY_TRACE, ADVICE_HOST_TRACER_OFF,
                         "the trace holds no events, since " CLAIM_HOST_TRACER_OFF);
    for (size_t i = survey->rank_count; i-- > 0;)
        reason = survey->ranks[i]->host->error ? survey->ranks[i]->host->error : reason;

    const char *lead = *reason ? "; the profiler said: " : "";

    if (survey->host_count == 1)
        return FAIL_HINT(error, ERROR_EMPTY_TRACE, HINT_EMPTY,
                         "%s" XPLANE_SUFFIX " holds no events, so the job was idle or in a hang%s%s",
                         survey->hosts[0]->name, lead, reason);
    return FAIL_HINT(error, ERROR_EMPTY_TRACE, HINT_EMPTY,
                     "none of the %zu files holds an event, so the job was idle or in a hang%s%s",
                     survey->host_count, lead, reason);
}

static void run_passes(const struct survey *survey, struct report *report)
{
    void **notes = memory_new(survey->rank_count, sizeof(void *));

    for (size_t i = 0; i < pass_count; i++) {
        for (size_t j = 0; j < survey->rank_count; j++)
            notes[j] = survey->ranks[j]->notes[i];
        passes[i]->report(report, passes[i]->merge ? &survey->merged[i] : notes);
    }
    findings_clear(&report->findings);
    free(notes);
}

int digest_make(struct survey *survey, bool expect_devices, json_t **out, struct error *error)
{
    struct report report = {survey->ranks, survey->rank_count, expect_devices};
    uint64_t event_count = 0, sample_count = 0;

    SORT(survey->ranks, survey->rank_count, by_host);
    for (size_t i = 0; i < survey->host_count; i++) {
        event_count += survey->hosts[i]->event_count;
        sample_count += survey->hosts[i]->sample_count;
    }
    if (event_count == sample_count)
        return fail_empty(survey, error);
    for (size_t i = 0; i < survey->rank_count; i++)
        report.platform = MAX(report.platform, survey->ranks[i]->platform);
    report.summary = json_pack("{sn sI}", "verdict", "events", (json_int_t)event_count);
    report.digest = json_pack("{si so sb}", "version", DIGEST_VERSION, "summary", report.summary, "on_cpu",
                              report.platform == PLATFORM_CPU);
    run_passes(survey, &report);
    *out = report.digest;
    return 0;
}
