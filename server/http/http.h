/* The HTTP transport: libmicrohttpd, run on the API's loop. */
#pragma once

#include "api/api.h"

struct http;

/* Raises the limit on descriptors as far as it goes, and says how many clients that allows. */
size_t http_most_clients(void);

/* Takes the listening socket, on success. */
int http_new(struct api *api, struct loop *loop, int socket, size_t most_clients, struct http **out,
             struct error *error);

/* Waits for something to happen, for at most limit_ms (-1 for no limit), and serves it. */
void http_turn(struct http *http, int limit_ms);

/* Sends the replies that are under way, for a moment. False if some are stuck: then exit the process. */
bool http_free(struct http *http);

struct listener {
    int socket;
    bool on_loopback;
    char url[320]; /* with the real port, if 0 was asked for */
};

/* Binds HOST:PORT and listens. Unless beyond_loopback, any other address is refused. */
int listener_open(const char *address, bool beyond_loopback, struct listener *out, struct error *error);
