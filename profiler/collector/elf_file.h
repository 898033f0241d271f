/* A library or program on disk, mapped for reading. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

/* NULL unless `path` is a regular ELF file. Close it with elf_end(). */
Elf *elf_file_open(const char *path);
/* The file's bytes from a linked address to the end of its segment. NULL if there are none. */
const char *elf_file_at(Elf *elf, uint64_t address, size_t *size);
/* The first section of this name, or NULL. */
Elf_Scn *elf_section_named(Elf *elf, const char *name);
/* Calls `visit` for each defined function in the fullest symbol table, until it returns false. */
void elf_functions_visit(Elf *elf, bool (*visit)(void *context, const char *name, const GElf_Sym *),
                         void *context);
