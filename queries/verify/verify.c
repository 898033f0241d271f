#include "queries/verify/verify.h"

#include "queries/verify/quantity.h"
#include "store/summary/names.h"
#include "util/number.h"
#include "util/text.h"

#define MOST_CLAIMS 1000
/* Digits in these belong to names, and would support any small number by chance. */
#define NAME_FIELDS                                                                                \
    "^kernel$|^name$|^path$|^profile$|^operator$|^instruction$|^file$|^docs$|^created$|^columns$|" \
    "^next$|_id$|_cursor$"

struct claim {
    struct quantity quantity;
    double distance; /* to the nearest value that supports it; negative if none does */
    const char *evidence_id;
    json_t *field, *value;
};

struct check {
    struct query query;
    ARRAY_OF(struct claim) claims;
    const char *evidence_id;
    struct text field; /* the path to the value in hand: rows[2].total_ns */
};

/* `quoted` is set if the value was read out of a sentence. */
static void value_offer(struct check *check, double value, struct unit unit, const json_t *number,
                        const struct quantity *quoted)
{
    for (size_t i = 0; i < check->claims.count; i++) {
        struct claim *claim = &check->claims.items[i];
        double distance = quantity_distance(&claim->quantity, value, unit);

        if (distance < 0 || (claim->distance >= 0 && claim->distance <= distance))
            continue;
        json_decref(claim->field);
        json_decref(claim->value);
        claim->distance = distance;
        claim->evidence_id = check->evidence_id;
        claim->field = shortened(text_string(&check->field), 80);
        claim->value = quoted ? json_stringn(quoted->text, quoted->size) : json_deep_copy(number);
    }
}

static void evidence_walk(struct check *check, const char *key, const json_t *value)
{
    size_t parent = check->field.size;
    struct quantity_scanner scanner;
    struct quantity quoted;
    const char *name;
    json_t *member;

    if (json_is_number(value))
        value_offer(check, json_number_value(value), unit_of_field(key), value, NULL);
    if (json_is_string(value) && !name_matches(key, NAME_FIELDS))
        for (scanner = quantity_scan(json_string_value(value)); quantity_next(&scanner, &quoted);)
            value_offer(check, quoted.value, quoted.unit, NULL, &quoted);
    for (size_t i = 0; i < json_array_size(value); i++) {
        text_printf(&check->field, "[%zu]", i);
        evidence_walk(check, key, json_array_get(value, i));
        text_truncate(&check->field, parent);
    }
    json_object_foreach ((json_t *)value, name, member) {
        /* In "gpu_ns": {"p50": 7}, the unit is on the outer name. */
        bool inherits = unit_of_field(name).dimension == DIMENSION_NONE &&
                        unit_of_field(key).dimension != DIMENSION_NONE;

        text_printf(&check->field, "%s%s", parent ? "." : "", name);
        evidence_walk(check, inherits ? key : name, member);
        text_truncate(&check->field, parent);
    }
}

static void claims_read(struct check *check, const char *answer)
{
    struct quantity_scanner scanner = quantity_scan(answer);
    struct claim claim = {.distance = -1};

    while (!check->query.failed && quantity_next(&scanner, &claim.quantity)) {
        if (check->claims.count == MOST_CLAIMS)
            query_ok(&check->query,
                     error_set(check->query.error, ERROR_INVALID,
                               "the answer has over %d numbers; check it in parts", MOST_CLAIMS));
        else
            query_allocated(&check->query, array_push(&check->claims, claim));
    }
}

/* What needs attention comes first. */
static int claim_compare(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;

    if ((a->distance < 0) != (b->distance < 0))
        return a->distance < 0 ? -1 : 1;
    return COMPARE(a->quantity.text, b->quantity.text);
}

static void row_make(struct query *query, json_t *row, size_t index, void *context)
{
    const struct claim *claim = &((struct check *)context)->claims.items[index];

    query_pack(query, row, "{ss% ss ss* sO* sO*}", "text", claim->quantity.text,
               claim->quantity.size, "status", claim->distance < 0 ? "not_found" : "supported",
               "evidence_id", claim->evidence_id, "field", claim->field, "value", claim->value);
}

json_t *verify_answer(const char *answer, const json_t *evidence, const struct scope *scope,
                      struct error *error)
{
    struct check check = {0};
    struct query *query = &check.query;
    struct text unknown = {0};
    size_t supported = 0;
    json_t *result;

    query_begin_bare(query, scope, error);
    claims_read(&check, answer);
    json_object_foreach ((json_t *)evidence, check.evidence_id, result) {
        if (json_is_null(result))
            text_printf(&unknown, "%s%s", unknown.size ? ", " : "", check.evidence_id);
        evidence_walk(&check, "", result);
    }
    array_sort(&check.claims, claim_compare);
    for (size_t i = 0; i < check.claims.count; i++)
        supported += check.claims.items[i].distance >= 0;
    query_set_int(query, query->result, "supported", (int64_t)supported);
    query_set_int(query, query->result, "not_found", (int64_t)(check.claims.count - supported));
    if (unknown.size)
        query_caveat(query, "unknown_evidence",
                     "The log does not hold %s: it keeps only recent results. Repeat the call to "
                     "get an id.",
                     text_string(&unknown));
    query_caveat(query, "numbers_only",
                 "Supported means that the evidence holds this value, not that it means what the "
                 "draft says: read `field`, above all for a small count. Sums, differences and "
                 "ratios that you worked out show "
                 "as not_found. Causes, advice, signs, numbers in words and bare numbers in code "
                 "are not checked.");
    query_page(query, "numbers", check.claims.count, row_make, &check);
    for (size_t i = 0; i < check.claims.count; i++) {
        json_decref(check.claims.items[i].field);
        json_decref(check.claims.items[i].value);
    }
    array_free(&check.claims);
    text_free(&check.field);
    text_free(&unknown);
    return query_finish(query);
}
