#include "tools/segment/naming.h"

#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/segment/overrides.h"
#include "tools/segment/runtimes.h"
#include "tools/symbols/cache.h"
#include "tools/symbols/names.h"

static void list_module(struct profile *profile, const struct module_entry *entry,
                        const char *problem)
{
    struct build_id id = {entry->build_id, entry->build_id_size};
    struct profile_module module = {pool_text(profile->pool, entry->path),
                                    pool_take_text(profile->pool, build_id_text(id)),
                                    pool_text(profile->pool, problem)};
    for (size_t i = 0; i < profile->module_count; i++) {
        if (profile->modules[i].path == module.path &&
            profile->modules[i].build_id == module.build_id)
            return;
    }
    profile->modules = grow(profile->modules, profile->module_count, sizeof module);
    profile->modules[profile->module_count++] = module;
}

static struct binary *binary_of(struct naming *naming, place_t place)
{
    const struct segment_copy *copy = naming->snapshot->copy;
    uint32_t number = place_module(place);
    const struct module_entry *module = &copy->modules[number];
    if (!naming->binaries[number] && module->path[0] && !(naming->flags & PROFILE_NO_SYMBOLS)) {
        struct module_origin origin = {copy->header.summary.started_unix_ns,
                                       copy->running ? &naming->snapshot->status : NULL};
        naming->binaries[number] = cache_binary(module, &origin);
        list_module(naming->profile, module, binary_problem(naming->binaries[number]));
    }
    return naming->binaries[number];
}

size_t name_place(struct naming *naming, place_t place, struct frame frames[INLINE_DEPTH_MAX])
{
    struct pool *pool = naming->profile->pool;
    struct binary *binary = binary_of(naming, place);
    const struct resolution *found = binary ? binary_resolve(binary, place_address(place)) : NULL;
    const char *module = pool_text(pool, naming->snapshot->copy->modules[place_module(place)].path);
    size_t count = found ? found->count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct source_place *source = found ? &found->places[i] : &(struct source_place){0};
        frames[i] = (struct frame){.function = pool_text(pool, source->function),
                                   .file = pool_text(pool, source->file),
                                   .module = module,
                                   .address = place_address(place),
                                   .line = source->line,
                                   .inlined = i + 1 < count,
                                   .wrapper = source->wrapper};
        frame_set_label(&frames[i], pool);
    }
    return count;
}

/* Where SpinLockAcquire is a function and not a macro, the arguments name it for every caller. */
static bool arguments_name_caller(const struct site *source)
{
    return source->function[0] && strcmp(basename(source->file), "spin.h") != 0 &&
           strcmp(source->function, "SpinLockAcquire") != 0;
}

/*
 * A function that ends with an unlock may jump to it, and so leave no frame. The call before the
 * next return address still tells which it was. Adds to `count` frames, and returns the new count.
 */
static size_t add_place(struct naming *naming, const struct site *source, place_t place,
                        struct frame *frames, size_t count)
{
    struct binary *binary = source->victim ? binary_of(naming, place) : NULL;
    const uint64_t callee = binary ? binary_callee(binary, place_address(place)) : 0;
    if (callee != 0) {
        struct frame entry[INLINE_DEPTH_MAX];
        const struct frame *own =
            &entry[name_place(naming, place_make(place_module(place), callee + 1), entry) - 1];
        if (count == 0 || own->function != frames[count - 1].function)
            frames[count++] = *own;
    }
    return count + name_place(naming, place, frames + count);
}

/* Returns what the lock is called, if the frames tell. */
static const char *name_caller(struct naming *naming, const struct site *source,
                               struct profile_site *site)
{
    struct pool *pool = naming->profile->pool;
    struct frame frames[(1 + CALLERS_MAX) * (1 + INLINE_DEPTH_MAX)];
    size_t count = add_place(naming, source, source->caller, frames, 0);
    const bool judged = kind_has(site->kind, ABILITY_IDLE); /* by all of its callers */
    for (size_t i = 0;
         i < CALLERS_MAX && source->callers[i] && (judged || frames_hide_caller(frames, count));
         i++)
        count = add_place(naming, source, source->callers[i], frames, count);
    const char *lock = site_set_caller(site, frames, count);
    frame_set_label(&site->frame, pool);
    if (arguments_name_caller(source)) {
        site->frame.under = NULL;
        site->frame.label = site->frame.function = pool_text(pool, source->function);
        site->frame.file = pool_text(pool, basename(source->file));
        site->frame.line = source->line > 0 ? (uint32_t)source->line : 0;
        site->frame.wrapper = name_is_wrapper(source->function);
        site->via = NULL;
        if (override_for(&site->frame) != CLASS_UNKNOWN)
            site->class = override_for(&site->frame);
    }
    return lock;
}

static void name_lock(struct naming *naming, const struct site *source, const char *known_as,
                      struct profile_site *site)
{
    struct pool *pool = naming->profile->pool;
    site->other_locks = source->other_locks != 0;
    site->lock = site->lock_name = pool_text(pool, known_as ? known_as : source->lock_name);
    if (site->lock || site->other_locks)
        return;
    const struct binary *binary = binary_of(naming, source->lock_place);
    uint64_t offset = 0;
    if (binary)
        site->lock = site->lock_name = pool_take_text(
            pool, binary_variable(binary, place_address(source->lock_place), &offset));
    if (site->lock && offset > 0)
        site->lock = pool_take_text(pool, format_text("%s+0x%" PRIx64, site->lock_name, offset));
    if (!site->lock && source->lock)
        site->lock = pool_take_text(pool, format_text("0x%" PRIx64, source->lock));
}

void name_site(struct naming *naming, const struct site *source, struct profile_site *site)
{
    site->kind = (enum lock_kind)source->kind;
    name_lock(naming, source, name_caller(naming, source, site), site);
}
