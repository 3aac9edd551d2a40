#include "interpose/platform/glibc.h"

#include <sys/syscall.h>

#include "interpose/platform/symbols.h"

struct glibc glibc;

static uintptr_t resolve_lock_function(const char *name)
{
    struct symbol symbol = symbol_next(name);
    if (symbol.object && symbol.object != object_of_libc())
        glibc.other_interposer = symbol.object->l_name;
    return symbol.address;
}

/* glibc describes its thread structure to debuggers: a field's bits, its count and its offset. */
static intptr_t find_thread_id_offset(void)
{
    struct symbol symbol = symbol_in(object_of_libc(), "_thread_db_pthread_tid");
    const uint32_t *field = (const uint32_t *)symbol.address;
    if (symbol.size != 3 * sizeof *field || field[0] != 32 || field[1] != 1)
        return 0;
    return (intptr_t)pthread_self() + field[2] - (intptr_t)arch_thread_pointer();
}

/* Threads that race here all write the same values. */
void glibc_resolve(void)
{
#define RESOLVE_LOCK(name) glibc.next.name = (__typeof__(name) *)resolve_lock_function(#name);
#define RESOLVE_OTHER(name) glibc.next.name = (__typeof__(name) *)symbol_next(#name).address;
    LOCK_FUNCTIONS(RESOLVE_LOCK)
    OTHER_FUNCTIONS(RESOLVE_OTHER)
    glibc.thread_id_offset = find_thread_id_offset();
    uintptr_t read_clock = symbol_in(object_of_libc(), "clock_gettime").address;
    if (read_clock != 0)
        system_state.read_clock = (__typeof__(clock_gettime) *)read_clock;
    atomic_store_explicit(&glibc.resolved, true, memory_order_release);
}

uint32_t thread_id(void)
{
    if (glibc.thread_id_offset != 0)
        return (uint32_t)glibc_thread_id();
    return (uint32_t)system_call(SYS_gettid, 0, 0, 0, 0, 0, 0);
}
