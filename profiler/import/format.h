/*
 * What a trace format implements. A back end reads from an input and calls store/writer.h; the
 * importer opens, commits and finishes the writer. Register it in formats.c.
 *
 * A file that ends early (input_truncated(), or in the middle of a record) imports up to there,
 * with input_report_cut(). Whatever else is left out gets a caveat. Errors need not name the file.
 */
#pragma once

#include "profiler/import/input.h"
#include "store/writer.h"

struct import_format {
    const char *name;        /* stored with the profile: "kineto" */
    const char *description; /* for messages: "PyTorch and Chrome JSON" */
    /* Whether content that begins with `head` is in this format: see input_head(). */
    bool (*detect)(const char *head, size_t size);
    /* Reads one file. It is called for each file of a set, with the same writer. */
    int (*read)(struct input *input, struct writer *writer, struct error *error);
    /* Instead of `read`, for a format whose files refer to each other: all of them at once. */
    int (*read_together)(struct input *const *inputs, size_t count, struct writer *writer,
                         struct error *error);
};

/* Every format in the order of detection, then NULL. */
extern const struct import_format *const import_formats[];

/* The first format that recognises the input, or NULL. */
const struct import_format *import_detect(const struct input *input);

/*
 * Imports a buffer up to and including the summaries, then discards the profile: for fuzzers and
 * tests. A NULL `format` is detected.
 */
int import_dry_run(struct store *store, const struct import_format *format, const void *bytes,
                   size_t size, struct error *error);
