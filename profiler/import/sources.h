/* Finds the files of an import, and their format. Private to import.c. */
#pragma once

#include "profiler/import/format.h"
#include "profiler/import/import.h"

struct source {
    char *path, *real_path;
    const struct import_format *format;
    uint64_t size, fingerprint;
    bool in_folder;
};

struct sources {
    ARRAY_OF(struct source) files; /* all of one format, in natural order */
    ARRAY_OF(char *) skipped;      /* found in a folder or by a pattern, and not imported */
    char *label;                   /* what to call the set: a file's or a folder's name */
    struct text identity;          /* the same whenever the same thing is asked for */
    uint64_t fingerprint;          /* changes with the files */
};

/* `sources` starts zeroed; free it even after a failure. */
int sources_find(struct sources *sources, const struct import_request *request,
                 struct error *error);
void sources_free(struct sources *sources);

/* The format of a file that the user named, or an error that says what the file seems to be. */
const struct import_format *source_identify(const struct input *input, struct error *error);
