#include "profiler/collector/elf_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

Elf *elf_file_open(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    Elf *elf = NULL;

    if (fd < 0)
        return NULL;
    if (elf_version(EV_CURRENT) != EV_NONE && !fstat(fd, &status) && S_ISREG(status.st_mode))
        elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD))) {
        elf_end(elf);
        elf = NULL;
    }
    close(fd);
    return elf;
}

const char *elf_file_at(Elf *elf, uint64_t address, size_t *size)
{
    size_t file_size, count = 0;
    const char *file = elf_rawfile(elf, &file_size);
    GElf_Phdr segment;

    elf_getphdrnum(elf, &count);
    for (int i = 0; file && (size_t)i < count && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t into = address - segment.p_vaddr;

        if (segment.p_type == PT_LOAD && into < segment.p_filesz && segment.p_offset <= file_size &&
            segment.p_filesz <= file_size - segment.p_offset) {
            *size = segment.p_filesz - into;
            return file + segment.p_offset + into;
        }
    }
    return NULL;
}

Elf_Scn *elf_section_named(Elf *elf, const char *name)
{
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    size_t names;

    if (elf_getshdrstrndx(elf, &names))
        return NULL;
    while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
        const char *found = elf_strptr(elf, names, header.sh_name);

        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

void elf_functions_visit(Elf *elf, bool (*visit)(void *context, const char *name, const GElf_Sym *),
                         void *context)
{
    Elf_Scn *table = elf_section_named(elf, ".symtab");
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Data *data;

    if (!table)
        table = elf_section_named(elf, ".dynsym");
    if (!table || !gelf_getshdr(table, &header) || !(data = elf_getdata(table, NULL)))
        return;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        const char *name;

        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (name && !visit(context, name, &symbol))
            return;
    }
}
