/* A running trace has written nothing yet, and a job that writes its own file cannot be stopped half way. So
 * a trace is given up as soon as its disk falls below the floor of free space. */
#include <stdlib.h>

#include "capture/engine/state.h"
#include "core/model/location.h"
#include "storage/files/room.h"

struct look {
    struct engine *engine;
    char id[TRACE_ID_SIZE], location[LOCATION_BYTES + 1];
    struct error error;
};

static void look_at_disk(void *context)
{
    struct look *look = context;

    room_check(look->location, &look->error);
}

static void after_look(void *context)
{
    AUTO_FREE struct look *look = context;
    struct live_trace *live = live_find(look->engine, look->id);

    if (!live || live->trace->state != TRACE_RUNNING)
        return;
    if (look->error.code)
        lifecycle_fail(live, &look->error);
    else
        room_watch(live);
}

static void begin_look(void *context)
{
    const struct live_trace *live = context;
    struct look *look = NEW(struct look);

    look->engine = live->engine;
    TEXT_PRINT(look->id, "%s", live->trace->id);
    TEXT_PRINT(look->location, "%s", live->trace->location);
    engine_work(live->engine, look_at_disk, after_look, look);
}

void room_watch(struct live_trace *live)
{
    if (!location_in_bucket(live->trace->location))
        loop_set_timer(live->engine->loop, &live->next_look, clock_now_ms() + SECOND_MS, begin_look, live);
}
