/* The value of --target. */
#pragma once

#include <stdbool.h>

#include "core/base/json.h"
#include "core/base/text.h"

enum scheme {
    SCHEME_GRPC,
    SCHEME_GRPC_DNS,
    SCHEME_HTTP,
    SCHEME_IFRT,
    SCHEME_IFRT_ALTS
};

struct address {
    char name[TEXT_NAME_SIZE];
    enum scheme scheme;
    char **hosts; /* each HOST:PORT */
    size_t host_count;
    bool job_writes; /* ?write=job */
};

#define AUTO_ADDRESS AUTO(address_release)

/* [NAME=]SCHEME://HOST:PORT[,HOST:PORT...][?write=job] */
int address_parse(const char *text, struct address **out, struct error *error);
void address_release(struct address **address);

/* The hosts as they are now, as an array of HOST:PORT. For grpc+dns:// it blocks. */
int address_resolve(const struct address *address, json_t **hosts, struct error *error);

/* Splits HOST:PORT or [IPV6]:PORT. The host is to free(), and has no brackets. */
int address_split(const char *text, char **host, int *port, struct error *error);

/* The target's URL for these hosts (an array of HOST:PORT): http:// if pathwaysutils' profiling server
 * answers there, else grpc://. It blocks for a few seconds at most, and does nothing to the job. */
char *detect_target(const json_t *hosts);
