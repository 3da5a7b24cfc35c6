/* Who may ask: tokens, and the Origin and Host checks that keep web pages from using a browser's reach. */
#pragma once

#include "api/handler.h"

#define SIGN_IN_FILE "sign-in.html"

/* Checks the request against what its route needs; the route is NULL if there is none. */
int access_check(struct exchange *exchange);

/* The trigger token may trace only to the default location. */
int access_check_location(struct exchange *exchange, const json_t *request);

/* The page that asks a person for the token. */
int access_reply_sign_in(struct exchange *exchange, int status);

/* CORS, for an origin that is allowed. */
void access_add_headers(struct exchange *exchange);
stage api_preflight;
