#include "capture/triggers/rules.h"

#include "api/routes.h"

int api_rule_create(struct exchange *exchange)
{
    json_t *body, *rule;

    if (exchange_read_body(exchange, &body) < 0)
        return -1;

    const int is_new = rules_add(exchange->api->engine, body, &rule, &exchange->error);

    if (is_new < 0)
        return -1;
    reply_take_json(exchange, is_new ? 201 : 200, rule);
    return reply_after_commit(exchange);
}

int api_rule_list(struct exchange *exchange)
{
    return reply_take_json(exchange, 200, json_pack("{so}", "rules", rules_to_json(exchange->api->engine)));
}

int api_rule_delete(struct exchange *exchange)
{
    if (rules_remove(exchange->api->engine, exchange->request.params[0], &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}
