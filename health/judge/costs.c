/* What each call costs, and what would help. */
#include <inttypes.h>

#include "health/judge/hearing.h"

enum {
    MANY_OPERATIONS = 10, /* compiled one by one */
    SPREAD_PERCENT = 10,
};

struct cost {
    struct hearing *hearing;
    const struct call *call;
    struct profile profile;
    struct subject subject;
    double ms, op_ms, by_heading[HEADING_COUNT];
    struct finding finding;
};

static bool is_cost_of_call(struct hearing *hearing, size_t at)
{
    return hearing->moments[at].call && moment_is_lost(&hearing->moments[at]) &&
           !sample_compiles_function(hearing, &hearing->host->samples[at]);
}

static struct cost cost_of(struct hearing *hearing, const struct call *call)
{
    struct cost cost = {hearing, call, profile_new(hearing)};

    FOREACH_SAMPLE(at, hearing, hearing->period) {
        const struct sample *sample = &hearing->host->samples[at];

        if (hearing->moments[at].call != call || !is_cost_of_call(hearing, at))
            continue;
        cost.ms += sample->ms;
        cost.op_ms +=
            (hearing->moments[at].is_busy ? sample->running == PROGRAM_EAGER : hearing->moments[at].is_op)
                ? sample->ms
                : 0;
        cost.by_heading[hearing->moments[at].heading] += sample->ms;
        /* The loop may be elsewhere while the devices run what this call has launched. */
        profile_add(&cost.profile, node_is_under(sample->leaf, call->frame) ? sample->leaf : call->frame,
                    sample->ms);
    }
    profile_sum(&cost.profile);
    cost.subject = subject_of(hearing, call, &cost.profile, hearing->period);
    cost.finding = (struct finding){"host_bound", .source = cost.subject.source,
                                    .advice = cost.subject.advice, .lost_ms = cost.ms};
    return cost;
}

static void add(struct cost *cost, const char *code, const char *advice, struct words what)
{
    struct finding finding = cost->finding;

    finding.code = code;
    finding.advice = finding.advice ? finding.advice : advice;
    hearing_add_loss(cost->hearing, finding, "%s", what.text);
}

/* ", 8 times", where the samples are close enough to have seen each. */
static struct words how_often(const struct cost *cost)
{
    const struct call *call = cost->call;
    const struct hearing *hearing = cost->hearing;

    if (!call->is_occasional || call->visits == 0 || call->samples < 3 * call->visits ||
        hearing->host->resolution_ms)
        return words_of("%s", "");
    if (hearing->is_live || hearing->is_part)
        return call->visits > 2
                   ? words_of(", about every %" PRId64 " steps", hearing->loop.count / call->visits)
                   : words_of("%s", "");
    return call->visits == 1 ? words_of(", once") : words_of(", %" PRId64 " times", call->visits);
}

/* Op by op */

static int64_t count_compilations(const struct cost *cost)
{
    const struct recorded_host *host = cost->hearing->host;
    int64_t count = 0;

    for (size_t i = 0; i < host->compilation_count; i++) {
        const struct compilation *compilation = &host->compilations[i];
        const size_t at = host_sample_after(host, compilation->at_ms - 1);

        if (compilation->is_eager && at < host->sample_count &&
            cost->hearing->moments[at].phase == cost->call->phase &&
            compilation->at_ms > cost->hearing->period.from_ms &&
            node_is_under(compilation->frame, cost->call->frame))
            count += compilation->count;
    }
    return count;
}

static const char *describe_compiling(const struct cost *cost)
{
    return count_compilations(cost) ? "compiling JAX's own operations for" : "tracing, in";
}

static bool runs_op_by_op(const struct cost *cost)
{
    return cost->call->frame && cost->op_ms > cost->ms / 2;
}

