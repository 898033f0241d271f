#include "util/demangle.h"

#include "util/text.h"

/* From the C++ ABI, in libstdc++. */
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

char *demangle(const char *symbol)
{
    /* Without the check, a C name such as "f" would come back as the type "float". */
    char *name = text_starts_with(symbol, "_Z") ? __cxa_demangle(symbol, NULL, NULL, NULL) : NULL;

    return name ? name : strdup(symbol);
}
