/* How figures and places are written in a verdict. */
#pragma once

#include "health/record.h"

/* A few words, which last until the end of the statement that makes them. */
struct words {
    char text[640];
};

/* "7.1 ms", "812 ms", "12 s", "6 min" */
struct words words_duration(double ms);

/* "512 MB", "1.5 GB" */
struct words words_bytes(double bytes);

/* "load_batch (train.py:40)", or what there is of that. */
struct words words_line(const char *function, const char *source);

/* "w0", "w0 and w1", "w0, w1 and 5 more". There must be names for the first three. */
struct words words_hosts(const char *const *names, size_t count);

#define DURATION(ms) (words_duration((double)(ms)).text)
#define BYTES(bytes) (words_bytes((double)(bytes)).text)
#define LINE(place) (words_line((place)->function, (place)->source).text)
#define PLURAL(count) ((count) == 1 ? "" : "s")
