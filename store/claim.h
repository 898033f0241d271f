/*
 * Who is writing which profile folder. Private to store/.
 *
 * A writer holds a lock on claims/ID for as long as it works on profiles/ID. The kernel drops the
 * lock when the process dies, so a claim that is not locked marks an abandoned folder.
 */
#pragma once

#include "util/error.h"

#include <stdbool.h>

#define CLAIM_ID_DIGITS 16

struct claim {
    char id[CLAIM_ID_DIGITS + 1];
    char *path, *folder; /* NULL when nothing is held */
    int fd;
};

/* Makes a new, empty profile folder and claims it. */
int claim_new(struct claim *claim, const char *store_folder, struct error *error);
/* Claims an existing folder. False if someone else holds it. */
bool claim_take(struct claim *claim, const char *store_folder, const char *id);
/* Accepts a zeroed or released claim. */
void claim_release(struct claim *claim, bool remove_folder);
bool claim_is_held(const char *store_folder, const char *id);
/* Releases every abandoned claim, and removes its folder unless `keep` says otherwise. */
void claim_sweep(const char *store_folder, bool (*keep)(void *context, const char *id),
                 void *context);

/* Removes a folder and all in it, without following links. */
void folder_remove(const char *path);
