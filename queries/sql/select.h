#pragma once

#include "queries/query.h"
#include "util/progress.h"

struct select_request {
    const char *sql;
    int64_t time_limit_ns;
    size_t longest_text;             /* a longer value loses its middle */
    const struct progress *progress; /* may be NULL */
};

/* A page of the rows of one query. Of the scope it uses the limit and the cursor. */
json_t *query_sql(struct profile *profile, const struct scope *scope,
                  const struct select_request *request, struct error *error);