/* The library that the call goes into, by way of any of the user's functions, or "". */
static const char *framework_under(const struct cost *cost)
{
    const struct node *frame = cost->call->frame;

    while (frame && (node_is_users(frame) || frame->owner == OWNER_JAX))
        frame = profile_main_child(&cost->profile, frame);
    return !frame                                                          ? ""
           : !node_is_leaf(frame) && strstr(frame->key.file, "/flax/nnx/") ? "nnx"
                                                                           : frame->package;
}

/* The innermost function of the user's that holds nearly all of it, and is called by name. Returns the line
 * that calls it, or the call's own. */
static const struct node *find_function_to_jit(const struct cost *cost, const struct node **function)
{
    const struct node *line = node_users_frame(cost->call->frame), *caller = line;

    *function = NULL;
    for (const struct node *at = cost->call->frame;
         (at = profile_main_child(&cost->profile, at)) && !node_is_leaf(at);) {
        if (at->owner == OWNER_LIBRARY || *node_function(at) == '_')
            break;
        if (!node_is_users(at))
            continue;
        if (*node_function(at) != '<' && (!*function || cost->call->is_evaluation)) {
            *function = at;
            line = caller;
        }
        if (cost->profile.ms[at->number] < 0.8 * cost->ms || !node_is_users(at->key.parent))
            break;
        caller = at;
    }
    return line;
}

#define ADVICE_CACHE_ALL \
    "Set jax_compilation_cache_dir, with jax_persistent_cache_min_compile_time_secs at 0."

/* What NumPyro and Keras set up for themselves is not the user's to jit. */
static bool is_librarys_own(const struct cost *cost)
{
    return is_any(framework_under(cost), WORDS("keras", "numpyro"));
}

static struct words advise_jit(const struct cost *cost, const struct node *function)
{
    const char *framework = framework_under(cost);
    const bool is_compiled = cost->hearing->loop.main && cost->hearing->loop.main->kind == PROGRAM_JIT;

    if (is_librarys_own(cost) && 3 * cost->by_heading[HEADING_COMPILE] > cost->ms)
        return words_of(ADVICE_CACHE_ALL);
    if (text_equal(framework, "keras") && !node_is_users(cost->call->frame))
        return words_of(
            "%s",
            is_compiled ? "" : "Have Keras compile it: pass jit_compile=True, and leave run_eagerly off.");
    if (function && function->is_generator)
        return words_of("Keep its arrays in NumPy, or jit what it does for each item.");
    return words_of("Jit %s, with %s.", function ? node_function(function) : "that code",
                    text_equal(framework, "equinox") ? "eqx.filter_jit"
                    : text_equal(framework, "nnx")   ? "nnx.jit"
                                                     : "jax.jit");
}

static struct words describe_op_by_op(const struct cost *cost)
{
    const int64_t compiled = count_compilations(cost);

    return words_of(", which runs op by op%s",
                    compiled >= MANY_OPERATIONS
                        ? words_of(" and compiles %" PRId64 " small programs", compiled).text
                        : "");
}

static void add_op_by_op(struct cost *cost, const char *code)
{
    const struct node *function, *line = find_function_to_jit(cost, &function),
                                 *own_line = node_users_frame(cost->call->frame);
    const struct words advice = advise_jit(cost, function);
    struct words what = function ? words_of("%s, called in %s", node_function(function), AT(line))
                        : node_is_users(cost->call->frame) ? node_place(line)
                                                           : cost->subject.words;

    if (line != own_line)
        what = words_of("%s, under %s", what.text, PLACE("", node_source(own_line)));
    cost->finding.source = node_source(line);
    cost->finding.advice = NULL;
    add(cost, code, advice.text,
        words_of("%s%s%s", what.text, how_often(cost).text, describe_op_by_op(cost).text));
}

/* Outside the loop */

