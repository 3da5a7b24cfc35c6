/* How a job ended. When one host goes the others follow, so only the first to go says why. */
#include <inttypes.h>
#include <signal.h>

#include "health/judge/hearing.h"
#include "health/stacks/stacks.h"

/* Above this part of its limit, memory is the likely cause of a kill. */
#define NEARLY_FULL 0.85

static const struct exception *fatal_exception(const struct recorded_host *host)
{
    for (size_t i = 0; i < host->exception_count; i++)
        if (host->exceptions[i].thread.role == THREAD_LOOP)
            return &host->exceptions[i];
    return NULL;
}

static bool has_vanished(const struct recorded_host *host)
{
    return !host->exit.at_ms && host_was_lost(host);
}

int64_t judge_failed_at(const struct recorded_host *host)
{
    if (fatal_exception(host))
        return fatal_exception(host)->at_ms;
    if (host->exit.kind == EXIT_STATUS && host->exit.status)
        return host->exit.at_ms;
    return has_vanished(host)
               ? (host->presence == SEEN_HUNG_UP || !host->sample_count ? host->presence_ms : host->until_ms)
               : 0;
}

/* The error of a collective that has lost a peer. It can be heard before that peer is missed. */
static bool has_lost_peer(const struct recorded_host *host)
{
    const struct exception *exception = fatal_exception(host);

    return exception && mentions_any(exception->message, WORDS("Gloo ", "NCCL ", "coordination service"));
}

static bool peer_may_be_gone(const struct hearing *hearing, int64_t at_ms)
{
    FOREACH_HOST_OF_JOB(host, hearing) {
        if (host_is_there(host) && !host->exit.at_ms && !fatal_exception(host) &&
            (host->presence == SEEN_CLOSING || hearing->now_ms < at_ms + SECOND_MS))
            return !hearing->recording->ended_ms;
    }
    return false;
}

/* A failure after which the job went on for a while, as with a host that was replaced, has not ended it. */
static const struct recorded_host *first_to_fail(const struct hearing *hearing)
{
    const int64_t stepped_ms = hearing->loop.steps ? program_last(hearing->loop.steps).at_ms : 0;
    const struct recorded_host *first = NULL;
    int64_t first_ms = INT64_MAX;

    FOREACH_HOST_OF_JOB(host, hearing) {
        const int64_t at_ms = judge_failed_at(host), rank_ms = at_ms + (has_lost_peer(host) ? SECOND_MS : 0);

        if (at_ms && (double)(stepped_ms - at_ms) <= SILENCE_MS + 2 * hearing->loop.mean_ms &&
            rank_ms < first_ms) {
            first = host;
            first_ms = rank_ms;
        }
    }
    return first && has_lost_peer(first) && peer_may_be_gone(hearing, judge_failed_at(first)) ? NULL : first;
}

static const char *full_stop(const char *text)
{
    return *text && strchr(".!?", text[strlen(text) - 1]) ? "" : ".";
}

static struct words describe_steps(const struct recorded_host *host)
{
    const struct loop_found loop = loop_find(host, false);

    return loop.steps && loop.is_counted
               ? words_of(" after %" PRId64 " step%s", loop.count, PLURAL(loop.count))
               : words_of("%s", "");
}

/* The error of a program that was launched comes out wherever its result is first read. A program that cannot
 * even be launched has just been compiled. */
static void explain_memory(const struct recorded_host *host, const struct exception *exception,
                           struct ending *ending)
{
    const char *figure = strstr(exception->message, "allocating "), *name = NULL;
    const struct node *frame = NULL;
    int64_t latest_ms = 0;
    char *unit = NULL;

