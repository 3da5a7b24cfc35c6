/* Compresses a stream of text to gzip, a chunk at a time. zlib takes twice as long over a chunk as we take
 * to write it, so it works on a thread of its own while the caller writes the next.
 *
 * From packer_start() to packer_wait() that thread owns the packer. At other times there is no thread. */
#pragma once

#include <pthread.h>
#include <zlib.h>

#include "core/text.h"

struct packer {
    struct buffer text;   /* what to compress next */
    struct buffer packed; /* what came of it */

    z_stream gzip;
    bool is_last, has_thread;
    pthread_t thread;
};

int packer_init(struct packer *packer, struct error *error);
void packer_start(struct packer *packer, bool is_last);
void packer_wait(struct packer *packer);
void packer_clear(struct packer *packer);
