#include "capture/results/xplanes.h"

#include <stdlib.h>

#include "core/base/text.h"

static int open_file(void *context, size_t index, struct input **out, struct error *error)
{
    const struct xplanes *xplanes = context;

    return files_open(xplanes->storage, xplanes->folder, xplanes->files.names[index], out, error);
}

void xplanes_select(struct xplanes *xplanes, struct files *storage, const char *folder, const json_t *list)
{
    const char **names = memory_new(json_array_size(list), sizeof *names);
    size_t index, count = 0;
    json_t *file;

    json_array_foreach(list, index, file) {
        if (text_ends(json_get_text(file, "name"), XPLANE_SUFFIX))
            names[count++] = json_get_text(file, "name");
    }
    *xplanes = (struct xplanes){{count, names, open_file, xplanes}, storage, folder};
}

void xplanes_clear(struct xplanes *xplanes)
{
    free((void *)TAKE(xplanes->files.names));
}
