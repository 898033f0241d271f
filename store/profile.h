/*
 * The read side of one profile: a snapshot taken when it is opened, however a recorder goes on.
 *
 * Every stored or loaded time is in nanoseconds from the profile's time zero. The writer subtracts
 * it before the join, so summaries are on that clock too.
 *
 * A profile belongs to one thread at a time, and may outlive its store handle. Everything it
 * returns lasts until profile_close().
 */
#pragma once

#include "store/sql.h"
#include "store/store.h"
#include "store/timeline.h"

struct profile;

struct profile_property {
    const char *key, *value;
};

struct profile_caveat {
    const char *code, *message;
    uint64_t count;
};

struct profile_window {
    int64_t id; /* from 1, rising with time */
    int64_t start_ns,
        end_ns; /* of all that it holds but carried spans; both 0 if that is nothing */
    struct window_cost cost;
    const struct coverage *coverage; /* none for an import */
    size_t coverage_count;
    size_t activity_count, span_count;
    size_t segment; /* for profile_segment() */
};

struct profile_info {
    struct profile_entry entry; /* name, format, source, mode, recording */
    int64_t origin_ns;          /* time zero on the source's own clock */
    int64_t wall_origin_ns;     /* time zero since the epoch; 0 if unknown */
    int64_t trace_wall_ns;      /* from time zero to the last event */
    ARRAY_OF(struct profile_property) properties;
    ARRAY_OF(struct profile_caveat) caveats;
    ARRAY_OF(struct profile_window) windows; /* by id */
    ARRAY_OF(struct coverage) coverage;      /* of every window, in their order */
};

/* An unknown name is ERROR_NOT_FOUND, and the message lists the names that exist. */
struct profile *profile_open(struct store *store, const char *name, struct error *error);
/* Accepts NULL. */
void profile_close(struct profile *profile);

const struct profile_info *profile_info(const struct profile *profile);
const struct dictionary *profile_dictionary(const struct profile *profile);
/* NULL if it is not set. */
const char *profile_property(const struct profile *profile, const char *key);

/*
 * A long recording is split by time into segments, oldest first; there is always one. Each is a
 * database with the tables of store/segment.sql and store/summary/. A window lies in one segment,
 * and ids mean the same in all. Only read from the connection, and do not end its transaction.
 */
size_t profile_segment_count(const struct profile *profile);
sqlite3 *profile_segment(const struct profile *profile, size_t index);

/*
 * A new in-memory connection for SQL over the whole profile. Its main schema has a read-only
 * virtual table for each table of a segment, covering all segments, and the `activity` and `span`
 * tables that store/segment.sql describes. The caller may add views, an authorizer and a progress
 * handler, and closes it with sqlite3_close() before the profile.
 */
sqlite3 *profile_connect(struct profile *profile, struct error *error);

#define WINDOW_ALL 0

/*
 * Loads what touches [start_ns, end_ns] in one window, or in each in turn for WINDOW_ALL. Pass
 * INT64_MIN and INT64_MAX for everything. Records are whole, never clipped, and joined: within a
 * window they keep the join's order, and `launch` and `parent` index the loaded spans.
 *
 * Some records outside the range come too, so clip when counting: each device's nearest activity
 * on either side of it within the window, the launch of every loaded activity, and the spans that
 * enclose any loaded span. Coverage is that of the windows loaded, whole.
 *
 * `timeline` starts zeroed; release it with profile_free_timeline() even after a failure.
 */
int profile_load_timeline(struct profile *profile, int64_t window, int64_t start_ns, int64_t end_ns,
                          struct timeline *timeline, struct error *error);
void profile_free_timeline(struct timeline *timeline);
