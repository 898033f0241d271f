/* What the store holds, and what each profile can answer. */
#pragma once

#include "queries/query.h"
#include "store/store.h"

/* A page of the store's profiles, newest first. Of the scope it uses the limit and the cursor. */
json_t *profiles_list(struct store *store, const struct scope *scope, struct error *error);
/* One profile's size and contents, with its caveats. */
json_t *profile_describe(struct profile *profile, struct error *error);
