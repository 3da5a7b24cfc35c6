#include "capture/notify/notify.h"

#include <string.h>

#include "core/base/text.h"

#define ZERO_WIDTH_SPACE "\u200B"

enum {
    MOST_MEMBER_BYTES = 16 << 10,
    MOST_VERDICT_BYTES = 1200,
};

json_t *message_new(const char *event, const json_t *incident)
{
    json_t *copy = json_deep_copy(incident);

    FOREACH_MEMBER(key, value, copy) {
        if (json_is_string(value) && json_string_length(value) > MOST_MEMBER_BYTES) {
            AUTO_FREE char *cut = text_copy_n(json_string_value(value), MOST_MEMBER_BYTES);

            json_object_set_new(copy, key, json_text(cut));
        } else if (json_dumpb(value, NULL, 0, JSON_COMPACT) > MOST_MEMBER_BYTES) {
            json_object_set_new(copy, key, json_null());
        }
    }
    return json_pack("{ss so}", "event", event, "incident", copy);
}

/* Both chats put mentions and links between < and >, and only Slack has escapes for those, so look-alikes
 * take their place. Both also make a link of whatever looks like an address, unless something parts it. */
static void add_inert(struct buffer *out, const char *text, bool has_entities)
{
    for (const char *c = text; *c; c++) {
        const char *other = *c == '<'                   ? "\u2039"
                            : *c == '>'                 ? "\u203A"
                            : *c == '`'                 ? "'"
                            : *c == '&' && has_entities ? "&amp;"
                            : (unsigned char)*c < ' '   ? " "
                                                        : NULL;

        buffer_add(out, other ? other : c, other ? strlen(other) : 1);
        if (strchr("@#.:", *c) && (unsigned char)c[1] > ' ')
            buffer_print(out, ZERO_WIDTH_SPACE);
    }
}

/* The verdict is a block of code, in which the _ and * of Python's names stay as they are. */
static json_t *make_text(const json_t *message, const char *link, bool has_entities)
{
    const json_t *incident = json_object_get(message, "incident");
    AUTO_BUFFER struct buffer text = {0};
    char verdict[MOST_VERDICT_BYTES];

    TEXT_PRINT(verdict, "%s", json_get_text(incident, "verdict"));
    add_inert(&text, json_get_text(incident, "target"), has_entities);
    buffer_print(&text, ": %s incident %s\n```\n", json_get_text(incident, "kind"),
                 json_get_text(message, "event"));
    add_inert(&text, verdict, has_entities);
    buffer_print(&text, "\n```\n%s", link);
    return json_text(text.data);
}

/* By the path, which a proxy in front of it keeps. */
static bool is_google_chat(const char *url)
{
    const char *path = strchr(strstr(url, "://") + 3, '/');

    return text_starts(path, "/v1/spaces/") && strstr(path, "/messages");
}

char *message_body(const json_t *message, const char *webhook_url, const char *own_url)
{
    AUTO_FREE char *target = text_url_escape(json_get_text(json_object_get(message, "incident"), "target"));
    AUTO_FREE char *link = text_format("%s/#?job=%s", own_url, target);
    const bool is_chat = is_google_chat(webhook_url);
    json_auto_t *body = json_pack("{so}", "text", make_text(message, link, !is_chat));

    /* Google Chat refuses a field that it does not know. */
    if (!is_chat) {
        json_object_update_new(body, json_deep_copy(message));
        json_object_set_new(body, "url", json_text(link));
    }
    return json_print(body);
}
