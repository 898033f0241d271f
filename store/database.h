/* Opening, creating and migrating the store's SQLite files. Private to store/. */
#pragma once

#include "store/sql.h"

/* Step n takes a file from version n to n + 1, so `count` is the current version. */
struct schema {
    int (*const *steps)(sqlite3 *db, struct error *error);
    int count;
};

extern const struct schema segment_schema;

enum database_access {
    DATABASE_EXISTING,
    DATABASE_CREATE, /* if it is missing */
    /* A new file that nobody else can see yet. It has no journal until database_seal(). */
    DATABASE_PRIVATE,
};

/* Migrates an older file in one transaction, and refuses a newer one without changing it. */
sqlite3 *database_open(const char *path, const struct schema *schema, enum database_access access,
                       struct error *error);
/* Closes a private file, leaving it in WAL mode and on disk. */
int database_seal(sqlite3 **db, struct error *error);
/* Commits if `result` is 0, else rolls back. Returns the outcome. */
int database_end_transaction(sqlite3 *db, int result, struct error *error);

/* Waits until a file, or a folder's list of names, is on disk. */
int path_sync(const char *path, struct error *error);
/* The path of a profile's segment, counted from 1. The caller frees it. */
char *segment_path(const char *folder, size_t number);
