#include "storage/database/database.h"

int store_rule_put(struct store *store, const json_t *rule, struct error *error)
{
    AUTO_FREE char *text = json_print(rule);

    return database_write(store, "INSERT OR REPLACE INTO rules VALUES (?, ?)",
                          VALUES(TEXT(json_get_text(rule, "name")), TEXT(text)), error);
}

int store_rule_delete(struct store *store, const char *name, struct error *error)
{
    return database_write(store, "DELETE FROM rules WHERE name = ?", VALUES(TEXT(name)), error);
}

int store_rules(struct store *store, json_t **out, struct error *error)
{
    AUTO_ROW sqlite3_stmt *row = NULL;
    json_auto_t *rules = json_array();
    int found = database_query(store, "SELECT document FROM rules ORDER BY name", NULL, &row, error);

    for (json_t *rule; found > 0; found = database_next(store, row, error)) {
        if (database_json(row, 0, &rule, error) < 0)
            return -1;
        json_array_append_new(rules, rule);
    }
    if (found < 0)
        return -1;
    *out = TAKE(rules);
    return 0;
}
