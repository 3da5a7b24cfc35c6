/* Any text is a recording that can be judged, live and as a run, and all that the judge says of it can be
 * stored and shown. */
#include "health/recording/file.h"
#include "health/runs/runs.h"
#include "health/runs/timeline.h"
#include "tests/fuzz/fuzz.h"

static void require_shown(const char *text)
{
    AUTO_FREE char *copy = text_copy(text);

    REQUIRE(*text && !text_has_control(text) && text_mend(copy));
}

static void check_timeline(const json_t *run, const struct recording *recording)
{
    AUTO_TIMELINE struct timeline *timeline = timeline_new(run);

    timeline_add(timeline, recording);
    timeline_add(timeline, recording);

    json_auto_t *document = timeline_to_json(timeline);
    int64_t rest_ms = json_get_integer(run, "wall_ms");
    json_t *slice, *ms;
    const char *key;
    size_t index;

    require_storable(document);
    json_array_foreach(json_object_get(document, "slices"), index, slice) {
        json_object_foreach(json_object_get(slice, "time"), key, ms) {
            rest_ms -= json_integer_value(ms);
        }
    }
    REQUIRE(rest_ms == 0);
}

static void check_run(const struct recording *recording, int64_t now_ms)
{
    json_auto_t *attempt = judge_attempt(recording, now_ms), *twice = json_pack("[OO]", attempt, attempt);
    json_auto_t *run = run_join(twice);
    int64_t rest_ms = json_get_integer(run, "wall_ms");
    const char *key;
    json_t *each;
    size_t index;

    require_shown(json_get_text(run, "verdict"));
    require_storable(run);
    check_timeline(run, recording);
    json_object_foreach(json_object_get(run, "time"), key, each) {
        REQUIRE(json_integer_value(each) >= 0);
        rest_ms -= json_integer_value(each);
    }
    REQUIRE(rest_ms == 0);
    json_array_foreach(json_object_get(run, "findings"), index, each) {
        require_shown(json_get_text(each, "message"));
    }
}

static void check_health(const struct recording *recording, int64_t now_ms)
{
    AUTO(judgement_clear) struct judgement judgement = judge_health(recording, now_ms);

    require_shown(judgement.verdict);
    require_storable(judgement.details);
    for (size_t i = 0; i < judgement.trouble_count; i++) {
        REQUIRE(judgement.troubles[i].repeat_count > 0);
        require_shown(judgement.troubles[i].headline);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = text_copy_n((const char *)data, size);
    AUTO_RECORDING struct recording *recording = recording_new();

    recording_add(recording, text);

    const int64_t now_ms = recording->speaking ? recording->speaking->until_ms : recording->began_ms;

    check_run(recording, now_ms);
    check_health(recording, now_ms + (int64_t)(size % 2) * 100000);

    AUTO_BUFFER struct buffer lines = {0};
    AUTO_RECORDING struct recording *again = recording_new();

    recording_coarsen(recording);
    recording_print(recording, &lines);
    recording_add(again, lines.data);
    check_run(again, now_ms);
    return 0;
}
