/* How a finding names what the host was doing, and what would help with that. */
#include "analysis/passes/pass.h"

static struct words phrase_task(const struct cause *cause)
{
    struct words phrase;

    TEXT_PRINT(phrase.text, "%s%s", cause->kind == TASK_CODE ? "in " : "", PLACE(cause->name, cause->source));
    return phrase;
}

struct blamed blame_causes(const struct causes *causes, double whole_ps, double percent)
{
    double shares[2] = {0};

    for (size_t i = 0; i < MIN(causes->count, COUNT(shares)) && whole_ps > 0; i++)
        shares[i] = fmin(1 - shares[0], causes->all[i].ps / whole_ps);
    if (shares[0] < 0.25)
        return (struct blamed){0};

    struct blamed blamed = {causes->all, causes->all->source};

    if (shares[1] * percent >= LEAST_PERCENT)
        TEXT_PRINT(blamed.phrase.text, ": %.0f%% %s, and %.0f%% %s", shares[0] * percent,
                   phrase_task(&causes->all[0]).text, shares[1] * percent, phrase_task(&causes->all[1]).text);
    else
        TEXT_PRINT(blamed.phrase.text, ", %s of it %s", shares[0] > 0.5 ? "most" : "much",
                   phrase_task(causes->all).text);
    return blamed;
}

const char *advice_for(const struct cause *cause, const char *general)
{
    static const char *const by_kind[TASK_KIND_COUNT] = {
        [TASK_WAIT] =
            "The runtime spends that time launching programs and moving arrays: do more work in each call, "
            "keep its arguments on the devices, and fetch less.",
        [TASK_DISPATCH] =
            "Do more work in each call: jit the whole step, use a larger batch, or run several steps "
            "in one lax.scan.",
        [TASK_UPLOAD] =
            "Put the next batch on the device while this one runs, and keep there what does not change.",
    };

    if (by_kind[cause->kind])
        return by_kind[cause->kind];
    return callee_advice(cause->callee) ? callee_advice(cause->callee) : general;
}
