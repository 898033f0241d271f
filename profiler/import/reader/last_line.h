#pragma once

#include "profiler/import/input.h"

/* The caveat for a last line without a line end, which was `kept` if it looked whole. */
static inline void report_last_line(struct input *input, struct writer *writer, bool kept)
{
    if (kept)
        writer_add_caveat(writer, "unterminated_line", 1,
                          "The last line has no line end. It was kept, but if the file was cut "
                          "there, its last value is too short.");
    else
        input_report_cut(input, writer);
}
