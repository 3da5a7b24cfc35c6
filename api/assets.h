/* The files of web/, and openapi.json, which the build puts into the binary. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct asset {
    const char *name; /* NULL ends the table */
    const unsigned char *data;
    size_t size;
};

extern const struct asset assets[];

/* NULL if there is none. */
const struct asset *asset_named(const char *name);

bool asset_is_of_page(const char *name);
