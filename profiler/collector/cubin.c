/*
 * Each function of a cubin has a section of its own at address 0, so the line table's sequences
 * overlap until they are relocated. Here every section gets 4 GiB to itself, and libdw does the
 * rest.
 */
#include "profiler/collector/cubin.h"

#include <elfutils/libdw.h>

#include "profiler/collector/elf_file.h"
#include "util/intern.h"
#include "util/number.h"
#include "util/text.h"

#define INLINE_DEPTH_LIMIT 64

struct line {
    uint64_t address;
    uint32_t file, number; /* 0, 0 past the end of a sequence */
    size_t order;
};

struct cubin {
    struct text image;
    struct intern files, function_names;
    ARRAY_OF(uint64_t) function_addresses; /* by name - 1 */
    ARRAY_OF(struct line) lines;
};

static uint64_t symbol_address(const GElf_Sym *symbol)
{
    return ((uint64_t)symbol->st_shndx << 32) + symbol->st_value;
}

static bool function_add(void *context, const char *name, const GElf_Sym *symbol)
{
    struct cubin *cubin = context;
    uint32_t id = intern_add(&cubin->function_names, name, strlen(name));

    return id && (id <= cubin->function_addresses.count ||
                  array_push(&cubin->function_addresses, symbol_address(symbol)));
}

/* Older cubins keep the addend in place, newer ones in the relocation. */
static bool table_relocate(Elf *elf)
{
    Elf_Scn *with_addends = elf_section_named(elf, ".rela.debug_line");
    Elf_Data *relocations =
        elf_getdata(with_addends ? with_addends : elf_section_named(elf, ".rel.debug_line"), NULL);
    Elf_Data *table = elf_getdata(elf_section_named(elf, ".debug_line"), NULL);
    Elf_Data *symbols = elf_getdata(elf_section_named(elf, ".symtab"), NULL);

    if (!relocations || !symbols || !table || !table->d_buf || table->d_size < sizeof(uint64_t))
        return false;
    for (int i = 0;; i++) {
        GElf_Rela relocation = {0};
        GElf_Sym symbol;
        uint64_t address = 0;
        GElf_Rel plain;

        if (!with_addends && gelf_getrel(relocations, i, &plain))
            relocation = (GElf_Rela){plain.r_offset, plain.r_info, 0};
        else if (!with_addends || !gelf_getrela(relocations, i, &relocation))
            return true;
        if (relocation.r_offset > table->d_size - sizeof(address) ||
            !gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            return false;
        /* The others are 32-bit offsets of inlined functions' names. */
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC)
            continue;
        if (!with_addends)
            memcpy(&address, (char *)table->d_buf + relocation.r_offset, sizeof(address));
        address += symbol_address(&symbol) + (uint64_t)relocation.r_addend;
        memcpy((char *)table->d_buf + relocation.r_offset, &address, sizeof(address));
    }
}

static bool is_toolkit_header(const char *path)
{
    return path && strstr(path, "/include/") &&
           (strstr(path, "/targets/") || strstr(path, "/cuda/") || strstr(path, "/cuda-") ||
            strstr(path, "/nvidia/"));
}

static bool line_add(struct cubin *cubin, Dwarf_Lines *table, Dwarf_Line *entry)
{
    struct line line = {.order = cubin->lines.count};
    bool ends = false;
    Dwarf_Line *caller;
    const char *file;
    int number = 0;

    dwarf_lineaddr(entry, &line.address);
    dwarf_lineendsequence(entry, &ends);
    for (int depth = 0;
         depth < INLINE_DEPTH_LIMIT && is_toolkit_header(dwarf_linesrc(entry, NULL, NULL)) &&
         (caller = dwarf_linecontext(table, entry));
         depth++)
        entry = caller;
    file = dwarf_linesrc(entry, NULL, NULL);
    if (!ends && file && !dwarf_lineno(entry, &number) && number > 0) {
        line.file = intern_add(&cubin->files, file, strlen(file));
        line.number = (uint32_t)number;
    }
    return array_push(&cubin->lines, line);
}

static int line_compare(const void *left, const void *right)
{
    const struct line *a = left, *b = right;

    return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->order, b->order);
}

static void lines_read(struct cubin *cubin, Elf *elf)
{
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    Dwarf_Off offset = 0;
    Dwarf_CU *unit = NULL;
    Dwarf_Lines *table;
    bool ok = true;
    size_t count;

    while (ok && dwarf &&
           !dwarf_next_lines(dwarf, offset, &offset, &unit, NULL, NULL, &table, &count))
        for (size_t i = 0; ok && i < count; i++)
            ok = line_add(cubin, table, dwarf_onesrcline(table, i));
    dwarf_end(dwarf);
    if (!ok)
        cubin->lines.count = 0;
    array_sort(&cubin->lines, line_compare);
}

struct cubin *cubin_open(const void *image, size_t size)
{
    struct cubin *cubin = NULL;
    char *scratch = NULL;
    Elf *elf = NULL;

    if (!memmem(image, size, ".debug_line", strlen(".debug_line")) ||
        elf_version(EV_CURRENT) == EV_NONE || !(scratch = malloc(size)))
        goto out;
    elf = elf_memory(memcpy(scratch, image, size), size);
    if (!elf || !table_relocate(elf) || !(cubin = calloc(1, sizeof(*cubin))))
        goto out;
    text_append(&cubin->image, image, size);
    elf_functions_visit(elf, function_add, cubin);
    lines_read(cubin, elf);
    if (!cubin->lines.count || cubin->image.failed) {
        cubin_close(cubin);
        cubin = NULL;
    }
out:
    elf_end(elf);
    free(scratch);
    return cubin;
}

void cubin_close(struct cubin *cubin)
{
    if (!cubin)
        return;
    text_free(&cubin->image);
    intern_free(&cubin->files);
    intern_free(&cubin->function_names);
    array_free(&cubin->function_addresses);
    array_free(&cubin->lines);
    free(cubin);
}

const void *cubin_image(const struct cubin *cubin, size_t *size)
{
    *size = cubin->image.size;
    return cubin->image.bytes;
}

bool cubin_line(const struct cubin *cubin, const char *function, uint64_t offset, const char **file,
                uint32_t *line)
{
    uint32_t id = intern_find(&cubin->function_names, function, strlen(function));
    size_t low = 0, high = cubin->lines.count;
    const struct line *found;
    uint64_t address;

    if (!id || id > cubin->function_addresses.count || offset > UINT32_MAX)
        return false;
    address = cubin->function_addresses.items[id - 1] + offset;
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (cubin->lines.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    found = low ? &cubin->lines.items[low - 1] : NULL;
    if (!found || !found->file || found->address >> 32 != address >> 32)
        return false;
    *file = intern_bytes(&cubin->files, found->file);
    *line = found->number;
    return true;
}
