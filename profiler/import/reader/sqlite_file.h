/* Opens an untrusted SQLite file, read-only, with all that it could run disabled. Private to
 * tables.c. */
#pragma once

#include <sqlite3.h>

#include "profiler/import/input.h"

struct sqlite_file {
    sqlite3 *database;
    int descriptor; /* of the same file, for reading its pages */
    uint64_t bytes;
    bool cut, has_log;
};

/* Close it even if this fails. */
int sqlite_file_open(struct sqlite_file *opened, struct input *input, struct error *error);
void sqlite_file_close(struct sqlite_file *opened);
