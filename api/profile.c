#include "api/profile.h"

#include <inttypes.h>

#include "core/base/text.h"
#include "health/judge/judge.h"
#include "health/recording/file.h"
#include "pprof.pb-c.h"

struct adding {
    struct run_profile *profile;
    const struct node **copies; /* by the number of the original */
};

static void add_sample(void *context, const struct sample *sample, bool is_idle)
{
    const struct adding *adding = context;
    struct run_profile *profile = adding->profile;
    const struct node *frame =
        paths_copy_frame(&profile->paths, sample->leaf ? sample->leaf->key.parent : NULL, adding->copies);

    while (profile->count < profile->paths.count)
        APPEND(profile->sums, profile->count) = (struct profile_sum){0};
    if (!frame)
        return;

    struct profile_sum *sum = &profile->sums[frame->number];

    sum->ms += sample->ms;
    sum->idle_ms += is_idle ? sample->ms : 0;
}

void run_profile_add(struct run_profile *profile, const struct recording *recording)
{
    AUTO_FREE const struct node **copies = memory_new(recording->paths.count + 1, sizeof(struct node *));

    judge_samples(recording, add_sample, &(struct adding){profile, copies});
}

void run_profile_clear(struct run_profile *profile)
{
    paths_clear(&profile->paths);
    free(profile->sums);
}

void run_profile_collapse(const struct run_profile *profile, struct buffer *out)
{
    const struct node *path[PATH_DEPTH];

    for (size_t number = 0; number < profile->count; number++) {
        const size_t depth = profile->sums[number].ms ? node_path(profile->paths.nodes[number], path) : 0;

        for (size_t i = 0; i < depth; i++) {
            struct words frame = words_of("%s (%s)", path[i]->key.name, path[i]->source);

            for (char *at = frame.text; (at = strchr(at, ';'));)
                *at = ',';
            buffer_print(out, "%s%s", i ? ";" : "", frame.text);
        }
        if (depth > 0)
            buffer_print(out, " %" PRId64 "\n", profile->sums[number].ms);
    }
}

/* Messages that are joined are merged, so each frame is written as a profile of its own. */
static void add_message(struct buffer *out, const Pprof__Profile *part)
{
    pprof__profile__pack(part, (uint8_t *)buffer_extend(out, pprof__profile__get_packed_size(part)));
}

static const char *const first_strings[] = {"", "idle", "wall", "milliseconds"};

static void add_heading(struct buffer *out)
{
    Pprof__ValueType idle = PPROF__VALUE_TYPE__INIT, wall = idle;
    Pprof__Profile part = PPROF__PROFILE__INIT;

    idle.type = 1;
    wall.type = 2;
    idle.unit = wall.unit = 3;
    part.n_types = 2;
    part.types = (Pprof__ValueType *[]){&idle, &wall};
    part.n_strings = COUNT(first_strings);
    part.strings = (char **)first_strings;
    add_message(out, &part);
}

static void add_frame(struct buffer *out, const struct node *frame, struct profile_sum sum)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    Pprof__Line line = PPROF__LINE__INIT;
    Pprof__Location location = PPROF__LOCATION__INIT;
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    uint64_t locations[PATH_DEPTH];

    function.id = line.function = location.id = frame->number + 1;
    function.name = (int64_t)COUNT(first_strings) + 2 * (int64_t)frame->number;
    function.file = function.name + 1;
    line.line = frame->key.line;
    location.n_lines = part.n_locations = part.n_functions = 1;
    location.lines = (Pprof__Line *[]){&line};
    for (const struct node *at = frame; at; at = at->key.parent)
        locations[sample.n_locations++] = at->number + 1;
    sample.locations = locations;
    sample.n_values = part.n_strings = 2;
    sample.values = (int64_t[]){sum.idle_ms, sum.ms};
    part.n_samples = sum.ms > 0;
    part.samples = (Pprof__Sample *[]){&sample};
    part.locations = (Pprof__Location *[]){&location};
    part.functions = (Pprof__Function *[]){&function};
    part.strings = (char *[]){(char *)frame->key.name, (char *)frame->key.file};
    add_message(out, &part);
}

void run_profile_to_pprof(const struct run_profile *profile, struct buffer *out)
{
    AUTO_BUFFER struct buffer message = {0};

    add_heading(&message);
    for (size_t i = 0; i < profile->count; i++)
        add_frame(&message, profile->paths.nodes[i], profile->sums[i]);
    recording_pack(message.data, message.size, out);
}
