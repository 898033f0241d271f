/*
 * A store is a folder: a small catalogue, and a database for each profile. Opening one is cheap and
 * takes no lasting lock. A handle belongs to one thread at a time.
 */
#pragma once

#include "store/model.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/error.h"

struct store;

/* The catalogue's entry for one profile. */
struct profile_entry {
    const char *name;
    const char *format; /* "kineto", "cuda", ... */
    const char *source; /* the file's name, or the recorded program's */
    enum profile_mode mode;
    int64_t created_ns; /* since the epoch */
    bool recording;     /* a recorder is writing it now */
};

struct profile_list {
    ARRAY_OF(struct profile_entry) entries; /* newest first */
    struct arena arena;
};

/*
 * Opens the store in `folder`, else $STALLSCOPE_STORE, else the XDG data folder. Creates it for its
 * owner alone if it is missing, migrates an older one, and refuses a newer one untouched.
 */
struct store *store_open(const char *folder, struct error *error);
void store_close(struct store *store);
const char *store_folder(const struct store *store);

/* `list` starts zeroed; free it even after a failure. */
int store_list(struct store *store, struct profile_list *list, struct error *error);
void profile_list_free(struct profile_list *list);

/*
 * Looks for an import of these very files, under `wanted_name` unless that is NULL. *name is then
 * its name, for the caller to free, or NULL.
 */
int store_find_import(struct store *store, const char *identity, const char *fingerprint,
                      const char *wanted_name, char **name, struct error *error);