static void add_imports(struct cost *cost)
{
    const struct paths *paths = cost->profile.paths;
    const struct node *best = NULL;

    for (size_t i = 0; i < paths->count; i++)
        if (node_is_leaf(paths->nodes[i]) &&
            cost->profile.ms[i] > (best ? cost->profile.ms[best->number] : 0))
            best = paths->nodes[i];
    cost->finding.source = node_source(best);
    cost->finding.advice = NULL;
    add(cost, "slow_startup",
        best && !is_any(best->key.name, WORDS("jax", ""))
            ? "Import what the job does not always need only where it is used."
            : NULL,
        words_of("start-up: imports%s",
                 best && *best->key.name
                     ? words_of(", longest of %s in %s", best->key.name, PLACE("", node_source(best))).text
                     : ""));
}

/* "Flax's Module.init, in ", for a line that calls a library. */
static struct words describe_entry(const struct cost *cost)
{
    const struct node *entry = profile_main_child(&cost->profile, cost->call->frame);

    while (entry && !node_is_leaf(entry) && frame_is_wrapper(entry))
        entry = profile_main_child(&cost->profile, entry);
    if (!entry || node_is_leaf(entry) || entry->owner != OWNER_LIBRARY || *node_function(entry) == '_')
        return words_of("%s", "");
    return words_of("%s's %s, in ", library_name(entry->package).text, entry->key.name);
}

static void add_start_up(struct cost *cost)
{
    const int64_t compiled = count_compilations(cost);
    const char *framework = framework_under(cost);

    if (profile_share_of(&cost->profile, ACTIVITY_BACKEND) > 0.5) {
        add(cost, "slow_startup", NULL,
            words_of("start-up: JAX starting its backends, in %s", AT(cost->call->frame)));
    } else if (profile_share_of(&cost->profile, ACTIVITY_JOIN) > 0.5) {
        add(cost, "slow_startup", "Find the host that starts last.",
            words_of("start-up: waiting for the other hosts in %s", AT(cost->call->frame)));
    } else if (!runs_op_by_op(cost)) {
        add(cost, "slow_startup", NULL, words_of("start-up: %s", cost->subject.words.text));
    } else if (compiled >= MANY_OPERATIONS || cost->by_heading[HEADING_COMPILE] < cost->ms / 2) {
        const struct node *line = cost->call->frame;
        const struct words entry = describe_entry(cost);
        const struct words advice = words_of(
            "%s", is_librarys_own(cost)               ? ADVICE_CACHE_ALL
                  : strstr(entry.text, "Module.init") ? "Jit it, as in jax.jit(model.init)."
                  : text_equal(framework, "nnx")      ? "Jit it: build the model under nnx.jit."
                  : text_equal(framework, "equinox")  ? "Jit it: build the model under eqx.filter_jit."
                                                      : "Jit it, or do that set-up in NumPy.");

        cost->finding = (struct finding){.source = node_source(line), .lost_ms = cost->ms};
        add(cost, "slow_startup", advice.text,
            words_of("start-up: %s%s%s", entry.text, AT(line), describe_op_by_op(cost).text));
    } else {
        cost->finding = (struct finding){.source = node_source(cost->call->frame), .lost_ms = cost->ms};
        add(cost, "slow_startup", NULL,
            words_of("start-up: %s %s", describe_compiling(cost), AT(cost->call->frame)));
    }
}

/* In the loop */

/* The call in which the loop waits for the devices in every step, or NULL. */
static const struct call *find_sync(const struct hearing *hearing)
{
    const struct call *best = NULL;

    for (size_t i = 0; i < hearing->call_count && !hearing->queue_fills; i++)
        if (hearing->calls[i]->frame && call_is_of_every_step(hearing->calls[i]) &&
            hearing->calls[i]->device_ms > (best ? best->device_ms : 0))
            best = hearing->calls[i];
    return best && best->device_ms > 0.05 * period_ms(hearing->loop.period) ? best : NULL;
}

