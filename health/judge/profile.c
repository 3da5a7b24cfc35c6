#include "health/judge/hearing.h"

struct profile profile_new(const struct hearing *hearing)
{
    const struct paths *paths = &hearing->recording->paths;

    return (struct profile){paths, memory_new(paths->count + 1, sizeof(double))};
}

void profile_clear(struct profile *profile)
{
    free(TAKE(profile->ms));
}

void profile_add(struct profile *profile, const struct node *leaf, double ms)
{
    if (leaf)
        profile->ms[leaf->number] += ms;
}

void profile_sum(struct profile *profile)
{
    for (size_t i = profile->paths->count; i-- > 0;) {
        const struct node *parent = profile->paths->nodes[i]->key.parent;

        profile->ms[i] = fmax(profile->ms[i], 0);
        *(parent ? &profile->ms[parent->number] : &profile->total_ms) += profile->ms[i];
    }
}

const struct node *profile_hot_line(const struct profile *profile, const struct node *from, double share)
{
    const struct node *best = node_users_frame(from);

    for (size_t i = 0; i < profile->paths->count; i++) {
        const struct node *node = profile->paths->nodes[i];

        if (profile->ms[i] <= 0 || profile->ms[i] < share * profile->total_ms || !node_is_users(node) ||
            !node_is_under(node, from))
            continue;
        if (!best || node->depth > best->depth ||
            (node->depth == best->depth && profile->ms[i] > profile->ms[best->number]))
            best = node;
    }
    return best;
}

const struct node *profile_main_child(const struct profile *profile, const struct node *frame)
{
    const struct node *best = NULL;
    double ms = 0;

    for (size_t i = 0; frame && i < profile->paths->count; i++)
        if (profile->paths->nodes[i]->key.parent == frame &&
            profile->ms[i] > (best ? profile->ms[best->number] : 0))
            best = profile->paths->nodes[i];
    for (size_t i = 0; best && i < profile->paths->count; i++) {
        const struct node_key *key = &profile->paths->nodes[i]->key;

        ms += key->parent == frame && key->name == best->key.name && key->file == best->key.file
                  ? profile->ms[i]
                  : 0;
    }
    return best && 2 * ms >= profile->ms[frame->number] ? best : NULL;
}

double profile_share_of(const struct profile *profile, enum activity activity)
{
    double ms = 0;

    for (size_t i = 0; i < profile->paths->count; i++)
        if (node_is_leaf(profile->paths->nodes[i]) &&
            profile->paths->nodes[i]->key.activity == (int32_t)activity)
            ms += profile->ms[i];
    return profile->total_ms > 0 ? ms / profile->total_ms : 0;
}

const struct node *profile_waiting_line(const struct hearing *hearing, struct period period,
                                        const struct call *call, double *waited_ms)
{
    AUTO_PROFILE struct profile waits = profile_new(hearing);

    FOREACH_SAMPLE(at, hearing, period) {
        const struct sample *sample = &hearing->host->samples[at];

        if ((!call || hearing->moments[at].call == call) && hearing->moments[at].waits &&
            activity_of(sample) == ACTIVITY_DEVICE)
            profile_add(&waits, sample->leaf, sample->ms);
    }
    profile_sum(&waits);
    *waited_ms = waits.total_ms;
    return profile_hot_line(&waits, call ? call->frame : NULL, 0.5);
}
