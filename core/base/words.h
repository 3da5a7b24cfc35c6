/* How figures and places are written: in a sentence, and in JSON. */
#pragma once

#include <jansson.h>
#include <math.h>

#include "core/base/error.h"

/* A few words, which last until the end of the statement that makes them. */
struct words {
    char text[640];
};

struct words words_of(const char *format, ...) PRINTF(1);

/* "87.2 ms", "12.5 s", "4 min 12 s" */
struct words words_duration(double ms);

/* "512 MB", "1.5 GB" */
struct words words_bytes(double bytes);

/* A name of at most 64 bytes: a longer one loses its middle. */
struct words words_name(const char *name);

/* "load_batch (train.py:40)", or what there is of that. The source may be NULL. */
struct words words_place(const char *name, const char *source);

/* "w0", "w0 and w1", "w0, w1 and 5 more". There must be names for the first three. */
struct words words_hosts(const char *const *names, size_t count);

#define DURATION(ms) (words_duration((double)(ms)).text)
#define BYTES(bytes) (words_bytes((double)(bytes)).text)
#define PLACE(name, source) (words_place(name, source).text)
#define PLURAL(count) ((count) == 1 ? "" : "s")

/* To the nanosecond. Adding 0 turns -0 into 0. */
static inline json_t *json_ms(double ms)
{
    return json_real(round(ms * 1e6) / 1e6 + 0.0);
}

static inline json_t *json_percent(double percent)
{
    return json_real(round(percent * 1e3) / 1e3 + 0.0);
}

static inline double percent_of(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}