    for (size_t i = PROGRAM_EAGER; i < host->program_count; i++) {
        const struct program *program = &host->programs[i];

        if ((program->kind == PROGRAM_JIT || program->kind == PROGRAM_EAGER) &&
            program_last(program).at_ms > latest_ms) {
            latest_ms = program_last(program).at_ms;
            name = program->name;
            frame = program->frame;
        }
    }
    if (host->compilation_count && host->compilations[host->compilation_count - 1].at_ms > latest_ms) {
        name = host->compilations[host->compilation_count - 1].name;
        frame = host->compilations[host->compilation_count - 1].frame;
    }

    const double bytes = figure ? strtod(figure + strlen("allocating "), &unit) : 0;

    if (name && *name && node_source(frame)) {
        ending->source = node_source(frame);
        TEXT_PRINT(ending->advice,
                   "The last program to be launched was %s, in %s%s: give it a smaller batch, or %s.", name,
                   PLACE("", ending->source),
                   bytes > 0 && text_starts(unit, " bytes")
                       ? words_of(", and %s were asked for", BYTES(bytes)).text
                       : "",
                   text_equal(host->large.program, name)
                       ? words_of("look at its largest array, of %s, which %s makes",
                                  BYTES(host->large.bytes), LINE(&host->large.place))
                             .text
                       : "look for a large temporary in it");
    } else {
        TEXT_PRINT(ending->advice,
                   "The device ran out of memory, so try a smaller batch, or look for a leak.");
    }
}

static void explain_exception(const struct hearing *hearing, const struct recorded_host *host,
                              struct ending *ending)
{
    const struct exception *exception = fatal_exception(host);
    const struct place *place = &exception->thread.place;

    ending->source = place->source;
    ending->exit_code = 1;
    TEXT_PRINT(ending->how, "failed%s%s%s%s, with %s%s%s%s", hearing_on_host(hearing, host).text,
               describe_steps(host).text, *place->source ? ", in " : "", *place->source ? LINE(place) : "",
               exception->name, *exception->message ? ": " : "", exception->message,
               full_stop(exception->message));
    if (mentions_any(exception->message, WORDS("RESOURCE_EXHAUSTED", "Out of memory")))
        explain_memory(host, exception, ending);
}

static void explain_status(const struct hearing *hearing, const struct recorded_host *host,
                           const struct exit *exit, struct ending *ending)
{
    ending->source = exit->place.source;
    ending->exit_code = exit->status;
    TEXT_PRINT(ending->how, "failed%s%s: it exited with status %" PRId64 "%s%s%s%s%s",
               hearing_on_host(hearing, host).text, describe_steps(host).text, exit->status,
               *exit->place.source ? " in " : "", *exit->place.source ? LINE(&exit->place) : "",
               *exit->message ? ", saying: " : "", exit->message, full_stop(exit->message));
}

static void explain_vanishing(const struct hearing *hearing, const struct recorded_host *host,
                              struct ending *ending)
{
    const struct gauge *gauge = host_gauge_at(host, INT64_MAX);
    const struct node *leaf = host->sample_count ? host->samples[host->sample_count - 1].leaf : NULL;
    const struct exit *exit = &hearing->recording->exit;
    const int64_t bytes = gauge ? gauge->bytes[MEMORY_HOST] : 0, limit = host->limit_bytes[MEMORY_HOST];
    const bool is_known = exit->kind == EXIT_SIGNAL && sigabbrev_np((int)exit->status);

    ending->state = RUN_LOST;
    TEXT_PRINT(
        ending->how, "%s%s%s%s%s%s%s.",
        host->presence == SEEN_SILENT   ? "stopped answering"
        : host->presence == SEEN_MISSED ? "went away unseen"
                                        : "was killed",
        is_known ? words_of(" by SIG%s", sigabbrev_np((int)exit->status)).text : "",
        hearing_on_host(hearing, host).text, describe_steps(host).text,
        leaf ? words_of(", and was last seen in %s", AT(leaf)).text : "",
        bytes ? words_of(", using %s", BYTES(bytes)).text : "",
        bytes ? words_of("%s of host memory", limit ? words_of(" of its %s", BYTES(limit)).text : "").text
              : "");
    TEXT_PRINT(ending->advice, "%s",
               limit && (double)bytes > NEARLY_FULL * (double)limit
                   ? "That is nearly full, so suspect the out-of-memory killer."
               : host->presence == SEEN_SILENT ? "Check whether its machine is up, and can reach pathprof."
               : host->presence == SEEN_MISSED ? "The service was away then. Unless the job was killed, its "
                                                 "log says where it left its last facts."
               : is_known                      ? ""
                          : "Look for an out-of-memory kill, a preemption or a fault in native code in its "
                            "log and its exit code.");
}

