#include "core/model/finding.h"

#include "core/base/table.h"
#include "core/base/text.h"
#include "core/base/words.h"

void findings_vadd(struct findings *findings, struct finding finding, const char *format, va_list arguments)
{
    char claim[1536];

    text_vprint(claim, sizeof claim, format, arguments);
    finding.code = text_copy(finding.code);
    finding.claim = text_copy(claim);
    finding.advice = text_copy(finding.advice);
    finding.host = text_copy(finding.host);
    finding.source = text_copy(finding.source);
    APPEND(findings->all, findings->count) = finding;
}

void findings_add(struct findings *findings, struct finding finding, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    findings_vadd(findings, finding, format, arguments);
    va_end(arguments);
}

int finding_doubt(const struct finding *finding)
{
    if (text_equal(finding->code, "no_device_data"))
        return 3;
    if (is_any(finding->code, WORDS("mostly_unexplained", "dispatch_only")))
        return 1;
    if (!finding->misleading)
        return 0;
    return text_equal(finding->code, "no_full_step") ? 1 : 2;
}

static int costliest_first(const void *a, const void *b)
{
    const struct finding *x = a, *y = b;

    if (x->percent != y->percent)
        return ORDER(y->percent, x->percent);
    if (finding_doubt(x) != finding_doubt(y))
        return ORDER(finding_doubt(y), finding_doubt(x));
    return text_equal(x->code, y->code) ? strcmp(x->claim, y->claim) : strcmp(x->code, y->code);
}

void findings_rank(struct findings *findings)
{
    SORT(findings->all, findings->count, costliest_first);
}

const struct finding *findings_find(const struct findings *findings, const char *code)
{
    for (size_t i = 0; i < findings->count; i++)
        if (text_equal(findings->all[i].code, code))
            return &findings->all[i];
    return NULL;
}

json_t *findings_to_json(const struct findings *findings)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->all[i];
        AUTO_FREE char *message = text_format("%s %s", finding->claim, finding->advice);
        json_t *row = json_pack("{ss ss ss? ss? so}", "code", finding->code, "message", text_trim(message),
                                "host", finding->host, "source", finding->source, "percent",
                                finding->percent > 0 ? json_percent(finding->percent) : json_null());

        if (finding->lost_ms > 0)
            json_object_set_new(row, "lost_ms", json_integer(llround(finding->lost_ms)));
        else
            json_object_set_new(row, "misleading", json_boolean(finding->misleading));
        json_array_append_new(rows, row);
    }
    return rows;
}

void findings_remove(struct findings *findings, size_t at)
{
    struct finding *finding = &findings->all[at];

    free((char *)finding->code);
    free((char *)finding->claim);
    free((char *)finding->advice);
    free((char *)finding->host);
    free((char *)finding->source);
    memmove(finding, finding + 1, (--findings->count - at) * sizeof *finding);
}

void findings_clear(struct findings *findings)
{
    while (findings->count > 0)
        findings_remove(findings, findings->count - 1);
    free(TAKE(findings->all));
}
