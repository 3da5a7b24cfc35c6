#include <fcntl.h>
#include <microhttpd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/text.h"
#include "server/commands/commands.h"
#include "server/http/http.h"

#define PERFETTO_ORIGIN "https://ui.perfetto.dev"

enum {
    TICK_MS = 10
};

struct offer {
    const char *path;
    bool delivered;
};

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **request)
{
    struct offer *offer = context;
    const bool preflight = text_equal(method, "OPTIONS");
    const bool wanted = text_equal(method, "GET") && text_equal(path, strrchr(offer->path, '/'));
    const int file = wanted ? open(offer->path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat status;
    const bool found = file >= 0 && fstat(file, &status) == 0;
    struct MHD_Response *response = found ? MHD_create_response_from_fd64((uint64_t)status.st_size, file)
                                          : MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);

    (void)version, (void)data, (void)size;
    *request = found ? offer : NULL;
    MHD_add_response_header(response, "Access-Control-Allow-Origin", PERFETTO_ORIGIN);
    MHD_add_response_header(response, "Access-Control-Allow-Private-Network", "true");

    const enum MHD_Result result = MHD_queue_response(connection, found || preflight ? 200 : 404, response);

    MHD_destroy_response(response);
    return result;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **request,
                         enum MHD_RequestTerminationCode code)
{
    struct offer *offer = context;

    (void)connection;
    offer->delivered |= *request && code == MHD_REQUEST_TERMINATED_COMPLETED_OK;
}

int perfetto_link_serve(const char *path, int port, struct loop *loop, const struct signals *signals,
                        struct error *error)
{
    AUTO_FREE char *address = text_format("127.0.0.1:%d", port);
    const int signals_before = signals->count;
    struct offer offer = {path};
    struct listener listener;

    if (listener_open(address, false, &listener, error) < 0) {
        error_hint(error, "Open %s at " PERFETTO_ORIGIN " by hand.", path);
        return -1;
    }

    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, &offer, MHD_OPTION_LISTEN_SOCKET,
                         listener.socket, MHD_OPTION_NOTIFY_COMPLETED, on_completed, &offer, MHD_OPTION_END);

    if (!daemon)
        return FAIL(error, ERROR_OVERLOADED, "cannot start the HTTP server");
    printf("Open URL in browser: " PERFETTO_ORIGIN "/#!/?url=%s%s\n", listener.url, strrchr(path, '/'));
    fflush(stdout);
    while (!offer.delivered && signals->count == signals_before) {
        MHD_run_wait(daemon, TICK_MS);
        loop_turn(loop, 0);
    }
    MHD_stop_daemon(daemon);
    return 0;
}
