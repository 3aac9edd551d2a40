#include "interpose/platform/patch/pages.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define FORBIDDEN "the system forbids making new code executable"

enum {
    /* The first steps are short, since a program at a low address has no room for a long one. */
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

static size_t whole_pages(size_t size)
{
    return (size + page_size() - 1) & ~(page_size() - 1);
}

uintptr_t page_of(const struct code *code)
{
    return code->address & ~(page_size() - 1);
}

/* Below the program, because its heap grows above it. */
uintptr_t islands_reserve(size_t size)
{
    const uintptr_t program = getauxval(AT_PHDR) & ~(page_size() - 1);
    uintptr_t hint = program;
    for (unsigned tries = 0; tries < TRIES; tries++) {
        hint -= tries < NEAR_TRIES ? whole_pages(size) : SEARCH_STEP;
        void *pages = map_anonymous(hint, size);
        if (pages == MAP_FAILED)
            break;
        if (program - (uintptr_t)pages <= (uintptr_t)TRIES * SEARCH_STEP)
            return (uintptr_t)pages;
        (void)munmap(pages, size);
    }
    return 0;
}

static bool make_executable(void *start, size_t size)
{
    __builtin___clear_cache(start, (char *)start + size);
    return mprotect(start, size, PROT_READ | PROT_EXEC) == 0;
}

const char *islands_seal(uintptr_t islands, size_t size)
{
    return make_executable((void *)islands, size) ? NULL : FORBIDDEN;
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

static const char *replace_with(void *copy, uintptr_t start, size_t size,
                                const struct code *const *codes)
{
    const char *obstacle = NULL;
    if (copy == MAP_FAILED)
        return "there is no memory for a copy of its page";
    memcpy(copy, (const void *)start, size);
    for (size_t i = 0; codes[i]; i++)
        memcpy((char *)copy + (codes[i]->address - start), codes[i]->bytes, codes[i]->size);
    if (!make_executable(copy, size))
        obstacle = FORBIDDEN;
    else if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start) == MAP_FAILED)
        obstacle = "the system forbids replacing its page";
    if (obstacle)
        (void)munmap(copy, size);
    else
        __builtin___clear_cache((char *)start, (char *)start + size);
    return obstacle;
}

static const char *replace_text(const struct source *source, const struct code *const *codes)
{
    const uintptr_t start = page_of(codes[0]);
    size_t size = 0;
    for (size_t i = 0; codes[i]; i++) {
        if (code_end(codes[i]) > start + size)
            size = whole_pages(code_end(codes[i]) - start);
    }
    if (!replace_with(map_from(source, start, size), start, size, codes))
        return NULL;
    return replace_with(map_anonymous(0, size), start, size, codes);
}

const char *text_replace(const struct code *const *codes)
{
    return replace_text(&(struct source){.path = getauxval(AT_BASE) != 0 ? "/proc/self/exe" : NULL,
                                         .bias = object_of_program()->l_addr,
                                         .headers = (const void *)getauxval(AT_PHDR),
                                         .header_count = getauxval(AT_PHNUM)},
                        codes);
}

const char *text_replace_in(const struct link_map *library, const struct code *code)
{
    /* A library is linked at address 0, with its headers first. */
    const ElfW(Ehdr) *header = (const void *)library->l_addr;
    const struct code *const codes[] = {code, NULL};
    if (!header)
        return replace_text(&(struct source){0}, codes);
    return replace_text(
        &(struct source){.path = library->l_name,
                         .bias = library->l_addr,
                         .headers = (const void *)(library->l_addr + header->e_phoff),
                         .header_count = header->e_phnum},
        codes);
}
