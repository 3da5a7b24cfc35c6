#include "core/base/calls.h"

#include <stdlib.h>

#include "core/base/memory.h"

struct call {
    callback *run;
    void *context;
    struct call *next;
};

void calls_add(struct calls *calls, callback *run, void *context)
{
    struct call *call = NEW(struct call);

    *call = (struct call){run, context, NULL};
    if (calls->count++ == 0)
        calls->first = call;
    else
        calls->last->next = call;
    calls->last = call;
}

struct calls calls_take_one(struct calls *calls)
{
    struct call *call = calls->first;

    calls->first = TAKE(call->next);
    calls->count--;
    return (struct calls){call, call, 1};
}

struct calls calls_take_all(struct calls *calls)
{
    const struct calls taken = *calls;

    *calls = (struct calls){0};
    return taken;
}

void calls_run(struct calls calls)
{
    while (calls.first) {
        struct call *call = calls.first;

        calls.first = call->next;
        call->run(call->context);
        free(call);
    }
}
