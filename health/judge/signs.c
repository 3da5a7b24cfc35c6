/* What a host, a sample or a frame plainly shows, before any question is asked. */
#include "health/judge/hearing.h"

const struct recorded_host *next_host_of_job(const struct recording *recording,
                                             const struct recorded_host *host)
{
    for (size_t i = host ? (size_t)host->number + 1 : 0; i < recording->host_count; i++) {
        const struct recorded_host *next = recording->hosts[i];

        if (next->presence != SEEN_ASIDE && next->presence != SEEN_MOVED &&
            (next->has_enrolled || !recording->has_enrolled || host_is_there(next)))
            return next;
    }
    return NULL;
}

bool host_is_crowded(const struct recorded_host *host, int64_t at_ms)
{
    const struct gauge *gauge = host_gauge_at(host, at_ms);
    const int64_t all_ms = gauge ? gauge->machine_cpu_ms + gauge->machine_idle_ms : 0;

    return all_ms > 0 && 2 * gauge->machine_idle_ms < all_ms &&
           6 * (gauge->machine_cpu_ms - gauge->cpu_ms) > all_ms;
}

bool sample_seems_busy(const struct sample *sample)
{
    const enum activity activity = activity_of(sample);

    if (sample->devices != DEVICES_UNKNOWN)
        return sample->devices == DEVICES_BUSY;
    return activity == ACTIVITY_DEVICE || (activity == ACTIVITY_DISPATCH && !sample->is_late);
}

bool frame_is_wrapper(const struct node *frame)
{
    const char *function = node_function(frame);

    if (node_is_users(frame))
        return false;
    return mentions_any(function, WORDS("wrap", "inner", "decorat", "error_handler", "<")) ||
           starts_with_any(frame->key.name, WORDS("CallbackList.", "_GeneratorContextManager.")) ||
           is_any(node_module(frame).text,
                  WORDS("callback_list", "contextlib", "functools", "traceback_utils"));
}

const struct node *launch_site(const struct node *node)
{
    while (node && (node_is_leaf(node) || node->owner == OWNER_JAX))
        node = node->key.parent;
    return node;
}
