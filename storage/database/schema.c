/* The schema, as the migrations that lead to it. They leave every record as this release would write it, so
 * no other code knows of an earlier one. A released migration is never edited: add another. */
#include <inttypes.h>
#include <libgen.h>
#include <string.h>

#include "core/model/location.h"
#include "storage/database/data_dir.h"
#include "storage/database/database.h"
#include "storage/files/local.h"

#define APPLICATION_ID 0x70707266 /* "pprf" */

static const char *const migrations[] = {
    /* A trace is its document. The other columns repeat parts of it, to be searched by. */
    "CREATE TABLE traces ("
    "  seq INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL UNIQUE,"
    "  state TEXT NOT NULL,"
    "  target TEXT NOT NULL,"
    "  source TEXT NOT NULL,"
    "  created_ms INTEGER NOT NULL,"
    "  location TEXT NOT NULL,"
    "  idempotency_key TEXT,"
    "  owns_files INTEGER NOT NULL,"
    "  stored_bytes INTEGER NOT NULL,"
    "  notes TEXT NOT NULL,"
    "  document TEXT NOT NULL);"
    "CREATE INDEX traces_by_state ON traces (state, source);"
    "CREATE INDEX traces_by_target ON traces (target, state, source);"
    "CREATE INDEX traces_by_location ON traces (location);"
    "CREATE INDEX traces_by_key ON traces (idempotency_key) WHERE idempotency_key IS NOT NULL;"
    "CREATE INDEX traces_with_files ON traces (seq) WHERE stored_bytes > 0;"

    /* A label repeats the columns that it can be filtered with. */
    "CREATE TABLE labels ("
    "  seq INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE,"
    "  label TEXT NOT NULL," /* KEY:VALUE */
    "  state TEXT NOT NULL,"
    "  target TEXT NOT NULL,"
    "  source TEXT NOT NULL,"
    "  PRIMARY KEY (seq, label)) WITHOUT ROWID;"
    "CREATE INDEX labels_by_state ON labels (label, state, source, seq);"
    "CREATE INDEX labels_by_target ON labels (label, target, state, source, seq);"
    "CREATE TRIGGER label_state AFTER UPDATE ON traces WHEN new.state != old.state BEGIN"
    "  UPDATE labels SET state = new.state WHERE seq = new.seq; END;"

    "CREATE TABLE digests (seq INTEGER PRIMARY KEY REFERENCES traces ON DELETE CASCADE, document TEXT NOT "
    "NULL);"
    "CREATE TABLE rules (name TEXT PRIMARY KEY, document TEXT NOT NULL);"
    "CREATE TABLE marks (name TEXT PRIMARY KEY, value INTEGER NOT NULL, expires_ms INTEGER NOT NULL) WITHOUT "
    "ROWID;"

    /* Kept up to date, so that retention never has to count a long history. */
    "CREATE TABLE totals (traces INTEGER NOT NULL, stored_bytes INTEGER NOT NULL);"
    "INSERT INTO totals VALUES (0, 0);"
    "CREATE TRIGGER count_insert AFTER INSERT ON traces BEGIN"
    "  UPDATE totals SET traces = traces + 1, stored_bytes = stored_bytes + new.stored_bytes; END;"
    "CREATE TRIGGER count_update AFTER UPDATE ON traces WHEN new.stored_bytes != old.stored_bytes BEGIN"
    "  UPDATE totals SET stored_bytes = stored_bytes + new.stored_bytes - old.stored_bytes; END;"
    "CREATE TRIGGER count_delete AFTER DELETE ON traces BEGIN"
    "  UPDATE totals SET traces = traces - 1, stored_bytes = stored_bytes - old.stored_bytes; END;",

    /* What has happened to a live trace's hosts and files since its document was written, oldest first. */
    "CREATE TABLE progress ("
    "  seq INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE,"
    "  serial INTEGER NOT NULL,"
    "  document TEXT NOT NULL,"
    "  PRIMARY KEY (seq, serial)) WITHOUT ROWID;"

    /* Further ids of a trace: each host of a job makes one up for a trace that they take together. */
    "CREATE TABLE aliases ("
    "  id TEXT PRIMARY KEY,"
    "  seq INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE) WITHOUT ROWID;"
    "CREATE INDEX aliases_by_trace ON aliases (seq);"

    /* Where the data folder was when the database was last opened. */
    "CREATE TABLE data_dir (path TEXT NOT NULL);"

    /* A repeat finds its incident by the cause. */
    "CREATE TABLE incidents ("
    "  seq INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL UNIQUE,"
    "  target TEXT NOT NULL,"
    "  kind TEXT NOT NULL,"
    "  cause TEXT NOT NULL,"
    "  lasting INTEGER NOT NULL,"
    "  written_ms INTEGER NOT NULL,"
    "  document TEXT NOT NULL);"
    "CREATE INDEX incidents_by_target ON incidents (target);"
    "CREATE INDEX incidents_by_cause ON incidents (target, cause);"
    "CREATE INDEX incidents_by_age ON incidents (written_ms);",

    /* Release 1.0 noted only each host's agent, under "agents", and one "own_file" for all. */
    "UPDATE traces SET notes = json_patch(notes, json_object("
    "  'agents', NULL, 'own_file', NULL,"
    "  'pathways', json(iif(json_extract(notes, '$.backend') = 'pathways', 'true', 'null')),"
    "  'hosts', json((SELECT json_group_object(host.key, json_object("
    "    'agent', host.value,"
    "    'alias', iif(source = 'job', traces.id, NULL),"
    "    'file', iif(json_array_length(document, '$.hosts') = 1, json_extract(notes, '$.own_file'), NULL)))"
    "   FROM json_each(notes, '$.agents') AS host))))"
    " WHERE json_valid(notes) AND json_valid(document) AND json_type(notes, '$.backend') IS NOT NULL"
    "  AND json_type(notes, '$.hosts') IS NULL;"

    /* Its documents lack a key. */
    "UPDATE traces SET document = json_set(document, '$.incident', NULL)"
    " WHERE json_valid(document) AND json_type(document, '$.incident') IS NULL;"

    /* And it did not record its data folder, so the traces have to tell. */
    "INSERT INTO data_dir SELECT DISTINCT former_data_dir(location) AS path FROM traces"
    " WHERE NOT EXISTS (SELECT 1 FROM data_dir) AND (stored_bytes > 0 OR state IN " LIVE_STATES ")"
    "  AND path IS NOT NULL;"

    /* Neither release knew of runs. */
    "UPDATE traces SET document = json_set(document, '$.run', NULL) WHERE json_valid(document);"
    "UPDATE incidents SET document = json_set(document, '$.run', NULL, '$.repeats', json('[]'))"
    " WHERE json_valid(document);"

    /* A run's document is put together from those of its attempts. */
    "CREATE TABLE runs ("
    "  seq INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL UNIQUE,"
    "  target TEXT NOT NULL,"
    "  document TEXT NOT NULL);"
    "CREATE INDEX runs_by_target ON runs (target);"
    "CREATE TABLE attempts ("
    "  seq INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL UNIQUE,"
    "  run TEXT NOT NULL,"
    "  stage INTEGER NOT NULL,"
    "  bytes INTEGER NOT NULL," /* of its facts, once it has ended */
    "  document TEXT NOT NULL);"
    "CREATE INDEX attempts_by_run ON attempts (run);"
    "CREATE INDEX attempts_by_stage ON attempts (stage, seq, bytes);"

    /* An attempt's recording, in pieces. The first may be gzip, and the others are lines as they came. */
    "CREATE TABLE facts (attempt TEXT NOT NULL, serial INTEGER NOT NULL, data BLOB NOT NULL,"
    "  PRIMARY KEY (attempt, serial));"

    /* What has yet to be posted. A webhook is known by a hash, since its URL is a secret. */
    "CREATE TABLE notifications ("
    "  seq INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL UNIQUE,"
    "  webhook TEXT NOT NULL,"
    "  written_ms INTEGER NOT NULL,"
    "  document TEXT NOT NULL);"
    "CREATE INDEX notifications_by_webhook ON notifications (webhook);",
};

