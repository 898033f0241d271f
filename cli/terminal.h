/* Text that is safe and tidy on a terminal. */
#pragma once

#include "util/text.h"

#define TERMINAL_WIDTH 100

/* Appends a string with control and direction characters, and invalid UTF-8, escaped. */
void terminal_escape(struct text *text, const char *string);
/* The number of characters in UTF-8 text. */
size_t terminal_width(const char *string);
/* The width of the text's last line. */
size_t terminal_column(const struct text *text);
/* Fills the last line with blanks up to `column`. */
void terminal_pad(struct text *text, size_t column);
/* Appends words, folded into lines that start at `indent`, and ends the last line. */
void terminal_wrap(struct text *text, const char *words, size_t indent);
