/* No checksum covers the names in a .zip, and a wrong one could lose a host. But each is stored twice: before
 * its data, and in the directory at the end. libarchive reads only the first. */
#pragma once

#include "core/base/input.h"

#define ZIP_MAGIC "PK\3\4"

/* Fails with ERROR_CORRUPT_TRACE unless the two agree for every entry. */
int zip_directory_check(struct input *input, struct error *error);
