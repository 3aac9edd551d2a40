#include "tools/stacks/space.h"

#include <elfutils/libdwelf.h>
#include <fnmatch.h>
#include <gelf.h>
#include <inttypes.h>
#include <unistd.h>

#include "profile/folder.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/assembly.h"
#include "tools/proc/files.h"
#include "tools/proc/processes.h"
#include "tools/symbols/cache.h"

enum image_role image_role_of(const char *path)
{
    static const struct {
        const char *pattern;
        enum image_role role;
    } roles[] = {{"libc.so*", IMAGE_GLIBC},        {"libc-[0-9]*", IMAGE_GLIBC},
                 {"libpthread[.-]*", IMAGE_GLIBC}, {"ld-linux*", IMAGE_GLIBC},
                 {"ld-[0-9]*", IMAGE_GLIBC},       {"ld64.so*", IMAGE_GLIBC},
                 {"libspinshim*", IMAGE_SHIM},     {"spinshim.so", IMAGE_SHIM},
                 {"libgomp*", IMAGE_OPENMP},       {"libomp[.-]*", IMAGE_OPENMP},
                 {"libiomp*", IMAGE_OPENMP}};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (fnmatch(roles[i].pattern, basename(path), 0) == 0)
            return roles[i].role;
    }
    return IMAGE_OTHER;
}

bool frame_is_runtime(const struct frame *frame)
{
    /* Code that makes the futex call itself, on behalf of the function that we want to name. */
    static const char *const functions[] = {
        "*lll_*",    "*futex_*",         "*pthread_*",      "syscall",        "GOMP_*",
        "gomp_*",    "runtime.futex*",   "runtime.lock*",   "omp_set_*lock*", "runtime.note*",
        "sem_*wait", "PGSemaphoreLock",  "LWLockAcquire*",  "s_lock",         "perform_spin_delay",
        "pg_usleep", "LWLockWaitForVar", "*syscall_cancel*"};
    for (size_t i = 0; frame->function && i < COUNT_OF(functions); i++) {
        if (fnmatch(functions[i], frame->function, 0) == 0)
            return true;
    }
    return frame->module && image_role_of(frame->module) != IMAGE_OTHER;
}

static void read_headers(struct image *image, Elf *elf)
{
    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(elf, &id);
    if (id_size > 0) {
        image->module.build_id_size = id_size < BUILD_ID_MAX ? (uint32_t)id_size : BUILD_ID_MAX;
        memcpy(image->module.build_id, id, image->module.build_id_size);
    }
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type == PT_LOAD && image->size == 0)
            image->first_address = header.p_vaddr - header.p_offset;
        if (header.p_type == PT_LOAD)
            image->size = header.p_vaddr + header.p_memsz - image->first_address;
    }
}

static void find_file(struct image *image, int32_t thread, const struct mapping *mapping)
{
    struct elf_file file;
    char *path = mapping_find_file(thread, mapping);
    if (path && elf_file_open(&file, path, (struct build_id){0})) {
        (void)snprintf(image->module.path, sizeof image->module.path, "%s", path);
        read_headers(image, file.elf);
        elf_file_close(&file);
    }
    free(path);
}

/* `first` maps the start of the file, and its code ends at `end`. */
static const struct image *image_for(struct spaces *spaces, int32_t thread,
                                     const struct mapping *first, uint64_t end)
{
    for (const struct image *image = spaces->images; image; image = image->next) {
        if (image->inode == first->inode && strcmp(image->path, first->path) == 0)
            return image;
    }
    struct image *image = allocate(1, sizeof *image);
    (void)stat(proc_path(thread, ".").text, &image->process);
    image->path = copy_text(first->path);
    image->inode = first->inode;
    image->role = image_role_of(first->path);
    find_file(image, thread, first);
    if (image->size == 0)
        image->size = end - first->start;
    image->next = spaces->images;
    return spaces->images = image;
}

static void read_maps(struct spaces *spaces, int32_t thread, struct space *space)
{
    struct mapping mapping;
    struct mapping first = {0};
    FILE *maps = process_open_maps(thread);
    while (process_next_mapping(maps, &mapping)) {
        space->profiled |= is_segment_name(basename(mapping.path));
        if (mapping.offset == 0 && (mapping.inode || strcmp(mapping.path, VDSO_NAME) == 0))
            first = mapping;
        if (!mapping.executable || !first.start || strcmp(first.path, mapping.path) != 0)
            continue;
        const struct image *image = image_for(spaces, thread, &first, mapping.end);
        space->images = grow(space->images, space->count, sizeof *space->images);
        space->images[space->count++] = (struct loaded_image){image, first.start};
        space->has_glibc |= image->role == IMAGE_GLIBC;
        space->has_openmp |= image->role == IMAGE_OPENMP;
        first.start = 0;
    }
    if (maps)
        (void)fclose(maps);
}

static bool are_alike(const struct space *a, const struct space *b)
{
    bool alike = a->count == b->count && a->profiled == b->profiled;
    for (size_t i = 0; alike && i < a->count; i++)
        alike =
            a->images[i].image == b->images[i].image && a->images[i].start == b->images[i].start;
    return alike;
}

