/* Makes one gzip stream from pieces of text, with ISA-L, which is several times faster than zlib. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct gzip;

struct gzip *gzip_new(void);
void gzip_free(struct gzip *gzip);

/* True when all text so far is used up, and false for good after the last piece. */
bool gzip_wants_piece(const struct gzip *gzip);

/* Only while gzip_wants_piece(). The text must stay as it is until it is used up. */
void gzip_add_piece(struct gzip *gzip, const char *text, size_t size, bool is_last);

/* Gives up to size bytes. Fewer mean that the stream wants a piece, or has ended. */
size_t gzip_read(struct gzip *gzip, void *out, size_t size);
