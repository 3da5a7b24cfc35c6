/* How figures are written: in JSON, and in a sentence. */
#pragma once

#include <jansson.h>
#include <math.h>

/* To the nanosecond. Adding 0 turns -0 into 0. */
static inline json_t *json_ms(double ms)
{
    return json_real(round(ms * 1e6) / 1e6 + 0.0);
}

static inline json_t *json_ps_as_ms(double ps)
{
    return json_ms(ps / 1e9);
}

static inline json_t *json_percent(double percent)
{
    return json_real(round(percent * 1e3) / 1e3 + 0.0);
}

static inline double percent_of(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

/* A few words, which last until the end of the statement that makes them. */
struct phrase {
    char text[640];
};

/* "87.2 ms", "12.5 s" */
struct phrase phrase_duration(double ps);

/* A name of at most 64 bytes: a longer one loses its middle. */
struct phrase phrase_name(const char *name);

/* "load_batch (train.py:40)", or the name alone without a source. */
struct phrase phrase_place(const char *name, const char *source);

#define DURATION(ps) (phrase_duration(ps).text)
#define PLACE(name, source) (phrase_place(name, source).text)
#define PLURAL(count) ((count) == 1 ? "" : "s")
