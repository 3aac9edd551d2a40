#include "interpose/platform/copies.h"

#include "interpose/platform/symbols.h"

enum {
    /* l_info, which has a word for each standard tag, comes this early in a struct link_map. */
    SEARCHED_WORDS = 64
};

bool object_is_copy(const struct link_map *object)
{
    return object_is_named(object, "libspinshim.so");
}

bool copy_is_first(void)
{
    const struct link_map *object = object_of_library();
    while (object && (object = object->l_prev)) {
        if (object_is_copy(object))
            return false;
    }
    return true;
}

/* The loader keeps a private pointer to the dynamic entry, and skips the step if it is NULL. */
static void skip_constructors(struct link_map *object)
{
    const void **words = (const void **)object;
    const ElfW(Dyn) *entry = object->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != DT_INIT_ARRAY)
        entry++;
    for (size_t i = sizeof *object / sizeof *words; i < SEARCHED_WORDS; i++) {
        if (entry->d_tag == DT_INIT_ARRAY && words[i] == entry)
            words[i] = NULL;
    }
}

static void nothing(void)
{
}

/*
 * The first release does not look for other copies, and a later library's constructor runs before
 * this one's. Only the resolver of an indirect function runs earlier still, while the loader
 * relocates this library. It calls nothing outside it.
 */
static __attribute__((used)) void (*stop_later_copies(void))(void)
{
    const struct link_map *self = object_of_library();
    for (struct link_map *object = self ? self->l_next : NULL; object; object = object->l_next) {
        if (object_is_copy(object))
            skip_constructors(object);
    }
    return nothing;
}

/* Not static, because clang would export it regardless. */
__attribute__((visibility("hidden"))) void at_relocation(void)
    __attribute__((ifunc("stop_later_copies")));
static __attribute__((used)) void (*const relocated)(void) = at_relocation;
