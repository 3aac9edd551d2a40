#include "interpose/platform/symbols.h"

#include <stdatomic.h>

#define SONAME "libspinshim.so"

enum {
    VERSION_HIDDEN = 0x8000
};

struct tables {
    const ElfW(Sym) * symbols;
    const char *strings;
    const ElfW(Half) * versions;
    const uint32_t *gnu_hash;
    const Elf_Symndx *sysv_hash;
    const ElfW(Dyn) * soname;
};

static struct tables tables_of(const struct link_map *object)
{
    struct tables tables = {0};
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these in place, except where the section is read-only. */
        uintptr_t value = entry->d_un.d_ptr;
        const void *address =
            (const void *)(value < object->l_addr ? value + object->l_addr : value);
        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            tables.strings = address;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = address;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            tables.sysv_hash = address;
        else if (entry->d_tag == DT_SONAME)
            tables.soname = entry;
    }
    return tables;
}

/* Compares by itself, because strcmp may belong to a sanitizer that has not started yet. */
static bool is_same(const char *text, const char *name)
{
    while (*name && *name == *text) {
        name++;
        text++;
    }
    return *name == *text;
}

static bool defines(const struct tables *tables, size_t index, const char *name)
{
    return is_same(tables->strings + tables->symbols[index].st_name, name) &&
           tables->symbols[index].st_shndx != SHN_UNDEF &&
           !(tables->versions && (tables->versions[index] & VERSION_HIDDEN));
}

static size_t search_gnu(const struct tables *tables, const char *name)
{
    const uint32_t bucket_count = tables->gnu_hash[0];
    const uint32_t first_symbol = tables->gnu_hash[1];
    const uint32_t *buckets = tables->gnu_hash + 4 + tables->gnu_hash[2] * (sizeof(ElfW(Addr)) / 4);
    const uint32_t *chains = buckets + bucket_count;
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index != 0; index++) {
        uint32_t chain = chains[index - first_symbol];
        if ((chain ^ hash) <= 1 && defines(tables, index, name))
            return index;
        if (chain & 1)
            break;
    }
    return 0;
}

/* Objects with only the old table are rare and small, so its symbol count is all that is used. */
static size_t search_all(const struct tables *tables, const char *name)
{
    for (size_t index = 1; index < tables->sysv_hash[1]; index++) {
        if (defines(tables, index, name))
            return index;
    }
    return 0;
}

struct symbol symbol_in(const struct link_map *object, const char *name)
{
    struct tables tables = object ? tables_of(object) : (struct tables){0};
    size_t index = 0;
    if (tables.symbols && tables.strings && tables.gnu_hash)
        index = search_gnu(&tables, name);
    else if (tables.symbols && tables.strings && tables.sysv_hash)
        index = search_all(&tables, name);
    if (index == 0)
        return (struct symbol){0};
    const ElfW(Sym) *found = &tables.symbols[index];
    return (struct symbol){.address = object->l_addr + found->st_value,
                           .size = found->st_size,
                           .type = ELF64_ST_TYPE(found->st_info),
                           .other = found->st_other,
                           .object = object};
}

static bool object_is_named(const struct link_map *object, const char *soname)
{
    const struct tables tables = tables_of(object);
    return tables.soname && tables.strings &&
           is_same(tables.strings + tables.soname->d_un.d_val, soname);
}

const struct link_map *object_of_program(void)
{
    return _r_debug.r_map;
}

const struct link_map *object_of_library(void)
{
    const struct link_map *object = object_of_program();
    while (object && object->l_ld != _DYNAMIC)
        object = object->l_next;
    return object;
}

/* For objects that are never unloaded. */
static const struct link_map *object_named(const char *soname,
                                           _Atomic(const struct link_map *) *remembered)
{
    /* Relaxed: the loader wrote the entry before any thread could get here. */
    const struct link_map *object = atomic_load_explicit(remembered, memory_order_relaxed);
    if (object)
        return object;
    object = object_of_program();
    while (object && !object_is_named(object, soname))
        object = object->l_next;
    atomic_store_explicit(remembered, object, memory_order_relaxed);
    return object;
}

const struct link_map *object_of_libc(void)
{
    static _Atomic(const struct link_map *) libc;
    return object_named("libc.so.6", &libc);
}

const struct link_map *object_of_first_copy(void)
{
    static _Atomic(const struct link_map *) first;
    return object_named(SONAME, &first);
}

const struct link_map *object_of_libpthread(void)
{
    static _Atomic(const struct link_map *) libpthread;
    return symbol_in(object_of_libc(), "sem_wait").address != 0
               ? object_of_libc()
               : object_named("libpthread.so.0", &libpthread);
}

/* libpthread comes first: before 2.34 libc has only stand-ins for some of its functions. */
struct symbol symbol_in_glibc(const char *name)
{
    static _Atomic(const struct link_map *) libdl;
    struct symbol symbol = symbol_in(object_of_libpthread(), name);
    if (symbol.address != 0 || object_of_libpthread() == object_of_libc())
        return symbol;
    symbol = symbol_in(object_of_libc(), name);
    return symbol.address != 0 ? symbol : symbol_in(object_named("libdl.so.2", &libdl), name);
}

struct symbol symbol_next(const char *name)
{
    const struct link_map *libc = object_of_libc();
    const struct link_map *object = object_of_library();
    while (object && (object = object->l_next) && object != libc) {
        struct symbol symbol = symbol_in(object, name);
        if (symbol.type == STT_FUNC && !object_is_named(object, SONAME))
            return symbol;
    }
    return symbol_in_glibc(name);
}
