/* The virtual tables behind profile_connect(). Private to store/. */
#pragma once

#include "store/profile.h"

/* Creates `activity` and `span`, which unpack blocks. */
int detail_tables_create(sqlite3 *db, struct profile *profile, struct error *error);

/* Moves a failure into the table, where SQLite looks for it. Returns SQLITE_ERROR. */
static inline int table_fail(sqlite3_vtab *table, struct error *failure)
{
    sqlite3_free(table->zErrMsg);
    table->zErrMsg = sqlite3_mprintf("%s", error_message(failure));
    error_clear(failure);
    return SQLITE_ERROR;
}