/* Reading results later hides no more of the host's work than the devices take. */
static bool add_sync(struct cost *cost)
{
    const struct call *sync = find_sync(cost->hearing);
    double waited_ms = 0;
    const struct node *line =
        sync ? profile_waiting_line(cost->hearing, cost->hearing->period, sync, &waited_ms) : NULL;

    if (!line || waited_ms < cost->ms || cost->hearing->is_blind || cost->subject.callee == CALLEE_THREADS ||
        cost->call->kind > CALL_STEP || !node_is_users(sync->frame))
        return false;
    cost->finding.source = line->source;
    cost->finding.advice = "Read results a step later, or only every so many steps: float(), print(), "
                           "np.asarray() and block_until_ready() all wait.";
    add(cost, "host_sync", NULL,
        line == cost->subject.line
            ? words_of("%s, where the loop waits for a result in every step, so that the devices idle until "
                       "the next",
                       AT(line))
            : words_of("%s; the devices wait for that because the loop reads a result in every step, in %s",
                       cost->call->kind == CALL_STEP ? "launching the next step" : cost->subject.words.text,
                       AT(line)));
    return true;
}

static bool is_in_keras(const struct cost *cost)
{
    return cost->call->frame && text_equal(cost->call->frame->package, "keras");
}

#define ADVICE_KERAS_STEPS "Give Keras's compile a steps_per_execution, or use a larger batch."

static double compiling_ms(const struct cost *cost)
{
    double ms = 0;

    FOREACH_SAMPLE(at, cost->hearing, period_within(cost->hearing->period, cost->hearing->loop.period)) {
        const struct sample *sample = &cost->hearing->host->samples[at];

        if (activity_of(sample) == ACTIVITY_COMPILE && node_is_under(sample->leaf, cost->call->frame))
            ms += sample->ms;
    }
    return ms;
}

#define ADVICE_JIT_OUTERMOST \
    "JAX transforms it anew in Python at each call: put jax.jit outermost, as in jax.jit(jax.grad(f))."

static bool is_transformation(const struct node *frame)
{
    return frame && frame->owner == OWNER_JAX &&
           is_any(node_function(frame),
                  WORDS("grad_f", "grad_f_aux", "value_and_grad_f", "vmap_f", "jacfun"));
}

static void add_launching(struct cost *cost)
{
    const struct hearing *hearing = cost->hearing;
    const struct program *main = hearing->loop.main;
    const struct node *own_line = node_users_frame(cost->call->frame),
                      *child = profile_main_child(&cost->profile, cost->call->frame);
    const double step_ms = cost->ms / (double)MAX(loop_steps_in(&hearing->loop, hearing->period), 1);
    const bool is_too_long = child && node_is_leaf(child) && step_ms > 2 * dispatch_allowance_ms(main);

    if (is_transformation(child)) {
        cost->finding.advice = ADVICE_JIT_OUTERMOST;
    } else if (cost->subject.line != own_line && child && child->owner == OWNER_JAX) {
        add(cost, "host_bound", ADVICE_CALLBACKS,
            words_of("%s, a callback from inside %s", AT(cost->subject.line), main->name));
        return;
    }
    if (cost->finding.advice || is_too_long || !add_sync(cost)) {
        cost->finding.source = node_source(own_line);
        add(cost, "dispatch_bound",
            compiling_ms(cost) > cost->ms
                ? "A launch that compiles is slow, so this will go with the compilations."
            : is_too_long
                ? "That is far more than a launch takes: look at the Python just before it, at NumPy "
                  "arguments that it copies, and at large arrays that it frees."
            : is_in_keras(cost)
                ? ADVICE_KERAS_STEPS
                : "Do more work in each call: use a larger batch, or run several steps in one lax.scan.",
            words_of("launching %s in %s, with the Python around that: %s a step", main->name,
                     AT(cost->call->frame), DURATION(step_ms)));
    }
}

static void add_slowing(struct cost *cost)
{
    const struct slowdown *slowdown = &cost->hearing->slowdown;

    add(cost, "slowing", ADVICE_GROWTH,
        words_of("%s; that keeps slowing: steps have gone from %s to %s", cost->subject.words.text,
                 DURATION(slowdown->usual_ms), DURATION(slowdown->ms)));
}

