/* How much of the devices' arithmetic, bandwidth and memory the job uses. Only a TPU's ops state their flops
 * and bytes, which are the compiler's estimates. */
#include "analysis/passes/pass.h"

struct note {
    double flops, possible_flops, bytes, possible_bytes; /* within the whole steps, else the trace */
    double peak_bytes, limit_bytes;
};

static void study(void *context, struct process *process)
{
    const double seconds = (double)interval_length(process_window(process)) / 1e12;
    struct note *note = context;

    for (size_t i = 0; i < process->ops.count; i++) {
        const struct op *op = process->ops.all[i];

        note->flops += op->flops * (double)op->count * op->share_in_steps;
        note->bytes += op->bytes * (double)op->count * op->share_in_steps;
    }
    for (size_t i = 0; i < process->core_count; i++) {
        note->possible_flops += process->devices[i]->peak_teraflops * 1e12 * seconds;
        note->possible_bytes += process->devices[i]->peak_gigabytes * 1e9 * seconds;
    }
    note->peak_bytes = process->peak_bytes;
    note->limit_bytes = process->limit_bytes;
}

static json_t *share_to_json(double used, double possible)
{
    return used > 0 && possible >= 1 ? json_percent(percent_of(used, possible)) : json_null();
}

static json_t *bytes_to_json(double bytes)
{
    return bytes > 0 ? json_integer((json_int_t)fmin(bytes, 9e18)) : json_null();
}

static void report_utilization(struct report *report, void *const *notes)
{
    struct note all = {0};

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct note *note = notes[i];

        all.flops += note->possible_flops > 0 ? note->flops : 0;
        all.bytes += note->possible_bytes > 0 ? note->bytes : 0;
        all.possible_flops += note->possible_flops;
        all.possible_bytes += note->possible_bytes;
        if (note->peak_bytes > all.peak_bytes) {
            all.peak_bytes = note->peak_bytes;
            all.limit_bytes = note->limit_bytes;
        }
    }
    report_set(report, "utilization",
               all.flops > 0 || all.bytes > 0
                   ? json_pack("{so so}", "flops_percent", share_to_json(all.flops, all.possible_flops),
                               "bandwidth_percent", share_to_json(all.bytes, all.possible_bytes))
                   : json_null());
    report_set(report, "memory",
               all.peak_bytes > 0 ? json_pack("{so so}", "peak_bytes", bytes_to_json(all.peak_bytes),
                                              "limit_bytes", bytes_to_json(all.limit_bytes))
                                  : json_null());
}

const struct pass utilization_pass = {sizeof(struct note), study, .report = report_utilization};
