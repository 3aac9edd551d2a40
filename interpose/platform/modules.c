#include "interpose/platform/modules.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/system.h"
#include "interpose/platform/symbols.h"
#include "interpose/platform/unloading.h"
#include "profile/record.h"

enum {
    FIRST_OBJECTS_MAX = 256,
    KNOWN_MAX = 16
};

/* What was loaded at start-up stays loaded. These are only compared, and never followed. */
static const struct link_map *first_objects[FIRST_OBJECTS_MAX];

/* Those of them that have been asked about, the program first, so that each is identified once. */
static struct known {
    _Atomic uintptr_t size; /* stored last, with release; 0 until then */
    uintptr_t start;
    struct module module;
} known[KNOWN_MAX];
static _Atomic unsigned known_count; /* relaxed: it only hands out places */

static char program_path[MODULE_PATH_MAX];

static size_t padded(size_t size, size_t alignment)
{
    return (size + alignment - 1) & ~(alignment - 1);
}

static void find_build_id(struct module *module, const ElfW(Phdr) * notes)
{
    const uint8_t *start = (const uint8_t *)(module->bias + notes->p_vaddr);
    const size_t alignment = notes->p_align == 8 ? 8 : 4;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes->p_memsz;) {
        const ElfW(Nhdr) *note = (const void *)(start + at);
        size_t body = at + padded(sizeof *note + note->n_namesz, alignment);
        at = padded(body + note->n_descsz, alignment);
        if (at <= notes->p_memsz && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
            memcmp(note + 1, "GNU", 4) == 0 && note->n_descsz <= BUILD_ID_MAX) {
            module->build_id = start + body;
            module->build_id_size = note->n_descsz;
        }
    }
}

static void identify(struct module *module, const ElfW(Phdr) * headers, size_t count)
{
    module->headers = headers;
    module->header_count = (uint32_t)count;
    for (size_t i = 0; i < count && !module->build_id; i++) {
        if (headers[i].p_type == PT_NOTE)
            find_build_id(module, &headers[i]);
    }
    const uint8_t *bytes = module->build_id ? module->build_id : (const uint8_t *)module->path;
    size_t size = module->build_id ? module->build_id_size : strlen(module->path);
    module->key = 1;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t piece = 0;
        for (size_t i = at; i < size && i < at + sizeof piece; i++)
            piece = piece << 8 | bytes[i];
        module->key = key_mix(module->key, piece << 1);
    }
}

static void remember(const struct module *module, uintptr_t start, uintptr_t end)
{
    const unsigned index = RELAXED_LOAD(&known_count) < KNOWN_MAX
                               ? atomic_fetch_add_explicit(&known_count, 1, memory_order_relaxed)
                               : KNOWN_MAX;
    if (index >= KNOWN_MAX)
        return;
    known[index].start = start;
    known[index].module = *module;
    atomic_store_explicit(&known[index].size, end - start, memory_order_release);
}

void modules_start(void)
{
    const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);
    const size_t count = getauxval(AT_PHNUM);
    const struct link_map *object = object_of_program();
    if (!object)
        return;
    /*
     * Without an interpreter base, the loader was run as the program, and /proc names that. Under a
     * filter and with no profile, start-up keeps to the calls that the loader has made.
     */
    if (getauxval(AT_BASE) == 0 || (!segment.header && !system_allows(SYS_readlinkat)) ||
        readlink("/proc/self/exe", program_path, sizeof program_path - 1) < 0)
        text_copy(program_path, sizeof program_path, (const char *)getauxval(AT_EXECFN));
    struct module program = {.bias = object->l_addr, .path = program_path};
    uintptr_t program_start = UINTPTR_MAX;
    uintptr_t program_end = 0;
    identify(&program, headers, count);
    for (size_t i = 0; i < count; i++) {
        uintptr_t start = program.bias + headers[i].p_vaddr;
        if (headers[i].p_type != PT_LOAD)
            continue;
        program_start = start < program_start ? start : program_start;
        program_end = start + headers[i].p_memsz;
    }
    remember(&program, program_start, program_end);
    /* A constructor may have loaded a plugin already, but those all come after the loader. */
    for (size_t i = 0; object && i < FIRST_OBJECTS_MAX && object->l_addr != _r_debug.r_ldbase;
         i++) {
        first_objects[i] = object;
        object = object->l_next;
    }
}

static __attribute__((noinline)) struct module find_module(uintptr_t address)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0 || !found.dlfo_link_map)
        return (struct module){.path = ""};
    const ElfW(Ehdr) *header = found.dlfo_map_start;
    struct module module = {.bias = found.dlfo_link_map->l_addr,
                            .path = found.dlfo_link_map->l_name};
    /* The program headers are mapped if they lie in the first page, as a linker puts them. */
    bool mapped = memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
                  header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) <= 4096;
    identify(&module, (const void *)((const char *)header + (mapped ? header->e_phoff : 0)),
             mapped ? header->e_phnum : 0);
    for (size_t i = 0; i < FIRST_OBJECTS_MAX && first_objects[i]; i++) {
        if (first_objects[i] == found.dlfo_link_map)
            remember(&module, (uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end);
    }
    return module;
}

struct module module_at(uintptr_t address)
{
    for (const struct known *entry = known; entry < known + KNOWN_MAX; entry++) {
        const uintptr_t size = atomic_load_explicit(&entry->size, memory_order_acquire);
        if (size == 0)
            break;
        if (address - entry->start < size)
            return entry->module;
    }
    return find_module(address);
}

/* A program that has changed its folder since gives a wrong path, which the build id exposes. */
static void store_path(struct module_entry *entry, const char *path)
{
    size_t used = 0;
    if (path[0] != '/' && strchr(path, '/') && system_allows(SYS_getcwd)) {
        long size = system_call(SYS_getcwd, (long)entry->path, sizeof entry->path / 2, 0, 0, 0, 0);
        used = size > 0 ? (size_t)size : 0;
    }
    if (used > 0)
        entry->path[used - 1] = '/';
    text_copy(entry->path + used, sizeof entry->path - used, path);
}

static void fill_module(struct module_entry *entry, const void *context)
{
    const struct module *module = context;
    entry->build_id_size = module->build_id_size;
    if (module->build_id)
        memcpy(entry->build_id, module->build_id, module->build_id_size);
    store_path(entry, module->path);
}

place_t place_of(uintptr_t address)
{
    const struct module module = module_at(address);
    const uint32_t number =
        segment.header && module.key != 0 ? module_number(module.key, fill_module, &module) : 0;
    return place_make(number, number != 0 ? address - module.bias : address);
}

place_t place_of_released(uintptr_t address)
{
    if (!unloading_defer())
        return place_make(0, address);
    const place_t place = place_of(address);
    unloading_allow();
    return place;
}
