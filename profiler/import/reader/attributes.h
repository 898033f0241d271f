/* Builds a record's attributes from PyTorch's arguments, for formats that carry them along. */
#pragma once

#include <jansson.h>

#include "store/writer.h"

/* Starts zeroed. Arguments that no analysis uses are ignored. */
struct attributes {
    json_t *object;
};

void attributes_add_integer(struct attributes *attributes, const char *argument,
                            size_t argument_size, int64_t value);
/* A text that is valid JSON, such as "[[4, 8], []]", is kept as such if `is_json`. */
void attributes_add_text(struct attributes *attributes, const char *argument, size_t argument_size,
                         const char *text, size_t size, bool is_json);
/* 0 if there are none. Frees the builder. `name` is the record's. */
string_id attributes_finish(struct attributes *attributes, struct writer *writer, const char *name);

/* The attributes for a text that starts with the inputs' shapes: "[[4, 8], []], ...". */
string_id attributes_of_shapes(struct writer *writer, const char *text);
