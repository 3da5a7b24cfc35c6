/* Keeps the incidents that the targets' health finds in the database, and has them posted. */
#include "capture/notify/notify.h"
#include "capture/targets/chronicle.h"
#include "core/base/log.h"

/* No turn of the engine takes so long. */
#define RECENT_MS (3 * SECOND_MS)

/* What a failed commit has lost is written again at each job's next review. */
static void check_commit(void *context)
{
    struct targets *targets = context;

    targets->incidents_uncommitted = false;
    if (!engine_commit_failure(targets->engine))
        return;
    FOREACH_TARGET(target, targets) {
        if (target->health)
            job_unsave(target->health, targets_now_ms(targets) - RECENT_MS);
    }
}

static void save(void *context, const char *cause, json_t *document, const char *event, bool is_new)
{
    struct target *target = context;
    struct targets *targets = target->targets;
    const char *kind = json_get_text(document, "kind");

    store_incident_put(engine_store(targets->engine), cause, document, is_new, NULL);
    if (!targets->incidents_uncommitted)
        engine_after_commit(targets->engine, check_commit, targets);
    targets->incidents_uncommitted = true;
    if (event) {
        notify_incident(targets->notifier, event, document);
        engine_mirror_soon(targets->engine);
    }
    if (!is_new)
        return;
    target->incident_counts[text_index(kind, incident_kind_names, INCIDENT_KIND_COUNT)]++;
    log_warning("target %s has the %s incident %s: %s", target->name, kind, json_get_text(document, "id"),
                json_get_text(document, "verdict"));
}

static json_t *recall(void *context, const char *cause)
{
    const struct target *target = context;
    json_t *document = NULL;
    struct error ignored;

    store_incident_by_cause(engine_store(target->targets->engine), target->name, cause, &document, &ignored);
    return document;
}

struct incident_archive incidents_archive_for(struct target *target)
{
    return (struct incident_archive){save, recall, target};
}
