#include "interpose/platform/patch/pages.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define FORBIDDEN "the system forbids making new code executable"

enum {
    /* A page for every patch, since a program at a low address has no room for a longer step. */
    NEAR_TRIES = 32,
    TRIES = 88,
    SEARCH_STEP = 1 << 20
};

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void *map_anonymous(uintptr_t hint, size_t size)
{
    return mmap((void *)hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Below the program, because its heap grows above it. */
const char *island_reserve(struct code *island, uintptr_t near, uintptr_t reach)
{
    uintptr_t hint = getauxval(AT_PHDR) & ~(page_size() - 1);
    for (unsigned tries = 0; tries < TRIES; tries++) {
        hint -= tries < NEAR_TRIES ? page_size() : SEARCH_STEP;
        void *page = map_anonymous(hint, page_size());
        if (page == MAP_FAILED)
            break;
        island->address = (uintptr_t)page;
        if (island->address < near && near - island->address < reach - SEARCH_STEP)
            return NULL;
        island_release(island);
    }
    return "there is no free memory within a jump of it";
}

static bool make_executable(void *start, size_t size)
{
    __builtin___clear_cache(start, (char *)start + size);
    return mprotect(start, size, PROT_READ | PROT_EXEC) == 0;
}

const char *island_seal(const struct code *island)
{
    memcpy((void *)island->address, island->bytes, island->size);
    return make_executable((void *)island->address, page_size()) ? NULL : FORBIDDEN;
}

void island_release(const struct code *island)
{
    (void)munmap((void *)island->address, page_size());
}

/* Where some text came from. */
struct source {
    const char *path; /* NULL if it is not known */
    uintptr_t bias;
    const ElfW(Phdr) * headers;
    size_t header_count;
};

/* A private mapping of the file, so that debuggers and perf still know the page. */
static void *map_from(const struct source *source, uintptr_t start, size_t size)
{
    const ElfW(Phdr) *headers = source->headers;
    const uintptr_t address = start - source->bias;
    void *copy = MAP_FAILED;
    int file = source->path ? open(source->path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return copy;
    const uint64_t file_size = (uint64_t)lseek(file, 0, SEEK_END);
    for (size_t i = 0; i < source->header_count && copy == MAP_FAILED; i++) {
        uint64_t offset = address - headers[i].p_vaddr + headers[i].p_offset;
        if (headers[i].p_type == PT_LOAD && (headers[i].p_flags & PF_X) &&
            address + size > headers[i].p_vaddr &&
            address < headers[i].p_vaddr + headers[i].p_filesz &&
            offset + size - page_size() < file_size)
            copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, (off_t)offset);
    }
    (void)close(file);
    return copy;
}

static const char *replace_with(void *copy, uintptr_t start, size_t size, const struct code *code)
{
    const char *obstacle = NULL;
    if (copy == MAP_FAILED)
        return "there is no memory for a copy of its page";
    memcpy(copy, (const void *)start, size);
    memcpy((char *)copy + (code->address - start), code->bytes, code->size);
    if (!make_executable(copy, size))
        obstacle = FORBIDDEN;
    else if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start) == MAP_FAILED)
        obstacle = "the system forbids replacing its page";
    if (obstacle)
        (void)munmap(copy, size);
    else
        __builtin___clear_cache((char *)code->address, (char *)code_end(code));
    return obstacle;
}

static const char *replace_text(const struct source *source, const struct code *code)
{
    const uintptr_t start = code->address & ~(page_size() - 1);
    const size_t size = (code_end(code) - start + page_size() - 1) & ~(page_size() - 1);
    if (!replace_with(map_from(source, start, size), start, size, code))
        return NULL;
    return replace_with(map_anonymous(0, size), start, size, code);
}

const char *text_replace(const struct code *code)
{
    return replace_text(&(struct source){.path = getauxval(AT_BASE) != 0 ? "/proc/self/exe" : NULL,
                                         .bias = object_of_program()->l_addr,
                                         .headers = (const void *)getauxval(AT_PHDR),
                                         .header_count = getauxval(AT_PHNUM)},
                        code);
}

const char *text_replace_in(const struct link_map *library, const struct code *code)
{
    /* A library is linked at address 0, with its headers first. */
    const ElfW(Ehdr) *header = (const void *)library->l_addr;
    if (!header)
        return replace_text(&(struct source){0}, code);
    return replace_text(
        &(struct source){.path = library->l_name,
                         .bias = library->l_addr,
                         .headers = (const void *)(library->l_addr + header->e_phoff),
                         .header_count = header->e_phnum},
        code);
}
