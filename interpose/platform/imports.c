#include "interpose/platform/imports.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "interpose/platform/symbols.h"

static uintptr_t dynamic_value(const struct link_map *program, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = program->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader relocates these in place, except where the section is read-only. */
static const void *dynamic_table(const struct link_map *program, ElfW(Sxword) tag)
{
    const uintptr_t value = dynamic_value(program, tag);
    return (const void *)(value != 0 && value < program->l_addr ? value + program->l_addr : value);
}

/* The loader makes the whole pages of that range read-only once it has filled them in. */
static bool is_sealed(const struct link_map *program, uintptr_t page, uintptr_t page_size)
{
    const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        const uintptr_t start = program->l_addr + headers[i].p_vaddr;
        if (headers[i].p_type == PT_GNU_RELRO && page + page_size > start &&
            page + page_size <= start + headers[i].p_memsz)
            return true;
    }
    return false;
}

static bool store(const struct link_map *program, uintptr_t address, void (*hook)(void))
{
    const uintptr_t page_size = getauxval(AT_PAGESZ);
    const uintptr_t page = address & ~(page_size - 1);
    const bool sealed = is_sealed(program, page, page_size);
    if (sealed && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    *(void (**)(void))address = hook;
    if (sealed)
        (void)mprotect((void *)page, page_size, PROT_READ);
    return true;
}

const char *import_redirect(const char *name, void (*hook)(void))
{
    /* Calls go through the first table, or through the second in a build with -fno-plt. */
    static const ElfW(Sxword) tags[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const struct link_map *program = object_of_program();
    const ElfW(Sym) *symbols = dynamic_table(program, DT_SYMTAB);
    const char *strings = dynamic_table(program, DT_STRTAB);
    for (size_t table = 0; symbols && strings && table < sizeof tags / sizeof *tags; table++) {
        const ElfW(Rela) *entries = dynamic_table(program, tags[table][0]);
        const size_t count = dynamic_value(program, tags[table][1]) / sizeof *entries;
        for (size_t i = 0; entries && i < count; i++) {
            const size_t symbol = ELF64_R_SYM(entries[i].r_info);
            if (symbol != 0 && strcmp(strings + symbols[symbol].st_name, name) == 0)
                return store(program, program->l_addr + entries[i].r_offset, hook)
                           ? NULL
                           : "the system forbids changing the program's table of imports";
        }
    }
    return "the program does not import the function that is to be hooked";
}
