#pragma once

#include <stdint.h>

#include "util/text.h"

/* Reads one character and returns its size; 0 if the bytes do not start with valid UTF-8. */
size_t utf8_decode(const char *bytes, size_t size, uint32_t *code);
/* Appends the bytes with U+FFFD in place of each invalid one. */
void utf8_append_repaired(struct text *text, const char *bytes, size_t size);
bool utf8_valid(const char *bytes, size_t size);
/* Appends one character; U+FFFD for a surrogate or a code out of range. */
void utf8_append_code(struct text *text, uint32_t code);
