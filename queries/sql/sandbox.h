/* A connection on which a stranger's SQL can only read a profile's views, within limits. */
#pragma once

#include <sqlite3.h>

#include "util/error.h"
#include "util/intern.h"
#include "util/progress.h"

struct profile;

#define SANDBOX_LONGEST_TEXT 100000

/* Starts zeroed, and must not move while it is open. */
struct sandbox {
    sqlite3 *db;
    struct intern views, columns; /* each view's name, and under the same id its column list */
    const struct progress *progress;
    int64_t deadline_ns, most_bytes;
    uint64_t ticks;
    struct error stop; /* why the statement was refused or interrupted */
};

/* Close it even after a failure. */
int sandbox_open(struct sandbox *sandbox, struct profile *profile, int64_t time_limit_ns,
                 const struct progress *progress, struct error *error);
void sandbox_close(struct sandbox *sandbox);
/* The one query in `text`, for the caller to finalize. */
sqlite3_stmt *sandbox_prepare(struct sandbox *sandbox, const char *text, struct error *error);
/* Explains the connection's last failure, and how to avoid it. Returns -1. */
int sandbox_explain(struct sandbox *sandbox, const char *text, struct error *error);
