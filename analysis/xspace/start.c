#include "analysis/xspace/start.h"

#include "analysis/xspace/xspace.h"
#include "core/base/text.h"

int64_t xplane_start_ms(struct input *input)
{
    AUTO_XSPACE struct xspace *space = NULL;
    struct error ignored;

    if (xspace_new(input, &space, &ignored) < 0)
        return 0;
    while (xspace_next_plane(space, &ignored) > 0)
        if (text_equal(space->plane.name, XSPACE_CLOCK_PLANE) && xspace_enter_plane(space, &ignored) == 0)
            return space->plane.start_time_ns / 1000000;
    return 0;
}