struct space *space_open(struct spaces *spaces, int32_t thread)
{
    struct space found = {.next = spaces->spaces};
    read_maps(spaces, thread, &found);
    struct space *space = spaces->spaces;
    while (space && !are_alike(space, &found))
        space = space->next;
    if (space)
        free(found.images);
    else
        space = spaces->spaces = copy_array(&found, 1, sizeof found);
    space->users++;
    return space;
}

static void space_free(struct space *space)
{
    if (space->unwinder)
        space->free_unwinder(space->unwinder);
    free(space->images);
    free(space);
}

void space_close(struct spaces *spaces, struct space *space)
{
    if (!space || --space->users > 0)
        return;
    struct space **link = &spaces->spaces;
    while (*link != space)
        link = &(*link)->next;
    *link = space->next;
    space_free(space);
}

void spaces_free(struct spaces *spaces)
{
    for (struct space *space; (space = spaces->spaces);) {
        spaces->spaces = space->next;
        space_free(space);
    }
    for (struct image *image; (image = spaces->images);) {
        spaces->images = image->next;
        free(image->path);
        free(image);
    }
}

struct image_place space_place(const struct space *space, uint64_t address)
{
    for (size_t i = 0; i < space->count; i++) {
        const struct loaded_image *loaded = &space->images[i];
        if (address - loaded->start < loaded->image->size)
            return (struct image_place){loaded->image,
                                        address - loaded->start + loaded->image->first_address};
    }
    return (struct image_place){NULL, address};
}

static struct binary *binary_of(const struct image *image)
{
    if (!image || !image->module.path[0])
        return NULL;
    cache_act_for(&image->process);
    /* The file was matched by its inode, so its age does not matter. */
    return cache_binary(&image->module, &(struct module_origin){.started_unix_ns = UINT64_MAX});
}

struct frame *places_name(const struct image_place *places, size_t count, struct pool *pool,
                          size_t *depth)
{
    struct frame *frames = NULL;
    size_t first = 0;
    for (size_t i = 0; i + 1 < count && place_role(places[i]) != IMAGE_OTHER; i++)
        first = place_role(places[i]) == IMAGE_SHIM ? i + 1 : first;
    *depth = 0;
    for (const struct image_place *place = places + first; place < places + count; place++) {
        if (place_role(*place) == IMAGE_SHIM && (*depth > 0 || place + 1 < places + count))
            continue;
        struct binary *binary = binary_of(place->image);
        const struct resolution *found = binary ? binary_resolve(binary, place->address) : NULL;
        for (size_t i = 0; i < (found ? found->count : 1); i++) {
            const struct source_place *source =
                found ? &found->places[i] : &(struct source_place){0};
            frames = grow(frames, *depth, sizeof *frames);
            frames[*depth] =
                (struct frame){.function = pool_text(pool, source->function),
                               .file = pool_text(pool, source->file),
                               .module = place->image ? pool_text(pool, place->image->path) : NULL,
                               .address = place->address,
                               .line = source->line,
                               .inlined = found && i + 1 < found->count,
                               .wrapper = source->wrapper || place_role(*place) != IMAGE_OTHER};
            frames[*depth].wrapper |= frame_is_runtime(&frames[*depth]);
            frame_set_label(&frames[(*depth)++], pool);
        }
    }
    return pool_adopt(pool, frames);
}

const char *place_function(struct image_place place, struct pool *pool)
{
    struct binary *binary = binary_of(place.image);
    const struct resolution *found = binary ? binary_resolve(binary, place.address) : NULL;
    return found ? pool_text(pool, found->places[found->count - 1].function) : NULL;
}

void place_name_lock(struct image_place place, uint64_t address, struct pool *pool,
                     struct profile_site *site)
{
    const struct binary *binary = binary_of(place.image);
    uint64_t offset = 0;
    site->lock = site->lock_name =
        binary ? pool_take_text(pool, binary_variable(binary, place.address, &offset)) : NULL;
    if (site->lock && offset > 0)
        site->lock = pool_take_text(pool, format_text("%s+0x%" PRIx64, site->lock_name, offset));
    if (!site->lock && address)
        site->lock = pool_take_text(pool, format_text("0x%" PRIx64, address));
}

bool place_may_be_glibcs_lock(const struct space *space, uint64_t address, struct pool *pool)
{
    struct image_place place = space_place(space, address);
    const char *function = place_function(place, pool);
    if (function && strcmp(function, "syscall") == 0)
        return false;
    /* In a static program only the name can tell, and in a stripped one nothing can. */
    return space->has_glibc
               ? place_role(place) == IMAGE_GLIBC || place_role(place) == IMAGE_SHIM
               : !function || strstr(function, "lll_") || strstr(function, "pthread_") ||
                     strstr(function, "futex_abstimed_") || strstr(function, "futex_lock") ||
                     strstr(function, "syscall_cancel");
}
