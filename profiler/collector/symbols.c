#include "profiler/collector/symbols.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "profiler/collector/elf_file.h"
#include "util/array.h"
#include "util/demangle.h"
#include "util/number.h"

struct function {
    uint64_t start, size;
    const char *name;
};

struct symbols {
    char *library; /* its base name */
    Elf *elf;
    Dwarf *dwarf;
    ARRAY_OF(struct function) functions;
};

static bool function_add(void *context, const char *name, const GElf_Sym *symbol)
{
    struct symbols *symbols = context;
    struct function function = {symbol->st_value, symbol->st_size, name};

    return !function.size || array_push(&symbols->functions, function);
}

static int function_compare(const void *left, const void *right)
{
    return COMPARE(((const struct function *)left)->start, ((const struct function *)right)->start);
}

static int function_locate(const void *key, const void *item)
{
    const struct function *function = item;
    uint64_t address = *(const uint64_t *)key;

    return address < function->start ? -1 : address - function->start >= function->size;
}

struct symbols *symbols_open(const char *path)
{
    struct symbols *symbols = calloc(1, sizeof(*symbols));

    if (!symbols || !(symbols->library = strdup(path[0] ? basename(path) : "generated code"))) {
        free(symbols);
        return NULL;
    }
    symbols->elf = elf_file_open(path);
    if (symbols->elf) {
        elf_functions_visit(symbols->elf, function_add, symbols);
        array_sort(&symbols->functions, function_compare);
        symbols->dwarf = dwarf_begin_elf(symbols->elf, DWARF_C_READ, NULL);
    }
    return symbols;
}

void symbols_close(struct symbols *symbols)
{
    if (!symbols)
        return;
    dwarf_end(symbols->dwarf);
    elf_end(symbols->elf);
    array_free(&symbols->functions);
    free(symbols->library);
    free(symbols);
}

static void frame_append(struct text *frames, const char *symbol, const char *file, uint64_t line)
{
    char *name = demangle(symbol);

    text_printf(frames, "%s%c%s%c%u%c", name ? name : symbol, 0, file, 0, (unsigned)line, 0);
    free(name);
}

static uint64_t attribute_number(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) ? 0 : value;
}

static const char *inlined_name(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(entry, DW_AT_linkage_name, &attribute));

    if (!name)
        name = dwarf_diename(entry);
    return name ? name : "(inlined)";
}

/* Each frame's place is where it called the next; the innermost's comes from the line table. */
static bool source_frames_append(struct symbols *symbols, const char *name, uint64_t address,
                                 struct text *frames)
{
    Dwarf_Die unit, *innermost = NULL, *scopes = NULL;
    Dwarf_Files *files = NULL;
    Dwarf_Line *line = NULL;
    const char *file;
    int count = 0, number = 0;

    if (symbols->dwarf && dwarf_addrdie(symbols->dwarf, address, &unit))
        line = dwarf_getsrc_die(&unit, address);
    if (!line || !(file = dwarf_linesrc(line, NULL, NULL)))
        return false;
    if (!dwarf_getsrcfiles(&unit, &files, NULL) && dwarf_getscopes(&unit, address, &innermost) > 0)
        count = dwarf_getscopes_die(innermost, &scopes);
    while (count-- > 0) {
        Dwarf_Die *scope = &scopes[count];
        const char *call_file;

        if (dwarf_tag(scope) != DW_TAG_inlined_subroutine)
            continue;
        call_file = dwarf_filesrc(files, attribute_number(scope, DW_AT_call_file), NULL, NULL);
        frame_append(frames, name, call_file ? call_file : symbols->library,
                     call_file ? attribute_number(scope, DW_AT_call_line) : 0);
        name = inlined_name(scope);
    }
    dwarf_lineno(line, &number);
    frame_append(frames, name, file, (uint64_t)number);
    free(innermost);
    free(scopes);
    return true;
}

void symbols_describe(struct symbols *symbols, uint64_t address, struct text *frames)
{
    const struct function *function =
        symbols->functions.count
            ? bsearch(&address, symbols->functions.items, symbols->functions.count,
                      sizeof(*function), function_locate)
            : NULL;

    if (!function)
        text_printf(frames, "[%s]%c%s%c0%c", symbols->library, 0, symbols->library, 0, 0);
    else if (!source_frames_append(symbols, function->name, address, frames))
        frame_append(frames, function->name, symbols->library, 0);
}
