/*
 * AddressSanitizer's shared runtime ends the program unless it is the first library in the loader's
 * list, for fear that an earlier one replaces malloc. This one does not. The runtime passes over
 * entries without a name, so this library goes without one until the runtime has started.
 *
 * The runtime's option for this would not do: it excuses every other library too, and a program
 * that has __asan_default_options() overrides ours.
 */
#include "interpose/platform/symbols.h"

static char *own_name; /* NULL unless it is hidden */

__attribute__((constructor(101))) static void restore_name(void)
{
    if (own_name)
        ((struct link_map *)object_of_library())->l_name = own_name;
}

/*
 * The runtime starts before any constructor. Only the resolver of an indirect function runs earlier
 * still, while the loader relocates this library, and it must call nothing outside it.
 */
static __attribute__((used)) void (*hide_name(void))(void)
{
    static char nameless[1];
    struct link_map *self = (struct link_map *)object_of_library();
    for (const struct link_map *later = self; later && !own_name; later = later->l_next) {
        if (symbol_in(later, "__asan_init").address != 0) {
            own_name = self->l_name;
            self->l_name = nameless;
        }
    }
    return restore_name;
}

/* Not static, because clang would export it regardless. */
__attribute__((visibility("hidden"))) void at_relocation(void) __attribute__((ifunc("hide_name")));
static __attribute__((used)) void (*const relocated)(void) = at_relocation;
