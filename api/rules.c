#include "api/routes.h"
#include "capture/triggers/rule_definition.h"

static int add_rule(struct exchange *exchange)
{
    json_t *definition = *(json_t **)exchange->state, *rule;
    const int is_new = rules_add(exchange->api->tracing->rules, definition, &rule, &exchange->error);

    if (is_new < 0)
        return -1;
    reply_take_json(exchange, is_new ? 201 : 200, rule);
    return reply_after_commit(exchange);
}

int api_rule_create(struct exchange *exchange)
{
    json_t **definition = exchange_state_new(exchange, sizeof(json_t *), NULL), *body;

    if (exchange_read_body(exchange, &body) < 0 ||
        rule_read(&exchange->api->engine_config, body, definition, &exchange->error) < 0)
        return -1;
    exchange_hold(exchange, *definition);
    return exchange_then(exchange, AT_ENGINE, add_rule);
}

int api_rule_list(struct exchange *exchange)
{
    return reply_take_json(exchange, 200,
                           json_pack("{so}", "rules", rules_to_json(exchange->api->tracing->rules)));
}

int api_rule_delete(struct exchange *exchange)
{
    if (rules_remove(exchange->api->tracing->rules, exchange->request.params[0], &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}
