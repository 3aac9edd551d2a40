/* The programs and libraries in a process's address space. Forks share one description. */
#ifndef SPINSHIM_TOOLS_STACKS_SPACE_H
#define SPINSHIM_TOOLS_STACKS_SPACE_H

#include "tools/model/model.h"
#include "tools/symbols/binary.h"

#define VDSO_NAME "[vdso]"

enum image_role {
    IMAGE_OTHER,
    IMAGE_GLIBC,
    IMAGE_SHIM,
    IMAGE_OPENMP
};

enum image_role image_role_of(const char *path);

/* Whether the frame is in the lock code of glibc, OpenMP, Go or PostgreSQL. */
bool frame_is_runtime(const struct frame *frame);

/* An ELF file. It never changes, and lasts as long as the `struct spaces` that found it. */
struct image {
    struct module_entry module; /* with the path by which we can open it */
    char *path;                 /* as the process knows it */
    struct stat process;        /* of a process that has it, for its owner */
    ino_t inode;
    uint64_t first_address; /* that the file gives its first byte */
    uint64_t size;          /* in memory */
    enum image_role role;
    struct image *next;
};

/* An address as its ELF file numbers it. Without an image, it is the raw one. */
struct image_place {
    const struct image *image;
    uint64_t address;
};

struct loaded_image {
    const struct image *image;
    uint64_t start;
};

struct space {
    struct loaded_image *images;
    size_t count;
    bool profiled;  /* it has a segment mapped, so the library's hooks record */
    bool has_glibc; /* as a library of its own */
    bool has_openmp;
    unsigned users;
    struct unwinder *unwinder; /* made by the first unwind(), which also sets the next */
    void (*free_unwinder)(struct unwinder *unwinder);
    struct space *next;
};

/* Starts zeroed. It serves one thread. */
struct spaces {
    struct space *spaces;
    struct image *images;
};

/* Never NULL: it is empty if the thread's maps cannot be read. */
struct space *space_open(struct spaces *spaces, int32_t thread);
void space_close(struct spaces *spaces, struct space *space);
void spaces_free(struct spaces *spaces);

struct image_place space_place(const struct space *space, uint64_t address);

static inline enum image_role place_role(struct image_place place)
{
    return place.image ? place.image->role : IMAGE_OTHER;
}

/*
 * Names a stack of return addresses, with its inlined calls, and leaves out the library's own
 * frames and what they called. The pool owns the result. Only the main thread may ask for names.
 */
struct frame *places_name(const struct image_place *places, size_t count, struct pool *pool,
                          size_t *depth);

/* The function that holds a return address, or NULL. */
const char *place_function(struct image_place place, struct pool *pool);

/* Sets a site's `lock` and `lock_name`, for a lock at `address`. */
void place_name_lock(struct image_place place, uint64_t address, struct pool *pool,
                     struct profile_site *site);

/* Whether glibc's lock code can be at this return address. `syscall()` serves other people's. */
bool place_may_be_glibcs_lock(const struct space *space, uint64_t address, struct pool *pool);

#endif
