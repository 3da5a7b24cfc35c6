/* How a cost is named, in findings and in incidents alike: by the user's line that has most of it, by the
 * part of a library whose loop it is in, or by the thread that the loop waits for. */
#include <ctype.h>

#include "health/judge/hearing.h"

enum {
    BUSY_PERCENT = 20 /* of a core */
};

struct words library_name(const char *package)
{
    struct words name = words_of("%s", text_equal(package, "numpyro") ? "NumPyro" : package);

    if (is_any(package, WORDS("keras", "flax", "equinox", "optax", "orbax", "grain", "tunix")))
        *name.text = (char)toupper(*name.text);
    return text_equal(package, "jax") ? words_of("JAX") : name;
}

static enum callee main_callee(struct hearing *hearing, const struct profile *profile)
{
    double ms[CALLEE_COUNT] = {0};
    enum callee best = CALLEE_THREADS;

    for (size_t i = 0; i < profile->paths->count; i++) {
        if (profile->ms[i] > 0 && node_is_leaf(profile->paths->nodes[i])) {
            const enum callee callee = meaning_of(hearing, profile->paths->nodes[i])->callee;

            ms[callee] += profile->ms[i];
            best = callee != CALLEE_OTHER && ms[callee] > ms[best] ? callee : best;
        }
    }
    return 3 * ms[best] >= profile->total_ms && ms[best] > 0 ? best : CALLEE_OTHER;
}

/* ", which calls json.dumps" */
static struct words describe_inside(const struct profile *profile, const struct node *line)
{
    const struct node *child = profile_main_child(profile, line);

    while (child && !node_is_leaf(child) && frame_is_wrapper(child))
        child = profile_main_child(profile, child);
    if (!child || !*child->key.name || node_is_users(child) || child->owner == OWNER_JAX ||
        (node_is_leaf(child) &&
         (child->key.parent != line || child->key.activity == ACTIVITY_COMPILE || *child->key.name == '_')))
        return words_of("%s", "");
    if (node_is_leaf(child) || strchr(child->key.name, '.'))
        return words_of(", which calls %s", child->key.name);
    return words_of(", which calls %s.%s", child->package, child->key.name);
}

/* "Keras's ModelCheckpoint" */
static struct words describe_part(const struct call *call)
{
    const struct node *part = call->part ? call->part : call->frame;
    const char *name = part->key.name, *dot = strchr(name, '.');
    const bool is_class_enough = dot && (dot[1] == '_' || text_starts(dot + 1, "on_"));

    return words_of("%s's %.*s", library_name(part->package).text,
                    is_class_enough ? (int)(dot - name) : (int)strlen(name), name);
}

static int evidence_of(const struct sighting *sighting)
{
    const bool waits = sighting->leaf->key.activity == ACTIVITY_WAIT;

    /* A holder is seen only once it has let go, which is often because its work is done. */
    if (sighting->role == SIGHTING_HOLDS_GIL)
        return waits ? 4 : 5;
    if (waits)
        return 0;
    return sighting->role == SIGHTING_RELATED      ? 3
           : sighting->cpu_percent >= BUSY_PERCENT ? 2
                                                   : node_source(sighting->leaf) != NULL;
}

static bool was_seen_in(const struct hearing *hearing, const struct sighting *sighting,
                        const struct call *call, struct period period)
{
    const size_t at = host_sample_after(hearing->host, sighting->at_ms - 1);

    return sighting->at_ms > period.from_ms && sighting->at_ms <= period.to_ms &&
           at < hearing->host->sample_count && hearing->moments[at].call == call;
}

/* The thread that the loop waits for, and its line. Of threads that only sleep, none is named unless it is
 * the only one. */
static const struct sighting *find_thread(const struct hearing *hearing, const struct call *call,
                                          struct period period, const struct node **line)
{
    const struct recorded_host *host = hearing->host;
    AUTO_PROFILE struct profile seen = profile_new(hearing);
    int best = 1;