struct migrating {
    struct store *store;
    const char *data_dir;
};

/* Whether the end of a location, from this slash on, is a folder in the data folder that no record names. */
static bool came_along(const struct migrating *migrating, const char *slash)
{
    AUTO_FREE char *here = text_format("%s%s", migrating->data_dir, slash);
    char holder[TRACE_ID_SIZE];
    struct error ignored;

    return local_exists(here) && store_trace_at(migrating->store, here, holder, &ignored) == 0;
}

/* The SQL function former_data_dir(LOCATION): the other data folder that it was once in, or NULL. */
static void guess_former_data_dir(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    const struct migrating *migrating = sqlite3_user_data(call);
    const char *data_dir = migrating->data_dir, *location = (const char *)sqlite3_value_text(arguments[0]);
    const char *sessions = text_starts(location, "/") ? strstr(location, "/plugins/profile/") : NULL;

    (void)count;
    if (!sessions || (location_within(location, data_dir) && local_exists(location)))
        return;
    for (const char *slash = location; slash <= sessions; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *former = text_copy_n(location, (size_t)(slash - location));

        if (*former && !text_equal(former, data_dir) &&
            (came_along(migrating, slash) ||
             (text_starts(slash, "/" TRACES_FOLDER "/") && data_dir_is_another(former, data_dir)))) {
            sqlite3_result_text(call, former, -1, SQLITE_TRANSIENT);
            return;
        }
    }
}

