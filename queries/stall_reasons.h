/* What each vendor's stall reasons mean. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct stall_reason {
    const char *name, *vendor;
    const char *meaning, *remedy;
    const char *docs; /* the vendor's page */
    bool is_progress; /* counted in the total, but not a stall */
};

/* Every reason, then a zeroed entry. */
extern const struct stall_reason stall_reasons[];

/* NULL for a reason that is not known. */
const struct stall_reason *stall_reason_find(const char *name);
