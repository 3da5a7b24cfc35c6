/* Reads a host's file, one process at a time, and keeps what each pass notes of it. */
#include "analysis/survey.h"

/* More processes in one file are checked and counted, but not studied. */
#define MAX_RANKS_PER_HOST 256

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

static void free_notes(void **notes)
{
    for (size_t i = 0; i < pass_count; i++)
        free_note(passes[i], notes[i]);
    free((void *)notes);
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
        free(survey->hosts[i]);
    }
    free_notes(survey->merged);
    free((void *)survey->ranks);
    free((void *)survey->hosts);
    free(survey);
}

void survey_release(struct survey **variable)
{
    survey_free(*variable);
}