static struct ending ending_of_failure(const struct hearing *hearing, const struct recorded_host *host)
{
    struct ending ending = {RUN_FAILED, judge_failed_at(host), -1, ""};

    if (fatal_exception(host))
        explain_exception(hearing, host, &ending);
    else if (has_vanished(host))
        explain_vanishing(hearing, host, &ending);
    else
        explain_status(hearing, host, &host->exit, &ending);
    return ending;
}

/* The status of the command that was run is the last word on it. */
static struct ending ending_of_command(const struct hearing *hearing, const struct recorded_host *failed)
{
    const struct exit *exit = &hearing->recording->exit;
    struct ending ending = {RUN_FINISHED, exit->at_ms, exit->kind == EXIT_SIGNAL ? -1 : exit->status, ""};

    if ((exit->kind == EXIT_SIGNAL && exit->status == SIGINT) ||
        (exit->status && hearing->host->exit.kind == EXIT_INTERRUPT)) {
        ending.state = RUN_INTERRUPTED;
    } else if (failed && (!has_vanished(failed) || exit->kind == EXIT_SIGNAL ||
                          (exit->status && hearing->host_count > 1))) {
        const int64_t code = ending.exit_code;

        ending = ending_of_failure(hearing, failed);
        ending.exit_code = code;
    } else if (exit->kind == EXIT_SIGNAL) {
        explain_vanishing(hearing, hearing->host, &ending);
    } else if (exit->status) {
        ending.state = RUN_FAILED;
        explain_status(hearing, hearing->host, exit, &ending);
    }
    ending.at_ms = exit->at_ms;
    return ending;
}

struct ending ending_of_run(const struct hearing *hearing)
{
    const struct recorded_host *failed = first_to_fail(hearing);
    struct ending ending = {RUN_FINISHED, hearing->recording->began_ms, -1, ""};
    bool is_running = hearing->host_count == 0;

    if (hearing->recording->exit.at_ms)
        return ending_of_command(hearing, failed);
    if (failed)
        ending = ending_of_failure(hearing, failed);
    FOREACH_HOST_OF_JOB(host, hearing) {
        is_running |= host_is_there(host) && !host->exit.at_ms && !fatal_exception(host);
        ending.at_ms = MAX(ending.at_ms, MAX(host->until_ms, host->exit.at_ms));
        if (!failed && host->exit.kind == EXIT_INTERRUPT)
            ending.state = RUN_INTERRUPTED;
    }
    if (!failed && hearing->host->exit.kind == EXIT_STATUS)
        ending.exit_code = hearing->host->exit.status;
    ending.others_are_left = is_running;
    if (!failed && is_running)
        ending.state = RUN_RUNNING;
    return ending;
}

/* Troubles */

static struct trouble *add_crash(struct hearing *hearing, const struct recorded_host *host, int64_t at_ms,
                                 const char *source, const char *what)
{
    struct trouble *trouble =
        hearing_add_trouble(hearing, INCIDENT_CRASH, source, host, "%s\t%s", what, source ? source : "");

    APPEND(trouble->repeats, trouble->repeat_count) = (struct repeat){at_ms, at_ms, 1};
    return trouble;
}