    for (size_t i = 0; i < host->sighting_count; i++)
        if (was_seen_in(hearing, &host->sightings[i], call, period))
            best = MAX(best, evidence_of(&host->sightings[i]));
    for (size_t i = 0; i < host->sighting_count; i++)
        if (was_seen_in(hearing, &host->sightings[i], call, period) &&
            evidence_of(&host->sightings[i]) == best)
            profile_add(&seen, host->sightings[i].leaf, 1);
    profile_sum(&seen);
    *line = profile_hot_line(&seen, NULL, best > 1 ? 0.4 : 0.8);
    for (size_t i = host->sighting_count; i-- > 0 && (*line || best > 1);) {
        const struct sighting *sighting = &host->sightings[i];

        if (evidence_of(sighting) == best && was_seen_in(hearing, sighting, call, period) &&
            node_is_under(sighting->leaf, *line)) {
            *line = *line ? *line : sighting->leaf;
            return sighting;
        }
    }
    return NULL;
}

static struct subject subject_of_gil(const struct hearing *hearing, const struct call *call,
                                     struct period period)
{
    const struct node *line;
    const struct sighting *holder = find_thread(hearing, call, period, &line);

    if (!holder)
        return (struct subject){words_of("waiting for the GIL, which another thread holds")};
    return (struct subject){
        words_of("waiting for the GIL, which thread %s holds in %s", holder->thread, AT(line)),
        node_source(line), line, CALLEE_OTHER,
        "Move that work to another process, or to code that lets go of the GIL."};
}

static void name_wait(const struct hearing *hearing, const struct call *call, struct period period,
                      struct subject *subject)
{
    const struct node *line;
    const struct sighting *other = call ? find_thread(hearing, call, period, &line) : NULL;

    subject->callee = subject->callee ? subject->callee : CALLEE_THREADS;
    subject->words = words_of("waiting in %s", subject->words.text);
    if (!other)
        return;
    subject->words = words_of("%s, while thread %s is in %s", subject->words.text, other->thread, AT(line));
    subject->source = node_source(line) ? node_source(line) : subject->source;
}

struct subject subject_of(struct hearing *hearing, const struct call *call, const struct profile *profile,
                          struct period period)
{
    const struct node *frame = call ? call->frame : NULL, *own_line = node_users_frame(frame);
    const struct node *line = profile_hot_line(profile, frame, 0.5),
                      *child = profile_main_child(profile, line);
    struct subject subject = {node_place(line ? line : frame), node_source(line), line,
                              main_callee(hearing, profile)};
    const bool waits = profile_share_of(profile, ACTIVITY_WAIT) >= 0.5 && !callee_saves(subject.callee);

    if (call && call->kind == CALL_GIL)
        return subject_of_gil(hearing, call, period);
    if (profile_share_of(profile, ACTIVITY_GC) > 0.5)
        return (struct subject){
            words_of("Python's garbage collector%s%s", line ? ", mostly in " : "", line ? AT(line) : ""),
            subject.source, line, CALLEE_OTHER,
            "Keep fewer Python objects alive, or call gc.freeze() once the job is set up."};
    if (frame && !node_is_users(frame) && line == own_line && !(call->part && node_is_users(call->part)))
        subject.words =
            words_of("%s%s%s", describe_part(call).text, line ? ", under " : "", line ? AT(line) : "");
    else if (child && node_is_users(child))
        subject.words = words_of("%s, in %s", node_function(child), AT(line));
    else if (line && !waits)
        subject.words = words_of("%s%s", AT(line),
                                 callee_saves(subject.callee) ? "" : describe_inside(profile, line).text);
    if (own_line && line != own_line)
        subject.words = words_of("%s%s called from %s", subject.words.text,
                                 strstr(subject.words.text, ", which calls ") ? " and is" : ",",
                                 PLACE("", own_line->source));
    if (waits)
        name_wait(hearing, call, period, &subject);
    subject.advice = callee_advice(subject.callee);
    return subject;
}

double subject_on_host(struct hearing *hearing, const struct recorded_host *host, struct period period,
                       struct subject *out)
{
    AUTO_PROFILE struct profile profile = profile_new(hearing);

    for (size_t i = host_sample_after(host, period.from_ms);
         i < host->sample_count && host->samples[i].end_ms <= period.to_ms; i++)
        if (!sample_seems_busy(&host->samples[i]) && !host->samples[i].is_traced)
            profile_add(&profile, host->samples[i].leaf, host->samples[i].ms);
    profile_sum(&profile);
    *out = subject_of(hearing, NULL, &profile, period);
    return profile_share_of(&profile, ACTIVITY_COMPILE) > 0.5 ? 0
                                                              : profile.total_ms / fmax(period_ms(period), 1);
}
