/* The list of a store's profiles, as the writer and the reader use it. Private to store/. */
#pragma once

#include "store/database.h"
#include "store/writer.h"

struct store {
    char *folder;
    sqlite3 *catalogue;
};

struct publication {
    char *name;
    char *previous; /* the new name of the import that this one replaced, or NULL */
    bool duplicate; /* another process imported the same files meanwhile: nothing was added */
};

/* Fails if `options` asks for a name that is invalid, or that belongs to something else. */
int catalogue_check(struct store *store, const struct writer_options *options, struct error *error);
/* Lists the profile in profiles/`id`. The caller frees the names, even after a failure. */
int catalogue_publish(struct store *store, const struct writer_options *options, const char *id,
                      struct publication *publication, struct error *error);
/* Removes what dead writers left unpublished. */
void catalogue_sweep(struct store *store);
/* Fills the entry and the profile's folder from `arena`. */
int catalogue_find(struct store *store, const char *name, struct arena *arena,
                   struct profile_entry *entry, const char **folder, struct error *error);
