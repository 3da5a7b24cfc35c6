/* The jobs. */
#include "api/routes.h"

int api_target_list(struct exchange *exchange)
{
    return reply_take_json(exchange, 200,
                           json_pack("{so}", "targets", targets_to_json(&exchange->api->tracing->targets)));
}

int api_target_get(struct exchange *exchange)
{
    struct target *target;

    if (targets_get(&exchange->api->tracing->targets, exchange->request.params[0], &target,
                    &exchange->error) < 0)
        return -1;
    return reply_take_json(exchange, 200, target_to_json(target, true));
}

int api_target_delete(struct exchange *exchange)
{
    if (targets_forget(&exchange->api->tracing->targets, exchange->request.params[0], &exchange->error) < 0)
        return -1;
    return exchange_then(exchange, AFTER_COMMIT, reply_no_content);
}
