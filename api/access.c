/* Who may ask: tokens, and the Origin and Host checks that keep web pages from using a browser's reach. */
#include <arpa/inet.h>
#include <string.h>

#include "api/assets.h"
#include "api/routes.h"
#include "core/model/advanced.h"
#include "core/model/options.h"

#define BEARER "Bearer "

static const struct {
    const char *name, *limits;
} grants[TOKEN_COUNT] = {
    [ACCESS_FULL] = {"full"},
    [ACCESS_TRIGGER] = {"trigger", "read, start and stop"},
    [ACCESS_AGENT] = {"agent", "attach a job"},
};

/* Its time depends only on the length of what was offered. */
static bool same_secret(const char *offered, const char *secret)
{
    if (!offered || !secret)
        return false;

    const size_t length = strlen(offered), secret_length = strlen(secret);
    volatile size_t difference = length ^ secret_length;

    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(offered[i] ^ secret[i % secret_length]);
    return difference == 0;
}

static bool offers(const struct request_headers *headers, const char *secret)
{
    const char *authorization = headers->authorization;
    const char *bearer = authorization && strncasecmp(authorization, BEARER, strlen(BEARER)) == 0
                             ? authorization + strlen(BEARER) + strspn(authorization + strlen(BEARER), " ")
                             : NULL;

    return same_secret(bearer, secret) || same_secret(headers->auth_token, secret) ||
           same_secret(headers->basic_password, secret);
}

static enum access granted_by(const struct request_headers *headers, char *const *tokens)
{
    enum access granted = ACCESS_FULL;

    while (tokens[ACCESS_FULL] && granted < ACCESS_PUBLIC && !offers(headers, tokens[granted]))
        granted++;
    return granted;
}

static bool is_listed(const json_t *list, const char *text)
{
    FOREACH_ITEM(item, list) {
        if (strcasecmp(json_string_value(item), text) == 0)
            return true;
    }
    return false;
}

static bool is_allowed_origin(const struct api_config *config, const char *origin)
{
    return origin && (is_listed(config->cors_origins, origin) || is_listed(config->cors_origins, "*"));
}

static bool is_own_origin(const struct request_headers *headers)
{
    const char *authority = strstr(headers->origin, "://");

    return authority && headers->host && strcasecmp(authority + strlen("://"), headers->host) == 0;
}

/* A page whose name is made to resolve to loopback has its own origin, but a foreign Host. */
static bool is_known_host(const struct api_config *config, const char *host)
{
    const char *end = host[0] == '[' ? strchr(host, ']') : NULL;
    AUTO_FREE char *name = text_copy_n(host, end ? (size_t)(end + 1 - host) : strcspn(host, ":"));
    struct in_addr address;

    return strcasecmp(name, "localhost") == 0 || text_equal(name, "[::1]") ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET) ||
           is_listed(config->allowed_hosts, name) || is_listed(config->allowed_hosts, host);
}

static int check_browser(struct exchange *exchange)
{
    const struct api_config *config = &exchange->api->config;
    const struct request_headers *headers = &exchange->request.headers;

    if (config->check_host && headers->host && !is_known_host(config, headers->host))
        return FAIL(&exchange->error, ERROR_ORIGIN_NOT_ALLOWED,
                    "the Host \"%.200s\" is not this machine; allow it with --allow-host, or set a token",
                    headers->host);
    if (headers->origin && !is_own_origin(headers) && !is_allowed_origin(config, headers->origin))
        return FAIL(&exchange->error, ERROR_ORIGIN_NOT_ALLOWED,
                    "pages from the Origin \"%.200s\" may not call this service; allow it with --cors-origin",
                    headers->origin);
    return 0;
}

int access_reply_sign_in(struct exchange *exchange, int status)
{
    const struct asset *page = asset_named(SIGN_IN_FILE);

    /* Its script and style are inline, which is safe since it shows no text but its own. */
    reply_header(
        exchange, "Content-Security-Policy",
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; "
        "img-src data:; form-action 'none'; frame-ancestors 'none'");
    return reply_text(exchange, status, "text/html; charset=utf-8", (const char *)page->data, page->size);
}

