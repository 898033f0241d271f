/* Brings trace files into a store. Back ends implement profiler/import/format.h. */
#pragma once

#include "store/store.h"
#include "util/progress.h"

struct import_request {
    /* Files, folders or glob patterns. Together they make one profile, such as a job's ranks. */
    const char *const *paths;
    size_t path_count;
    const char *name;                /* NULL: made from the first path */
    const struct progress *progress; /* in bytes of the files as they are on disk; may be NULL */
    /* If set, it is asked about each file's real path before the file is opened. */
    bool (*allows)(void *context, const char *real_path);
    void *allows_context;
};

struct import_result {
    char *name;            /* the profile's */
    const char *format;    /* static */
    size_t files;          /* read, or found unchanged */
    bool already_imported; /* the same unchanged files: nothing was read */
    char *previous;        /* the files had changed: the earlier import's new name; else NULL */
};

/* All or nothing. `result` starts zeroed; free it even after a failure. */
int import_trace(struct store *store, const struct import_request *request,
                 struct import_result *result, struct error *error);
void import_result_free(struct import_result *result);
