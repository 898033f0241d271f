/*
 * What every analysis shares. A query takes a profile and a scope, and returns a JSON object:
 *
 *     json_t *top_things(struct profile *profile, const struct scope *scope, struct error *error)
 *     {
 *         struct query query;
 *
 *         if (query_begin(&query, profile, scope, SUMMARY_PART(KERNELS), error) == 0)
 *             query_page(&query, "rows", query.summary.kernels.count, make_row, NULL);
 *         return query_finish(&query);
 *     }
 *
 * The first failure sticks in the query, and query_finish() reports it.
 */
#pragma once

#include <jansson.h>

#include "store/summary/summary.h"

struct profile;
struct profile_window;

#define SCOPE_ANY (-1)

/* What a question is about. Start from SCOPE_ALL. */
struct scope {
    int64_t device, rank;     /* numbers as results show them, or SCOPE_ANY */
    int64_t start_ns, end_ns; /* from the profile's start; INT64_MIN and INT64_MAX leave it open */
    int64_t step;             /* a number as step_breakdown shows it, or SCOPE_ANY */
    const char *kernel;       /* a kernel's short id, its name or a part of one; or NULL */
    const char *step_name;    /* spans whose name contains this are the steps; or NULL */
    int64_t limit;            /* rows in a page */
    const char *cursor;       /* an earlier result's next_cursor, or NULL */
};

#define SCOPE_ALL                                                                                  \
    ((struct scope){.device = SCOPE_ANY,                                                           \
                    .rank = SCOPE_ANY,                                                             \
                    .start_ns = INT64_MIN,                                                         \
                    .end_ns = INT64_MAX,                                                           \
                    .step = SCOPE_ANY,                                                             \
                    .limit = 10})

/* A result's size as compact JSON. It leaves room for the layout of an 8 KB reply. */
#define QUERY_RESULT_BYTES 6400
/* No tool's default limit is higher. A higher one lifts that size eightfold. */
#define QUERY_DEFAULT_ROWS 40
#define KERNEL_NAME_BYTES 110

struct query {
    struct profile *profile;
    const struct dictionary *dictionary;
    enum profile_mode mode;
    struct scope scope;
    struct interval range; /* the time that the scope touches, its step's included */
    /* The rows in scope, with times from the profile's start. The kernel filter is left to
     * query_has_kernel(). Steps are in order of time, and each has its number. */
    struct summary summary;
    json_t *result;
    json_t *caveats; /* starts with the profile's own */
    struct error *error;
    bool failed;
    bool *devices;        /* by id - 1: in scope */
    uint8_t *kernels;     /* by string id: what query_has_kernel() has found */
    int64_t exact_kernel; /* the name that scope.kernel gives in full or by its short id; or 0 */
};

/*
 * Checks the scope, and loads the summary `parts` for it: from the stored rows where whole windows
 * answer, else from the detail. Call query_finish() whatever it returns.
 */
int query_begin(struct query *query, struct profile *profile, const struct scope *scope,
                unsigned parts, struct error *error);
/* Starts a result that is about no one profile. */
void query_begin_bare(struct query *query, const struct scope *scope, struct error *error);
/* The result with its caveats, or NULL after filling the error. Frees the rest. */
json_t *query_finish(struct query *query);
/* Marks the query as failed if `status`, from a call that filled query->error, is negative. */
bool query_ok(struct query *query, int status);
/* Fails the query for lack of memory unless `allocated`, which it returns. */
static inline bool query_allocated(struct query *query, bool allocated)
{
    if (!allocated && !query->failed)
        query_ok(query, error_no_memory(query->error));
    return allocated;
}

const char *query_string(const struct query *query, int64_t id);
bool query_has_device(const struct query *query, int64_t device);
bool query_has_kernel(struct query *query, int64_t name);
bool query_has_window(const struct query *query, const struct profile_window *window);
/* Whether the scope has a time range or a step. */
bool query_is_narrow(const struct query *query);
/* An unknown id gives a device with no properties. */
const struct device *query_device(const struct query *query, int64_t device);
bool query_table_has_rows(struct query *query, const char *table);

/* Each takes over `value`; a NULL object or value fails the query. */
void query_set(struct query *query, json_t *object, const char *key, json_t *value);
void query_append(struct query *query, json_t *array, json_t *value);
/* Sets `child` in an object, or appends it to an array if `key` is NULL, and lends it back. */
json_t *query_child(struct query *query, json_t *parent, const char *key, json_t *child);
void query_set_int(struct query *query, json_t *object, const char *key, int64_t value);
void query_set_percent(struct query *query, json_t *object, const char *key, int64_t part,
                       int64_t whole);
/* Sets the fields that json_pack() makes of the format: "{sI ss}". */
void query_pack(struct query *query, json_t *object, const char *format, ...);
/* Sets a formatted string. */
void query_printf(struct query *query, json_t *object, const char *key, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Sets `kernel`, shortened if it is long, and `kernel_id`. */
void query_set_kernel(struct query *query, json_t *object, int64_t name);
/* Sets `device`, and `rank` if it has one. */
void query_set_device(struct query *query, json_t *object, int64_t id);

/* Adds {code, message} to the caveats. `code` is a stable snake_case name. */
void query_caveat(struct query *query, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* For query_begin(). */
void query_add_profile_caveats(struct query *query);
/*
 * Whether the scope holds any GPU activity; needs SUMMARY_PART(DEVICES). If not, sets `missing` to
 * a statement of what the profile has instead and the command that would capture it.
 */
bool query_require_activity(struct query *query);

/*
 * Sets result[key] to the scope's page of `count` rows, as many as fit in what is left of
 * QUERY_RESULT_BYTES: call it last. Sets `rows_total`, and `left_out` and `next_cursor` if rows
 * remain. `make` fills an empty row. Returns the index after the last row shown.
 */
typedef void query_row_maker(struct query *query, json_t *row, size_t index, void *context);
size_t query_page(struct query *query, const char *key, size_t count, query_row_maker *make,
                  void *context);

/* For rows that query_page() cannot count: the size to stay within, and the first row to show. */
size_t query_budget(const struct query *query);
bool query_read_cursor(struct query *query, size_t count, size_t *first);

/* Bytes as compact JSON: of a value, and of the result so far with its caveats. */
size_t result_size(const json_t *value);
size_t query_size(const struct query *query);

/* 100 * part / whole to two decimals; 0 if whole is 0. */
double percent(double part, double whole);
double rounded(double value, int decimals);

/* For sentences: "1.25 ms". Use it in place: duration_text(ns).text. */
struct short_text {
    char text[32];
};
struct short_text duration_text(int64_t ns);
/* "k" and eight hex digits of a hash of the full name: the same in every profile. */
struct short_text kernel_id(const char *name);
/* A JSON string of at most `size` bytes. A longer name loses its parameters, then its template
 * arguments, then its middle. */
json_t *short_name(const char *name, size_t size);
/* Likewise, but always without its parameters. */
json_t *function_name(const char *name, size_t size);
/* Likewise for any text, which loses only its middle. */
json_t *shortened(const char *text, size_t size);