static int read_version(struct store *store, int64_t *version, struct error *error)
{
    return database_integer(store, "PRAGMA user_version", NULL, version, error);
}

int schema_check(struct store *store, struct error *error)
{
    int64_t version = 0, application = 0, tables = 0;

    if (read_version(store, &version, error) < 0 ||
        database_integer(store, "PRAGMA application_id", NULL, &application, error) < 0 ||
        database_integer(store, "SELECT count(*) FROM sqlite_master", NULL, &tables, error) < 0)
        return -1;
    if (version > (int64_t)COUNT(migrations))
        return FAIL_HINT(error, ERROR_STORAGE, "Upgrade pathprof, or choose another --data-dir.",
                         "the database is from a newer release: its format is %" PRId64
                         ", and this one reads up to %zu",
                         version, COUNT(migrations));
    if (version < 0 || (tables > 0 && application != APPLICATION_ID))
        return FAIL_HINT(error, ERROR_STORAGE, "Move it away, or choose another --data-dir.",
                         "the database in the data folder is not pathprof's");
    return 0;
}

/* All migrations or none. It writes even when there is no migration, to find a read-only database at once. */
int schema_migrate(struct store *store, struct error *error)
{
    AUTO_FREE char *folder = text_copy(store->path);
    struct migrating migrating = {store, dirname(folder)};
    AUTO_BUFFER struct buffer script = {0};
    int64_t version = 0;

    if (read_version(store, &version, error) < 0)
        return -1;
    sqlite3_create_function(store->connection, "former_data_dir", 1, SQLITE_UTF8, &migrating,
                            guess_former_data_dir, NULL, NULL);
    buffer_print(&script, "BEGIN IMMEDIATE;");
    for (size_t migration = (size_t)version; migration < COUNT(migrations); migration++)
        buffer_print(&script, "%s", migrations[migration]);
    buffer_print(&script, "PRAGMA application_id = %d; PRAGMA user_version = %zu; COMMIT", APPLICATION_ID,
                 COUNT(migrations));
    return database_script(store, script.data, error);
}