static void add_host_work(struct cost *cost)
{
    const struct hearing *hearing = cost->hearing;
    const char *caveat = !hearing->is_blind ? ""
                         : find_sync(hearing) || hearing->queue_fills
                             ? ", though the devices may have work meanwhile"
                             : ", and the loop hardly waits for the devices";
    const struct words what = words_of("%s%s%s", cost->subject.words.text, how_often(cost).text, caveat);

    if (cost->call->phase == PHASE_REST)
        add(cost, "host_bound", NULL,
            words_of("%s%s", hearing->loop.steps ? "work outside the loop: " : "", cost->subject.words.text));
    else if (cost->call->is_occasional)
        add(cost, "step_spike", cost->call->visits > 1 ? "Do that less often, or on another thread." : NULL,
            what);
    else if (is_in_keras(cost) && cost->subject.line == node_users_frame(cost->call->frame) &&
             !cost->subject.callee)
        add(cost, profile_share_of(&cost->profile, ACTIVITY_DEVICE) > 0.5 ? "host_sync" : "host_bound",
            ADVICE_KERAS_STEPS, what);
    else if (!add_sync(cost))
        add(cost, "host_bound", "Make that faster, or do it ahead of time on another thread.", what);
}

static void add_evaluation(struct cost *cost)
{
    const struct hearing *hearing = cost->hearing;
    const bool may_be_steps = hearing->is_blind && !hearing->queue_fills && !find_sync(hearing) &&
                              profile_share_of(&cost->profile, ACTIVITY_DEVICE) > 0.5;

    add(cost, "evaluation",
        may_be_steps                      ? "A trace can tell."
        : cost->call->phase == PHASE_LOOP ? "If that is too much, run it less often or on less data."
                                          : NULL,
        words_of("other programs than the step, in %s%s%s", cost->subject.words.text, how_often(cost).text,
                 may_be_steps ? ", or else to steps that were still queued" : ""));
}

static void add_cost(struct cost *cost, const struct call *slowing)
{
    const struct call *call = cost->call;
    const bool evaluates = call->is_evaluation || cost->by_heading[HEADING_EVALUATION] > cost->ms / 2;

    if (call->kind == CALL_IMPORTS)
        add_imports(cost);
    else if (cost->by_heading[HEADING_CHECKPOINT] > cost->ms / 2)
        add(cost, "checkpoint_wait", "Save less often.",
            words_of("%s in %s%s",
                     cost->subject.callee == CALLEE_RESTORE ? "restoring a checkpoint" : "saving checkpoints",
                     cost->subject.words.text, how_often(cost).text));
    else if (call->phase == PHASE_START)
        add_start_up(cost);
    else if (call == slowing)
        add_slowing(cost);
    else if (evaluates && runs_op_by_op(cost) && profile_share_of(&cost->profile, ACTIVITY_DEVICE) > 0.8 &&
             cost->subject.line == call->frame)
        add(cost, "evaluation", "Jit the code that launches them, which comes before that line.",
            words_of("operations outside jit, for which %s waits%s", AT(call->frame), how_often(cost).text));
    else if (runs_op_by_op(cost) &&
             (cost->by_heading[HEADING_COMPILE] < cost->ms / 2 ||
              count_compilations(cost) >= MANY_OPERATIONS) &&
             (call->kind != CALL_STEP || cost->hearing->loop.main->kind == PROGRAM_LOOP))
        add_op_by_op(cost, evaluates ? "evaluation" : "not_jitted");
    else if (cost->by_heading[HEADING_COMPILE] > cost->ms / 2)
        add(cost, "slow_compile", NULL, words_of("%s %s", describe_compiling(cost), AT(cost->subject.line)));
    else if (evaluates)
        add_evaluation(cost);
    else if (call->kind == CALL_STEP && cost->hearing->loop.main->kind == PROGRAM_JIT)
        add_launching(cost);
    else
        add_host_work(cost);
}

#define ADVICE_STRAGGLER "Find out why that is slower there than on the other hosts."

