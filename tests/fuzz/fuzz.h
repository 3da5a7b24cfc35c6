#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/json.h"
#include "core/base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* A refusal must have a code and a message that can be sent. */
static inline void require_clear(const struct error *error)
{
    json_auto_t *json = error_to_json(error);

    REQUIRE(error->code != ERROR_NONE && *json_get_text(json, "message"));
}

/* What is accepted must come back from the database as it went in. */
static inline void require_storable(json_t *json)
{
    json_auto_t *document = json_pack("{sO}", "inside", json);
    AUTO_FREE char *text = json_print(document);
    json_auto_t *again = text ? json_loads(text, 0, NULL) : NULL;

    REQUIRE(json_equal(document, again));
}
