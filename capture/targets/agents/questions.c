/* Questions to the agents: for the stacks of all, or the arrays of one. An agent is shown a question at each
 * poll until it says that it has taken it. Whoever asks while the same question is open shares its answer. */
#include <stdlib.h>
#include <sys/param.h>

#include "capture/targets/agents/roster.h"

enum {
    STACKS_MS = 4000,
    BETWEEN_ANSWERS_MS = 1000, /* the time is not up while answers keep coming */
    MS_PER_ANSWER = 2,         /* more for each answer still owed, since a large job is slow to answer */
    LONGEST_MS = 30000,
};

const char *const question_names[QUESTION_KIND_COUNT] = {"", "stacks", "memory", "memory_profile"};

struct question {
    char id[TRACE_ID_SIZE];
    enum question_kind kind;
    struct roster *roster;
    size_t owed;           /* by so many agents */
    struct stacks *stacks; /* for that kind */
    json_t *outcome;
    int64_t asked_ms;
    struct timer deadline;
};

static void finish(struct question *question)
{
    struct roster *roster = question->roster;

    if (question->stacks) {
        json_object_set_new(question->outcome, "answer", stacks_to_json(question->stacks, false));
        stacks_free(question->stacks);
        roster->stacks_question = NULL;
    }
    engine_announce(roster->engine, question->id);
    engine_clear_timer(roster->engine, &question->deadline);
    json_decref(question->outcome);
    free(question);
}

static void settle(struct agent *agent, enum question_kind kind)
{
    struct question *question = agent->owes[kind].question;

    agent->owes[kind] = (struct debt){0};
    if (--question->owed == 0)
        finish(question);
}

static void fail(struct question *question, enum error_code code, const char *host, const char *reason)
{
    struct error error;

    error_set(&error, code, "%s gave no answer: %s", host, reason);
    error_hint(&error, "GET /targets/%s says how the job is.", question->roster->target->name);
    json_object_set_new(question->outcome, "error", error_to_json(&error));
}

static void give_up(struct agent *agent, enum question_kind kind, const char *reason)
{
    struct question *question = agent->owes[kind].question;

    if (question->stacks)
        stacks_add_silent(question->stacks, agent->host);
    else
        fail(question, ERROR_TIMEOUT, agent->host, reason);
    settle(agent, kind);
}

void questions_drop(struct agent *agent)
{
    for (enum question_kind kind = QUESTION_STACKS; kind < QUESTION_KIND_COUNT; kind++)
        if (agent->owes[kind].question)
            give_up(agent, kind, "its agent went away");
}

static void on_deadline(void *context)
{
    struct question *question = context;

    question->owed++; /* so that giving up on the last agent does not free the question under this loop */
    roster_sort(question->roster);
    MAP_FOREACH(agent, question->roster->agents) {
        if (agent->owes[question->kind].question == question)
            give_up(agent, question->kind, "it is frozen, cut off, or in C code that holds the GIL");
    }
    finish(question);
}

static void set_deadline(struct question *question, int64_t due_ms)
{
    loop_set_timer(engine_loop(question->roster->engine), &question->deadline,
                   MIN(due_ms, question->asked_ms + LONGEST_MS), on_deadline, question);
}

static struct question *question_new(struct roster *roster, enum question_kind kind)
{
    struct question *question = NEW(struct question);

    *question = (struct question){.kind = kind, .roster = roster, .asked_ms = clock_now_ms()};
    trace_make_id(question->id, clock_wall_ms());
    question->outcome = json_pack("{ss}", "id", question->id);
    set_deadline(question, question->asked_ms + LONGEST_MS);
    engine_announce(roster->engine, roster->target->name);
    return question;
}

static void put_to(struct agent *agent, struct question *question)
{
    agent->owes[question->kind] = (struct debt){question};
    question->owed++;
}

static struct question *ask_one(struct agent *agent, enum question_kind kind)
{
    if (!agent->owes[kind].question)
        put_to(agent, question_new(agent->roster, kind));
    return agent->owes[kind].question;
}

void questions_ask_arrays(void *target, const char *id)
{
    struct agent *agent = roster_find(target, id);

    if (agent && agent->offers & OFFER(QUESTION_ARRAYS))
        ask_one(agent, QUESTION_ARRAYS);
}

static struct question *ask_all(struct roster *roster)
{
    struct question *question = roster->stacks_question;

    if (question)
        return question;
    question = roster->stacks_question = question_new(roster, QUESTION_STACKS);
    question->stacks = job_begin_stacks(roster->target->health);
    roster_sort(roster);
    MAP_FOREACH(agent, roster->agents) {
        if (agent->presence == AGENT_CONNECTED && agent->offers & OFFER(QUESTION_STACKS))
            put_to(agent, question);
        else if (agent->presence == AGENT_CONNECTED)
            stacks_add_unable(question->stacks, agent->host);
        else if (agent_is_of_the_job(agent))
            stacks_add_silent(question->stacks, agent->host);
    }
    set_deadline(question, question->asked_ms +
                               (question->owed ? STACKS_MS + MS_PER_ANSWER * (int64_t)question->owed : 0));
    return question;
}

