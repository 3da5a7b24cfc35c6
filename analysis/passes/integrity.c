/* Whether the trace is whole, and what is missing from it. */
#include "analysis/passes/pass.h"

#define NEAR_LIMIT_BYTES 1500000000
#define NAMED_HOSTS 5
#define LEAST_UNEXPLAINED_PS (100 * PS_PER_MS)

/* Some hosts, of which a message names the first few. */
struct named_hosts {
    size_t count;
    const char *first;
    struct buffer names;
};

static void add_host(struct named_hosts *hosts, const struct host_file *host)
{
    if (hosts->count == 0)
        hosts->first = host->name;
    if (hosts->count < NAMED_HOSTS)
        buffer_print(&hosts->names, "%s%.128s", hosts->count > 0 ? ", " : "", host->name);
    if (hosts->count++ == NAMED_HOSTS)
        buffer_print(&hosts->names, " and more");
}

static void named_hosts_clear(struct named_hosts *hosts)
{
    buffer_clear(&hosts->names);
}

static bool host_has_devices(const struct report *report, size_t first_rank)
{
    for (size_t i = first_rank;
         i < report->rank_count && report->ranks[i]->host == report->ranks[first_rank]->host; i++)
        if (rank_has_devices(report, report->ranks[i]))
            return true;
    return false;
}

/* On Pathways only the workers, whose files are named server-*, have devices. */
static bool should_have_data(const struct report *report, const struct host_file *host, bool has_servers)
{
    if (has_servers)
        return text_starts(host->name, "server-");
    return !report->expect_devices || !starts_with_any(host->name, WORDS("client", "resource", "rm-"));
}

static void check_data(struct report *report)
{
    AUTO(named_hosts_clear) struct named_hosts without = {0};
    bool has_devices = false, has_servers = false;
    size_t expected = 0;

    for (size_t i = 0; i < report->rank_count; i++) {
        has_devices |= rank_has_devices(report, report->ranks[i]);
        has_servers |= (report->expect_devices || report->platform == PLATFORM_ACCELERATOR) &&
                       text_starts(report->ranks[i]->host->name, "server-");
    }
    if (report->platform == PLATFORM_ACCELERATOR ? !has_devices : report->expect_devices)
        report_finding(report,
                       (struct finding){
                           "no_device_data", true,
                           .advice = "Trace for over a second while the job computes, with "
                                     "device_tracer_level 1, and check the keys in advanced_configuration."},
                       "The job uses accelerators, but the trace holds no op that ran on one.");
    for (size_t i = 0; i < report->rank_count; i++) {
        const struct host_file *host = report->ranks[i]->host;

        if (report->ranks[i]->number > 0 || !should_have_data(report, host, has_servers))
            continue;
        expected++;
        if (has_devices ? !host_has_devices(report, i) : host->event_count == host->sample_count)
            add_host(&without, host);
    }
    if (without.count > 0)
        report_finding(
            report,
            (struct finding){"hosts_without_data", true, .host = without.first,
                             .advice = "The summary describes only the others: check whether these hang, "
                                       "and whether their profilers could reach their devices."},
            "%zu of %zu hosts recorded no %s: %s.", without.count, expected,
            has_devices ? "op on a device" : "event", without.names.data);
}

/* A profiler always writes a host plane, and after the devices' planes. */
static void check_ends(struct report *report)
{
    AUTO(named_hosts_clear) struct named_hosts cut = {0};

    for (size_t i = 0; i < report->rank_count; i++)
        if (report->ranks[i]->number == 0 && !report->ranks[i]->host->has_host_plane)
            add_host(&cut, report->ranks[i]->host);
    if (cut.count > 0)
        report_finding(
            report,
            (struct finding){"maybe_truncated", true, .host = cut.first,
                             .advice =
                                 "Devices may be missing too: copy the file again, or take another trace."},
            "The file%s of %s may be cut short, as the host's own plane is missing.", PLURAL(cut.count),
            cut.names.data);
}

static void check_losses(struct report *report)
{
    const struct host_file *lost = NULL, *failed = NULL, *crowded = NULL, *largest = report->ranks[0]->host;

    for (size_t i = report->rank_count; i-- > 0;) {
        const struct host_file *host = report->ranks[i]->host;

        lost = report->ranks[i]->lost_events ? host : lost;
        failed = host->error ? host : failed;
        largest = host->bytes >= largest->bytes ? host : largest;
        crowded = host->crowded_plane ? host : crowded;
    }
    if (lost)
        report_finding(
            report,
            (struct finding){"events_dropped", true, .host = lost->name,
                             .advice = "Shorten duration_ms, or record less: on TPU set tpu_trace_mode to "
                                       "TRACE_ONLY_XLA, on GPU raise gpu_max_activity_api_events."},
            "The profiler on %.128s lost events%s%s%s, and the gaps look like idle time.", lost->name,
            lost->warning ? " (" : "", lost->warning ? lost->warning : "", lost->warning ? ")" : "");
    if (failed)
        report_finding(
            report,
            (struct finding){"profiler_error", true, .host = failed->name, .advice = "See the job's log."},
            "The profiler on %.128s reported an error, so part of the trace may be missing: %s.",
            failed->name, failed->error);
    if (crowded)
        report_finding(
            report,
            (struct finding){"names_dropped", true, .host = crowded->name,
                             .advice = "The file is whole: open it in XProf, or trace less."},
            "%.128s on %.128s has too many different names to hold, so some events count as (unnamed).",
            crowded->crowded_plane, crowded->name);
    if (largest->bytes >= NEAR_LIMIT_BYTES)
        report_finding(
            report,
            (struct finding){"near_size_limit", .host = largest->name,
                             .advice =
                                 "Shorten duration_ms, or lower host_tracer_level and python_tracer_level."},
            "The file of %.128s is %.2f GB, and at 2 GB the profiler writes an empty one.", largest->name,
            (double)largest->bytes / 1e9);
}

/* Each end of a trace may hold a part of a step, and that is no mystery. */
static void check_coverage(struct report *report)
{
    const struct rank *rank = report->slowest;

    if (!rank || !rank_has_devices(report, rank) || rank->lost_events)
        return;

    const double judged_ps = rank->books.judged.ledger.wall;
    double all_ps = judged_ps;
    double unexplained_ps =
        (report->unclaimed.uses[USE_UNKNOWN] + report->unclaimed.uses[USE_STALL]) / 100 * judged_ps;

    for (enum part edge = PART_HEAD; edge <= PART_TAIL; edge++) {
        const double ps = report->is_judged[edge] ? 0 : rank->books.parts[edge].ledger.wall;

        all_ps += ps;
        unexplained_ps += fmax(0, ps - rank->pace.max_ps);
    }
    if (unexplained_ps >= fmax(all_ps / 2, LEAST_UNEXPLAINED_PS))
        report_finding(report,
                       (struct finding){
                           "mostly_unexplained", .host = rank->host->name,
                           .advice = "Open the timeline, or trace the job again while it steps: for longer, "
                                     "and through the agent or with python_tracer_level 1."},
                       "The steps cover only %.0f%% of the trace, and it does not show where the rest goes.",
                       percent_of(rank->books.parts[PART_STEPS].ledger.wall, all_ps));
}

static void report_integrity(struct report *report, void *const *notes)
{
    (void)notes;
    check_data(report);
    check_ends(report);
    check_coverage(report);
    check_losses(report);
}

const struct pass integrity_pass = {.report = report_integrity};