/* A browser that was sent to a page lists text/html first. Other clients get the problem document. */
static bool is_person(const struct request *request)
{
    return text_equal(request->method, "GET") &&
           text_starts(request->headers.accept, "text/html,application/xhtml+xml");
}

int access_check(struct exchange *exchange)
{
    const struct api_config *config = &exchange->api->config;
    struct request *request = &exchange->request;
    const enum access needed = exchange->route ? exchange->route->access : ACCESS_TRIGGER;

    if (needed == ACCESS_PUBLIC && exchange->route->run != api_preflight)
        return 0;
    if (check_browser(exchange) < 0)
        return -1;
    request->granted = granted_by(&request->headers, config->tokens);
    if (request->granted != ACCESS_PUBLIC)
        reply_header(exchange, "X-Pathprof-Access", "%s",
                     config->tokens[ACCESS_FULL] ? grants[request->granted].name : "open");
    if (request->granted == ACCESS_FULL || request->granted == needed || needed == ACCESS_PUBLIC)
        return 0;
    /* The agent token opens no page, so to a person it is just a wrong one. */
    if (request->granted == ACCESS_TRIGGER || (request->granted == ACCESS_AGENT && !is_person(request)))
        return FAIL(&exchange->error, ERROR_FORBIDDEN, "the %s token can only %s; use the full token",
                    grants[request->granted].name, grants[request->granted].limits);
    /* A browser's own prompt cannot say that a token was wrong, so the page takes over from it then. */
    if (!is_person(request) || !request->headers.authorization)
        reply_header(exchange, "WWW-Authenticate", "Basic realm=\"pathprof\"");
    if (is_person(request))
        access_reply_sign_in(exchange, 401);
    return FAIL(
        &exchange->error, ERROR_UNAUTHORIZED,
        "the token is missing or wrong; send it as \"Authorization: Bearer TOKEN\", as X-Auth-Token, or as "
        "the password of Basic");
}

int access_check_location(struct exchange *exchange, const json_t *request)
{
    const struct options options = options_view(request);

    if (exchange->request.granted == ACCESS_TRIGGER &&
        ((options.log_dir && !text_equal(options.log_dir, exchange->api->engine_config.log_dir)) ||
         options.profile_request || json_object_get(options.advanced_configuration, ADVANCED_RAW_REQUEST)))
        return FAIL(&exchange->error, ERROR_FORBIDDEN,
                    "the trigger token traces only to the default location; leave out log_dir and any raw "
                    "Pathways request");
    return 0;
}

void access_add_headers(struct exchange *exchange)
{
    const struct api_config *config = &exchange->api->config;
    const char *origin = exchange->request.headers.origin;

    if (!is_allowed_origin(config, origin))
        return;
    reply_header(exchange, "Access-Control-Allow-Origin", "%s", origin);
    reply_header(exchange, "Access-Control-Expose-Headers", "Location, Retry-After, Content-Range");
    reply_header(exchange, "Vary", "Origin");
    if (is_listed(config->cors_origins, origin)) /* never for "*", or any page could use a remembered token */
        reply_header(exchange, "Access-Control-Allow-Credentials", "true");
}

int api_preflight(struct exchange *exchange)
{
    reply_header(exchange, "Access-Control-Allow-Methods", "GET, POST, PUT, DELETE");
    reply_header(exchange, "Access-Control-Allow-Headers",
                 "Authorization, Content-Type, Idempotency-Key, Range, X-Auth-Token, X-Grafana-Action, "
                 "X-Grafana-Device-Id, X-Grafana-Org-Id");
    reply_header(exchange, "Access-Control-Allow-Private-Network", "true");
    reply_header(exchange, "Access-Control-Max-Age", "600");
    return reply_no_content(exchange);
}