void questions_on_poll(struct agent *agent, const struct agent_poll *poll)
{
    for (struct debt *debt = agent->owes; debt < agent->owes + QUESTION_KIND_COUNT; debt++)
        debt->taken |= debt->question && text_equal(debt->question->id, poll->asked);
}

json_t *agents_next_question(struct targets *targets, const struct agent_poll *poll)
{
    const struct agent *agent = roster_find_sender(targets, &poll->from);

    for (enum question_kind kind = QUESTION_STACKS; agent && kind < QUESTION_KIND_COUNT; kind++)
        if (agent->owes[kind].question && !agent->owes[kind].taken)
            return json_pack("{ss ss}", "id", agent->owes[kind].question->id, "what", question_names[kind]);
    return NULL;
}

void agents_on_answer(struct targets *targets, const struct agent_answer *answer)
{
    struct agent *agent = roster_find_sender(targets, &answer->from);
    struct question *question = agent ? agent->owes[answer->kind].question : NULL;

    if (!question || !text_equal(question->id, answer->id))
        return;

    const struct speaker speaker = {agent->id, agent->host, true, agent->index};

    if (question->stacks)
        set_deadline(question,
                     MAX(question->asked_ms + STACKS_MS,
                         clock_now_ms() + BETWEEN_ANSWERS_MS + MS_PER_ANSWER * (int64_t)question->owed));
    if (question->stacks && *answer->error)
        stacks_add_unable(question->stacks, agent->host);
    else if (question->stacks)
        stacks_add(question->stacks, agent->host, agent->index, &answer->threads);
    else if (*answer->error)
        fail(question, ERROR_TARGET_ERROR, agent->host, answer->error);
    else if (answer->kind == QUESTION_ARRAYS)
        json_object_set_new(
            question->outcome, "answer",
            job_on_arrays(agent->roster->target->health, &speaker, &answer->arrays, targets_now_ms(targets)));
    else
        json_object_set(question->outcome, "answer", answer->profile);
    settle(agent, answer->kind);
}

static struct agent *choose_agent(const struct target *target, enum question_kind kind, const char *host)
{
    struct agent *fullest = host ? NULL : roster_find(target, job_fullest_agent(target->health));

    if (fullest && fullest->presence == AGENT_CONNECTED && fullest->offers & OFFER(kind))
        return fullest;
    MAP_FOREACH(agent, target->roster->agents) {
        const bool is_there =
            agent->presence == AGENT_CONNECTED || (kind == QUESTION_STACKS && agent->presence != AGENT_LOST);

        if (is_there && agent->offers & OFFER(kind) && (!host || text_equal(agent->host, host)))
            return agent;
    }
    return NULL;
}

int agents_ask(struct target *target, enum question_kind kind, const char *host, json_t **outcome,
               struct error *error)
{
    struct agent *agent = target->roster ? choose_agent(target, kind, host) : NULL;

    if (!target->roster)
        return FAIL_HINT(error, ERROR_WRONG_STATE, "Run the job with the agent: python -m pathprof train.py",
                         "target %s has no agent, and only an agent can report its stacks or memory",
                         target->name);
    if (!agent && roster_is_starting(target->roster))
        return FAIL_HINT(error, ERROR_WRONG_STATE,
                         "Its verdict says where it is, and a stall's incident has its stacks.",
                         "the job of target %s is still starting", target->name);
    if (!agent && target->roster->connected == 0)
        return FAIL_HINT(error, ERROR_WRONG_STATE, "GET /incidents tells if the job crashed.",
                         "no host of target %s is connected", target->name);
    if (!agent && host && choose_agent(target, kind, NULL))
        return FAIL(error, ERROR_NOT_FOUND, "target %s has no connected host \"%s\"; GET /targets lists them",
                    target->name, host);
    if (!agent)
        return FAIL_HINT(error, ERROR_WRONG_STATE,
                         "GET /targets/NAME says under `recorder` what is off, and why.",
                         "the agent of target %s does not offer its %s", target->name,
                         kind == QUESTION_STACKS ? "stacks" : "memory");
    *outcome =
        json_incref((kind == QUESTION_STACKS ? ask_all(target->roster) : ask_one(agent, kind))->outcome);
    return 0;
}

void questions_free(struct roster *roster)
{
    MAP_FOREACH(agent, roster->agents) {
        questions_drop(agent);
    }
    if (roster->stacks_question)
        finish(roster->stacks_question);
}
