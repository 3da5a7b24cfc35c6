#include "health/places.h"

#include <stdlib.h>

#include "core/base/buffer.h"
#include "core/base/map.h"

enum {
    MOST_PLACES = 4096
};

const char *const activity_names[ACTIVITY_COUNT] = {"host", "device", "dispatch", "compile", "gc", "wait"};

struct kept_place {
    struct place place;
    struct buffer key; /* the activity, and then the texts, into which the place points */
    UT_hash_handle hh;
};

static struct buffer make_key(const struct place *place)
{
    const char *const texts[] = {place->function, place->source, place->inside, place->thread};
    struct buffer key = {0};

    *buffer_extend(&key, 1) = (char)place->activity;
    for (size_t i = 0; i < COUNT(texts); i++)
        buffer_add(&key, texts[i], strlen(texts[i]) + 1);
    return key;
}

static const struct place *add(struct places *places, struct buffer key)
{
    struct kept_place *kept = NEW(struct kept_place);
    struct place *place = &kept->place;

    kept->key = key;
    place->activity = (enum activity)key.data[0];
    place->function = key.data + 1;
    place->source = strchr(place->function, '\0') + 1;
    place->inside = strchr(place->source, '\0') + 1;
    place->thread = strchr(place->inside, '\0') + 1;
    HASH_ADD_KEYPTR(hh, places->first, key.data, key.size, kept);
    return place;
}

const struct place *places_keep(struct places *places, const struct place *place)
{
    const struct place nameless = {"", "", "", *place->thread ? "?" : "", place->activity};
    struct buffer key = make_key(place);
    struct kept_place *kept;

    HASH_FIND(hh, places->first, key.data, key.size, kept);
    if (!kept && HASH_COUNT(places->first) >= MOST_PLACES) {
        buffer_clear(&key);
        key = make_key(&nameless);
        HASH_FIND(hh, places->first, key.data, key.size, kept);
    }
    if (!kept)
        return add(places, key);
    buffer_clear(&key);
    return &kept->place;
}

void places_clear(struct places *places)
{
    while (places->first) {
        struct kept_place *kept = places->first;

        HASH_DEL(places->first, kept);
        buffer_clear(&kept->key);
        free(kept);
    }
}

bool place_awaits_devices(const struct place *place)
{
    return place->activity == ACTIVITY_DEVICE || place->activity == ACTIVITY_DISPATCH;
}