static json_t *stacks_of_exception(const struct recorded_host *host, const struct exception *exception)
{
    struct thread thread = exception->thread;
    json_t *stacks = stacks_of_host(host->name, &(struct threads){1, &thread}, false);

    json_object_set_new(stacks, "verdict", json_string("This is where the exception was raised."));
    return stacks;
}

/* Hosts that go in the same moment and in the same way failed together. Later ones only followed. */
static void add_failure(struct hearing *hearing, const struct recorded_host *first)
{
    const struct ending ending = ending_of_failure(hearing, first);
    const struct exception *exception = fatal_exception(first);
    struct trouble *trouble =
        add_crash(hearing, first, ending.at_ms, has_vanished(first) && !exception ? NULL : ending.source,
                  exception             ? exception->name
                  : has_vanished(first) ? words_of("vanished\t%s", first->name).text
                                        : "exit");

    trouble->headline = text_format("The job %s", ending.how);
    trouble->explanation = text_copy(ending.advice);
    trouble->stacks = exception ? stacks_of_exception(first, exception) : NULL;
    FOREACH_HOST_OF_JOB(host, hearing) {
        const struct exception *its = fatal_exception(host);
        const bool is_alike =
            exception ? its && its->name == exception->name &&
                            its->thread.place.source == exception->thread.place.source
                      : !its && judge_failed_at(host) && judge_failed_at(host) < ending.at_ms + SECOND_MS;

        if (host != first && is_alike && json_array_size(trouble->hosts) < MOST_HOSTS_NAMED)
            json_array_append_new(trouble->hosts, json_text(host->name));
    }
}

static void add_dead_threads(struct hearing *hearing, const struct recorded_host *host)
{
    for (size_t i = 0; i < host->exception_count; i++) {
        const struct exception *exception = &host->exceptions[i];

        if (exception->thread.role == THREAD_LOOP)
            continue;

        struct trouble *trouble = add_crash(hearing, host, exception->at_ms, exception->thread.place.source,
                                            words_of("%s %zu", exception->name, i).text);

        trouble->stacks = stacks_of_exception(host, exception);
        trouble->headline =
            text_format("Thread %s died%s in %s, with %s%s%s%s", exception->thread.name,
                        hearing_on_host(hearing, host).text, LINE(&exception->thread.place), exception->name,
                        *exception->message ? ": " : "", exception->message, full_stop(exception->message));
        trouble->explanation = text_copy("");
    }
}

static void add_return(struct hearing *hearing, const struct recorded_host *host)
{
    struct trouble *trouble =
        add_crash(hearing, host, host->vanished_ms, NULL, words_of("vanished\t%s", host->name).text);

    trouble->only_amends = true;
    trouble->headline =
        text_format("%s vanished for %s and came back, so it was frozen or cut off, and did not crash.",
                    host->name, DURATION(host->returned_ms - host->vanished_ms));
    trouble->explanation = text_copy("");
}

void ask_of_endings(struct hearing *hearing)
{
    const struct recorded_host *first = first_to_fail(hearing), *with_dead_thread = NULL;

    if (!hearing->is_live)
        return;
    FOREACH_HOST_OF_JOB(host, hearing) {
        if (!with_dead_thread && host->exception_count > (fatal_exception(host) != NULL))
            with_dead_thread = host;
        if (host->returned_ms && !has_vanished(host) && hearing->judgement.trouble_count < MOST_HOSTS_NAMED)
            add_return(hearing, host);
    }
    if (with_dead_thread)
        add_dead_threads(hearing, with_dead_thread);
    if (!first)
        return;
    /* The others then wait for it, and that is no trouble of its own. */
    for (size_t i = 0; i < hearing->judgement.trouble_count; i++) {
        struct trouble *trouble = &hearing->judgement.troubles[i];

        trouble->only_amends |=
            trouble->kind == INCIDENT_STALL && trouble->repeats->ended_ms > judge_failed_at(first);
    }
    add_failure(hearing, first);
}
