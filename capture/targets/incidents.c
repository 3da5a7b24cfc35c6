#include "capture/targets/incidents.h"

#include "capture/notify/notify.h"
#include "core/base/clock.h"
#include "core/base/log.h"

/* A cause that has been quiet for longer makes a new incident, unless the job's health still has the old. */
#define RECALL_MS HOUR_MS

/* What a failed commit has lost is written again at each job's next review. */
static void check_commit(void *context)
{
    struct targets *targets = context;

    targets->incidents_uncommitted = false;
    if (!engine_commit_failure(targets->engine))
        return;
    FOREACH_TARGET(target, targets) {
        if (target->health)
            job_unsave(target->health);
    }
}

static void tell(struct engine *engine, const json_t *document, bool is_new)
{
    json_auto_t *before = NULL;
    struct error ignored;

    if (!is_new &&
        (json_is_null(json_object_get(document, "ended_at")) ||
         store_incident_get(engine_store(engine), json_get_text(document, "id"), &before, &ignored) < 0 ||
         !json_is_null(json_object_get(before, "ended_at"))))
        return;
    notify_incident(engine_notifier(engine), is_new ? "opened" : "ended", document);
    engine_mirror_soon(engine);
}

static void save(void *context, const char *cause, json_t *document, bool is_new)
{
    struct target *target = context;
    struct targets *targets = target->targets;
    const char *kind = json_get_text(document, "kind");
    struct error ignored; /* the commit reports it */

    tell(targets->engine, document, is_new);
    store_incident_put(engine_store(targets->engine), cause, document, is_new, &ignored);
    if (!targets->incidents_uncommitted)
        engine_after_commit(targets->engine, check_commit, targets);
    targets->incidents_uncommitted = true;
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

    store_incident_by_cause(engine_store(target->targets->engine), target->name, cause,
                            clock_wall_ms() - RECALL_MS, &document, &ignored);
    return document;
}

struct incident_archive incidents_archive_for(struct target *target)
{
    return (struct incident_archive){save, recall, target};
}

int incidents_recover(struct targets *targets, struct error *error)
{
    return store_incidents_end_all(engine_store(targets->engine), error);
}
