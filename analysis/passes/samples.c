/* Whether the recorder's samples tell the truth about the devices. Each is set against what the devices did
 * at the moment that it was due.
 *
 * A long trace keeps only how much of each few milliseconds was busy. So it gives bounds, and its figure is
 * the one between them that is nearest to the samples'. */
#include "analysis/passes/pass.h"

#include <math.h>

#define MOMENT_PS INT64_C(100000000) /* 0.1 ms */

struct note {
    double count, sampled_busy, least_busy, most_busy;
};

static void study(void *memory, struct process *process)
{
    struct note *note = memory;

    for (size_t i = 0; i < process->sampled_devices.count && process->core_count > 0; i++) {
        const struct span *sample = &process->sampled_devices.all[i];
        const struct interval moment = {sample->time.end - MOMENT_PS, sample->time.end};

        /* A program that was under way when the trace began or ended may be missing from it. */
        if (moment.start < process->busy.start || moment.end > process->busy.end)
            continue;

        const double busy = 1 - process_starved_ps(process, moment) / (double)MOMENT_PS;

        note->count++;
        note->sampled_busy += sample->what;
        note->least_busy += busy;
        note->most_busy += busy > 0;
    }
}

static void merge(void *into, void *other)
{
    struct note *sum = into;
    const struct note *note = other;

    *sum = (struct note){sum->count + note->count, sum->sampled_busy + note->sampled_busy,
                         sum->least_busy + note->least_busy, sum->most_busy + note->most_busy};
}

static void report_samples(struct report *report, void *const *notes)
{
    const struct note *note = notes[0];
    const double busy = fmin(fmax(note->sampled_busy, note->least_busy), note->most_busy);

    if (note->count > 0)
        json_object_set_new(report->digest, "samples",
                            json_pack("{sf so so}", "count", note->count, "sampled_busy_percent",
                                      json_percent(percent_of(note->sampled_busy, note->count)),
                                      "busy_percent", json_percent(percent_of(busy, note->count))));
}

const struct pass samples_pass = {sizeof(struct note), study, merge, report_samples};