/* In a job of several hosts, what the others wait for is that host's costliest call. */
static void blame_straggler(struct hearing *hearing)
{
    const struct straggler *straggler = &hearing->straggler;
    const struct period period = period_within(hearing->period, hearing->loop.period);
    struct subject subject;

    subject_on_host(hearing, straggler->host, period, &subject);

    const double seen_ms = (double)(straggler->host->until_ms - straggler->host->samples[0].end_ms);
    const struct finding finding = {"slow_host", .host = straggler->host->name, .source = subject.source,
                                    .advice = ADVICE_STRAGGLER,
                                    .lost_ms = straggler->share * fmin(period_ms(period), seen_ms)};

    hearing_add_loss(hearing, finding, "%s on %.128s, which the other hosts wait for", subject.words.text,
                     straggler->host->name);
}

static void add_call(struct hearing *hearing, const struct call *call, const struct call *slowing,
                     bool holds_others_up)
{
    struct cost cost = cost_of(hearing, call);

    if (holds_others_up) {
        cost.finding.advice = ADVICE_STRAGGLER;
        add(&cost, "slow_host", NULL,
            words_of("%s on %.128s, which the other hosts wait for", cost.subject.words.text,
                     hearing->host->name));
    } else {
        add_cost(&cost, slowing);
    }
    profile_clear(&cost.profile);
}

/* Collections and waits for the GIL that are too little to be findings count for the lines that meet them. */
static void fold_into_lines(struct hearing *hearing)
{
    double ms[CALL_GIL + 1] = {0};

    FOREACH_SAMPLE(at, hearing, hearing->period) {
        if (is_cost_of_call(hearing, at))
            ms[hearing->moments[at].call->kind] += hearing->host->samples[at].ms;
    }
    FOREACH_SAMPLE(at, hearing, hearing->period) {
        struct call **call = &hearing->moments[at].call;
        const struct node *leaf = hearing->host->samples[at].leaf;

        if (*call && (*call)->kind >= CALL_GC && leaf->key.parent &&
            percent_of(ms[(*call)->kind], period_ms(hearing->period)) < LEAST_PERCENT)
            *call = call_in_loop(hearing, leaf->key.parent);
    }
}

void find_costs(struct hearing *hearing)
{
    fold_into_lines(hearing);

    AUTO_FREE double *ms = memory_new(hearing->call_count + 1, sizeof *ms);
    const struct call *slowing = hearing->slowdown.creeps ? slowdown_call(hearing) : NULL, *costliest = NULL;
    double spread_ms = 0;

    FOREACH_SAMPLE(at, hearing, hearing->period) {
        if (is_cost_of_call(hearing, at))
            ms[hearing->moments[at].call->number] += hearing->host->samples[at].ms;
    }
    for (size_t i = 0; i < hearing->call_count; i++)
        if (hearing->calls[i]->phase == PHASE_LOOP && ms[i] > (costliest ? ms[costliest->number] : 0))
            costliest = hearing->calls[i];
    for (size_t i = 0; i < hearing->call_count; i++) {
        if (percent_of(ms[i], period_ms(hearing->period)) >= LEAST_PERCENT)
            add_call(hearing, hearing->calls[i], slowing,
                     hearing->calls[i] == costliest && hearing->straggler.host == hearing->host);
        else if (hearing->calls[i]->phase == PHASE_LOOP)
            spread_ms += ms[i];
    }
    if (hearing->host->exit.at_ms)
        hearing_add_loss(hearing,
                         (struct finding){"host_bound", .lost_ms = period_ms((struct period){
                                                            hearing->host->until_ms, hearing->period.to_ms})},
                         "shutting Python and JAX down, after the job's last line");
    if (hearing->straggler.host && hearing->straggler.host != hearing->host)
        blame_straggler(hearing);
    if (percent_of(spread_ms, period_ms(hearing->period)) >= SPREAD_PERCENT)
        hearing_add_loss(hearing, (struct finding){"host_bound", .lost_ms = spread_ms},
                         "many other lines of the loop, none of which takes %d%%", LEAST_PERCENT);
}
