#include "mcp/evidence.h"
#include "mcp/tool.h"
#include "queries/verify/verify.h"

#define MOST_IDS 50
#define LONGEST_ID 24
#define ID_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Clients also send a list as one string, with commas or as JSON. */
static int evidence_gather(const struct tool_call *call, const char *ids, json_t *evidence,
                           struct error *error)
{
    for (size_t size; (size = strspn(ids += strcspn(ids, ID_LETTERS), ID_LETTERS)); ids += size) {
        char id[LONGEST_ID + 1];
        json_t *entry;

        if (size > LONGEST_ID || json_object_size(evidence) == MOST_IDS)
            return error_set(error, ERROR_INVALID,
                             "evidence_ids takes up to %d values of results' evidence_id",
                             MOST_IDS);
        snprintf(id, sizeof(id), "%.*s", (int)size, ids);
        if (json_object_get(evidence, id))
            continue;
        entry = evidence_find(store_folder(call->store), id);
        json_object_set(evidence, id, entry ? json_object_get(entry, "result") : json_null());
        json_decref(entry);
    }
    return 0;
}

static json_t *run(const struct tool_call *call, struct error *error)
{
    const json_t *ids = json_object_get(call->arguments, "evidence_ids");
    json_t *evidence = json_object(), *result = NULL;
    int status = 0;

    for (size_t i = 0; status == 0 && i < json_array_size(ids); i++)
        status = evidence_gather(call, json_string_value(json_array_get(ids, i)), evidence, error);
    if (status == 0 && !json_object_size(evidence))
        status = error_set(error, ERROR_INVALID,
                           "evidence_ids needs the evidence_id of at least one earlier result");
    if (status == 0)
        result =
            verify_answer(argument_string(call->arguments, "answer"), evidence, call->scope, error);
    json_decref(evidence);
    return result;
}

const struct tool verify_answer_tool = {
    .name = "verify_answer",
    .title = "Check an answer's numbers",
    .description = "Check the numbers in a draft answer against earlier results. Each is marked "
                   "supported, allowing for rounding and units, or not_found. It cannot check "
                   "reasoning, or numbers that you derived.",
    .details =
        "A number is supported if a value of the same kind (time, percentage, size, rate or count) "
        "rounds to it at the digits written. Trailing zeros may hide up to 1%, or 5% after a word "
        "such as \"about\". MB may mean MiB. A field's unit comes from its name, so give SQL "
        "columns names such as `total_ms`. Digits in names, versions, dates and list markers are "
        "ignored.",
    .takes = TAKES_PAGE,
    .default_limit = 40,
    .parameters =
        (const struct parameter[]){
            {.name = "answer", .description = "The draft.", .required = true, .positional = true},
            {.name = "evidence_ids",
             .description = "The evidence_id of each result that the draft rests on.",
             .required = true,
             .list = true},
            {0}},
    .no_evidence = true,
    .run = run,
};
