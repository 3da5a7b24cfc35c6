/* The .xplane.pb files among a folder's, in the form that analysis/ reads. */
#pragma once

#include "analysis/analysis.h"
#include "storage/files/files.h"

struct xplanes {
    struct xplane_files files;
    struct files *storage;
    const char *folder;
};

#define AUTO_XPLANES AUTO(xplanes_clear)

/* It borrows the folder and the list ([{name}]), and must not be moved. */
void xplanes_select(struct xplanes *xplanes, struct files *storage, const char *folder, const json_t *list);
void xplanes_clear(struct xplanes *xplanes);
