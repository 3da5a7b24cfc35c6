/* Which host holds up a job that stands still. The hosts that wait for their devices are waiting for the one
 * that does not, so being rare counts for less than not waiting. */
#include <sys/param.h>

#include "core/base/text.h"
#include "core/base/words.h"
#include "health/stacks/stack_groups.h"

struct census {
    const struct position *rarest, *commonest;
    const struct position *rarest_busy, *commonest_waiting; /* or NULL */
    size_t hosts, waiting;
};

static const struct position *rarer(const struct position *a, const struct position *b)
{
    return !a || b->hosts.count < a->hosts.count ? b : a;
}

static const struct position *commoner(const struct position *a, const struct position *b)
{
    return !a || b->hosts.count >= a->hosts.count ? b : a;
}

static struct census take_census(const struct stacks *stacks)
{
    struct census census = {0};

    MAP_FOREACH(position, stacks->positions) {
        census.hosts += position->hosts.count;
        census.rarest = rarer(census.rarest, position);
        census.commonest = commoner(census.commonest, position);
        if (place_awaits_devices(&position->place) || place_awaits_hosts(&position->place)) {
            census.waiting += position->hosts.count;
            census.commonest_waiting = commoner(census.commonest_waiting, position);
        } else {
            census.rarest_busy = rarer(census.rarest_busy, position);
        }
    }
    return census;
}

static struct words name_hosts(const struct members *hosts)
{
    const char *names[3];

    for (size_t i = 0; i < MIN(hosts->count, COUNT(names)); i++)
        names[i] = json_string_value(hosts->all[i].name);
    return words_hosts(names, hosts->count);
}

static void blame(const struct members *hosts, struct standstill *out)
{
    out->host_count = MIN(hosts->count, COUNT(out->hosts));
    for (size_t i = 0; i < out->host_count; i++)
        out->hosts[i] = json_string_value(hosts->all[i].name);
}

static struct words describe_other(const struct position *position)
{
    const struct thread *other = &position->other;

    if (!other->name || (position->place.activity != ACTIVITY_WAIT && other->role == THREAD_OTHER))
        return words_of("%s", "");
    if (other->role == THREAD_OTHER)
        return words_of(", with thread %s in %s", other->name, LINE(&other->place));
    return words_of(", with its child %s%s%s%s", other->name,
                    other->role == THREAD_LATE_FORK ? ", which was forked after JAX started," : "",
                    *other->place.function ? " in " : " still there",
                    *other->place.function ? LINE(&other->place) : "");
}

/* "is in load_batch (train.py:40)", "are waiting for the devices in train.py:52" */
static struct words describe(const struct position *position, size_t subjects)
{
    static const char *const doings[ACTIVITY_COUNT] = {
        [ACTIVITY_DEVICE] = "waiting for the devices ",
        [ACTIVITY_COMPILE] = "compiling ",
        [ACTIVITY_GC] = "collecting garbage ",
        [ACTIVITY_WAIT] = "waiting ",
    };
    const char *doing = place_awaits_hosts(&position->place) ? "waiting for the other hosts "
                                                             : doings[position->place.activity];

    return words_of("%s %sin %s%s", subjects == 1 ? "is" : "are", doing ? doing : "", LINE(&position->place),
                    describe_other(position).text);
}

static void advise(const struct position *position, size_t hosts, struct standstill *out)
{
    const struct place *place = &position->place;

    out->source = place->source;
    out->awaits_devices = place_awaits_devices(place);
    if (position->other.role == THREAD_LATE_FORK) {
        out->source = *position->other.place.source ? position->other.place.source : place->source;
        TEXT_PRINT(out->advice, "JAX's threads do not survive a fork, so start children with \"spawn\", or "
                                "keep JAX out of them.");
    } else if (place_awaits_hosts(place))
        TEXT_PRINT(out->advice, "Find the host that has not got as far as jax.distributed.initialize.");
    else if (out->awaits_devices)
        TEXT_PRINT(out->advice, "%s",
                   hosts > 1 ? "If this lasts, suspect a device or the network, and read the runtime's log."
                             : "If this lasts, suspect a device or a program that does not end.");
    else if (place->activity == ACTIVITY_WAIT)
        TEXT_PRINT(out->advice, "Look at the thread or child that should end this wait.");
    else if (place->activity != ACTIVITY_COMPILE && place->activity != ACTIVITY_GC)
        TEXT_PRINT(out->advice, "Find out why that line does not return.");
}

static void judge_silence(const struct stacks *stacks, const struct census *census, struct standstill *out)
{
    const size_t count = stacks->silent.count;
    struct words others = {""};

    if (census->commonest)
        TEXT_PRINT(others.text, ", while %s %s", name_hosts(&census->commonest->hosts).text,
                   describe(census->commonest, census->commonest->hosts.count).text);
    blame(&stacks->silent, out);
    TEXT_PRINT(out->finding, "%s %s not answer%s.", name_hosts(&stacks->silent).text,
               count == 1 ? "does" : "do", others.text);
    TEXT_PRINT(out->advice, "A silent host is frozen, cut off, or in C code that holds the GIL.");
}

static void judge_agreement(const struct position *position, struct standstill *out)
{
    const size_t count = position->hosts.count;

    if (count == 1)
        TEXT_PRINT(out->finding, "The loop %s.", describe(position, 1).text);
    else
        TEXT_PRINT(out->finding, "No host differs: all %zu %s.", count, describe(position, count).text);
    if (count == 1)
        blame(&position->hosts, out);
    advise(position, count, out);
}

static void contrast(const struct position *odd, const struct position *rest, struct standstill *out)
{
    TEXT_PRINT(out->finding, "%s %s, while %s %s.", name_hosts(&odd->hosts).text,
               describe(odd, odd->hosts.count).text, name_hosts(&rest->hosts).text,
               describe(rest, rest->hosts.count).text);
}

static void judge_difference(const struct census *census, struct standstill *out)
{
    const bool others_wait = census->rarest_busy && census->commonest_waiting;
    const struct position *odd = others_wait ? census->rarest_busy : census->rarest;
    const struct position *rest = others_wait ? census->commonest_waiting : census->commonest;

    contrast(odd, rest, out);
    if (census->waiting == census->hosts) {
        /* Hosts run ahead of their devices by different amounts, so they may wait at different lines. */
        TEXT_PRINT(out->advice, "Every host is waiting, so suspect a device, the network, or hosts that "
                                "launched different programs.");
    } else if (others_wait || odd->hosts.count < rest->hosts.count) {
        blame(&odd->hosts, out);
        advise(odd, census->hosts, out);
    }
}

void stacks_judge(struct stacks *stacks, struct standstill *out)
{
    const struct census census = take_census(stacks);

    MAP_FOREACH(position, stacks->positions) {
        members_sort(&position->hosts);
    }
    *out = (struct standstill){.source = ""};
    if (stacks->silent.count > 0) {
        judge_silence(stacks, &census, out);
        return;
    }
    if (census.hosts == 0) {
        TEXT_PRINT(out->finding, "No host could give the stack of its loop.");
        return;
    }
    if (census.rarest == census.commonest)
        judge_agreement(census.rarest, out);
    else
        judge_difference(&census, out);
    if (!stacks->stuck)
        TEXT_PRINT(out->advice, "The job is not stuck, so this is only where it happened to be.");
}
