#include "capture/results/xplanes.h"

#include <stdlib.h>

static int open_file(void *context, size_t index, struct input **out, struct error *error)
{
    const struct xplanes *xplanes = context;
    const struct file *file = file_list_find(&xplanes->trace->files, xplanes->files.names[index]);
    AUTO_FREE char *folder = trace_folder_of(xplanes->trace, file);

    return files_open(xplanes->storage, folder, file->name, out, error);
}

void xplanes_select(struct xplanes *xplanes, struct files *storage, const struct trace *trace,
                    const struct file_list *among)
{
    const char **names = memory_new(file_list_count(among), sizeof *names);
    int64_t *sizes = memory_new(file_list_count(among), sizeof *sizes);
    size_t count = 0;

    FOREACH_FILE(file, among) {
        if (text_ends(file->name, XPLANE_SUFFIX) && !file->damaged) {
            names[count] = file->name;
            sizes[count++] = file->bytes;
        }
    }
    *xplanes = (struct xplanes){{count, names, open_file, xplanes}, sizes, storage, trace};
}

void xplanes_clear(struct xplanes *xplanes)
{
    free((void *)TAKE(xplanes->files.names));
    free(TAKE(xplanes->sizes));
}
