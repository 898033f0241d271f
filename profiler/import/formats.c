#include "profiler/import/format.h"

/*
 * Each defines `const struct import_format NAME_format`. The first to recognise a file gets it, so
 * formats with a signature come before those that are told by their look.
 */
/* clang-format off */
#define EACH_FORMAT(FORMAT) \
    FORMAT(recording) \
    FORMAT(rocpd) \
    FORMAT(rpd) \
    FORMAT(nsys) \
    FORMAT(nsys_report) \
    FORMAT(xplane) \
    FORMAT(rocprof_json) \
    FORMAT(chrome) \
    FORMAT(perfetto) \
    FORMAT(iaprof) \
    FORMAT(ncu) \
    FORMAT(rocprof_csv) \
    FORMAT(tracy) \
    FORMAT(folded) \
    /* one FORMAT(name) a line, above this one */
/* clang-format on */

#define DECLARE(name) extern const struct import_format name##_format;
#define LIST(name) &name##_format,

EACH_FORMAT(DECLARE)

const struct import_format *const import_formats[] = {EACH_FORMAT(LIST) NULL};

const struct import_format *import_detect(const struct input *input)
{
    size_t size;
    const char *head = input_head(input, &size);

    for (const struct import_format *const *format = import_formats; size && *format; format++)
        if ((*format)->detect(head, size))
            return *format;
    return NULL;
}
