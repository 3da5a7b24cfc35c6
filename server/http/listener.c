#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "capture/targets/address.h"
#include "server/http/http.h"

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static int bind_to(const struct addrinfo *at, const char *address, struct listener *out, struct error *error)
{
    const int on = 1, listening = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char port[NI_MAXSERV];

    if (listening < 0 || setsockopt(listening, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(listening, at->ai_addr, at->ai_addrlen) < 0 || listen(listening, SOMAXCONN) < 0 ||
        getsockname(listening, (struct sockaddr *)&bound, &size) < 0 ||
        getnameinfo((struct sockaddr *)&bound, size, NULL, 0, port, sizeof port, NI_NUMERICSERV) != 0) {
        error_set(error, ERROR_OVERLOADED, "cannot listen on %s: %s", address, strerror(errno));
        error_hint(error, "Choose another address or port.");
        descriptor_release(&listening);
        return -1;
    }
    out->socket = listening;
    out->on_loopback = is_loopback(at->ai_addr);
    TEXT_PRINT(out->url, "http://%.*s:%s", (int)(strrchr(address, ':') - address), address, port);
    return 0;
}

int listener_open(const char *address, bool beyond_loopback, struct listener *out, struct error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    AUTO_FREE char *host = NULL;
    struct addrinfo *found;
    int port;

    if (address_split(address, &host, &port, error) < 0)
        return FAIL_IN(error, "--listen");

    int result = getaddrinfo(host, strrchr(address, ':') + 1, &hints, &found);

    if (result != 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "cannot listen on %s: %s", address, gai_strerror(result));

    const struct addrinfo *at = found;

    while (at->ai_family != AF_INET && at->ai_next) /* localhost means 127.0.0.1 to most clients */
        at = at->ai_next;
    if (beyond_loopback || is_loopback(at->ai_addr))
        result = bind_to(at, address, out, error);
    else
        result = FAIL_HINT(error, ERROR_INVALID_REQUEST,
                           "Set a token with --token-file or PATHPROF_TOKEN, or pass --allow-anonymous.",
                           "on %s anyone who can reach this machine could trace the job", address);
    freeaddrinfo(found);
    return result;
}
