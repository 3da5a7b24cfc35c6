/* Makes one gzip stream from pieces of text. Compressing takes three times as long as writing the text,
 * so each piece is compressed on a thread of its own while the caller writes the next.
 *
 * One thread at a time may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "core/base/error.h"

struct gzip;

int gzip_new(struct gzip **out, struct error *error);
void gzip_free(struct gzip *gzip);

/* False while enough pieces wait to be read, and for good after the last one. */
bool gzip_wants_piece(const struct gzip *gzip);

/* Copies the text. Only while gzip_wants_piece(). */
void gzip_add_piece(struct gzip *gzip, const char *text, size_t size, bool is_last);

/* Waits for the oldest piece and gives up to size bytes of it: 0 only if there is no piece left. */
size_t gzip_read(struct gzip *gzip, void *out, size_t size);
