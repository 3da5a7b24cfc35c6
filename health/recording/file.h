/* Recordings as files and as stored pieces. A file is gzip, of a first line that names the format, and then
 * the facts of each attempt of a run. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "health/recording/recording.h"

#define RECORDING_SUFFIX ".pathprof"
#define RECORDING_FIRST_LINE "pathprof recording 1\n"

enum {
    RECORDING_MOST_ATTEMPTS = 1000,
    RECORDING_MOST_BYTES = 256 << 20,
};

/* By its name, or for a regular file by how it begins. */
bool recording_is_file(const char *path);

typedef void attempt_taker(void *context, const struct recording *attempt);

/* Gives each attempt in turn, and returns 0, or 1 if the file is cut short. One that is damaged, too large or
 * of a newer format is an error that calls it `name`, and what was given of it is then worthless. */
int recording_read(const char *path, const char *name, attempt_taker *take, void *context,
                   struct error *error);

/* A piece is lines, or gzip of lines. Pieces that are gzip can be joined into a file. */
bool recording_is_packed(const void *piece, size_t size);
void recording_add_piece(struct recording *recording, const void *data, size_t size);
void recording_pack(const void *lines, size_t size, struct buffer *out);

struct recording_writer;

int recording_writer_new(const char *path, struct recording_writer **out, struct error *error);

/* Takes whole lines. A failure shows at the close. */
void recording_write(struct recording_writer *writer, const char *lines);

/* Frees the writer, which may be NULL. */
int recording_writer_close(struct recording_writer *writer, struct error *error);

/* printer.c: from a recording back to lines. What is in memory is bounded, so this thins a long one. */

/* Lines that give the same recording, and to which those that came later can be added. Of a host that is not
 * whole they tell only how it came and went. */
void recording_print(const struct recording *recording, struct buffer *out);

/* What a whole host has told, for where its `host` line is there already and it is the one that speaks. */
void host_print(const struct recording *recording, const struct recorded_host *host, struct buffer *out);
