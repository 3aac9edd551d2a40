#include "interpose/platform/glibc.h"

#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "interpose/platform/clock_waits.h"
#include "interpose/platform/symbols.h"

struct glibc glibc;

static const char never = 0;
const char *single_threaded = &never;
int (*glibc_find_object)(const void *, struct dl_find_object *);

/* The program may have a copy of the variable, which replaces libc's. */
static void resolve_newer_symbols(void)
{
    const uintptr_t copy = symbol_in(object_of_program(), "__libc_single_threaded").address;
    const uintptr_t own = symbol_in(object_of_libc(), "__libc_single_threaded").address;
    if (own != 0)
        single_threaded = (const char *)(copy != 0 ? copy : own);
    glibc_find_object =
        (__typeof__(glibc_find_object))symbol_in(object_of_libc(), "_dl_find_object").address;
}

static uintptr_t resolve_lock_function(const char *name)
{
    struct symbol symbol = symbol_next(name);
    if (symbol.object && symbol.object != object_of_libc() &&
        symbol.object != object_of_libpthread())
        glibc.other_interposer = symbol.object->l_name;
    return symbol.address;
}

/*
 * Before 2.34 glibc exports no description. But it makes a thread's clock from the id alone, so
 * the clock of a mock thread whose words are numbered tells which word that is.
 */
static intptr_t find_thread_id_by_clock(void)
{
    static alignas(64) int32_t mock[256];
    const int32_t count = sizeof mock / sizeof *mock;
    __typeof__(pthread_getcpuclockid) *get_clock =
        (__typeof__(get_clock))symbol_in_glibc("pthread_getcpuclockid").address;
    clockid_t clock;
    for (int32_t i = 0; i < count; i++)
        mock[i] = i;
    if (!get_clock || get_clock((pthread_t)mock, &clock) != 0)
        return 0;
    const int32_t word = ~clock >> 3; /* the kernel's encoding of a CPU clock */
    if (word <= 0 || word >= count)
        return 0;
    return (intptr_t)pthread_self() + word * (intptr_t)sizeof *mock -
           (intptr_t)arch_thread_pointer();
}

/* glibc describes its thread structure to debuggers: a field's bits, its count and its offset. */
static intptr_t find_thread_id_offset(void)
{
    struct symbol symbol = symbol_in(object_of_libc(), "_thread_db_pthread_tid");
    const uint32_t *field = (const uint32_t *)symbol.address;
    if (symbol.size != 3 * sizeof *field || field[0] != 32 || field[1] != 1)
        return find_thread_id_by_clock();
    return (intptr_t)pthread_self() + field[2] - (intptr_t)arch_thread_pointer();
}

/* Threads that race here all write the same values. */
void glibc_resolve(void)
{
    struct next_functions found;
#define RESOLVE_LOCK(name) found.name = (__typeof__(name) *)resolve_lock_function(#name);
#define RESOLVE_OTHER(name) found.name = (__typeof__(name) *)symbol_next(#name).address;
    LOCK_FUNCTIONS(RESOLVE_LOCK)
    OTHER_FUNCTIONS(RESOLVE_OTHER)
    clock_waits_supply(&found, &glibc.next);
    glibc.next = found;
    resolve_newer_symbols();
    glibc.thread_id_offset = find_thread_id_offset();
    uintptr_t read_clock = symbol_in(object_of_libc(), "clock_gettime").address;
    if (read_clock != 0)
        system_state.read_clock = (__typeof__(clock_gettime) *)read_clock;
    atomic_store_explicit(&glibc.resolved, true, memory_order_release);
}

/*
 * Naming them as dependencies would not do. A program's RUNPATH does not apply to this library, so
 * the loader would mix the system's libpthread with the program's own libc.
 */
void glibc_complete(void)
{
    static const char *const parts[] = {"libpthread.so.0", "libdl.so.2"};
    if (next()->sem_wait && next()->dlopen)
        return;
    const struct link_map *libc = object_of_libc();
    void *(*load)(const char *, int) =
        (void *(*)(const char *, int))symbol_in(libc, "__libc_dlopen_mode").address;
    for (size_t i = 0; load && i < sizeof parts / sizeof *parts; i++) {
        const char *name = strrchr(libc->l_name, '/');
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%.*s%s", name ? (int)(name + 1 - libc->l_name) : 0,
                       libc->l_name, parts[i]);
        if (!load(path, RTLD_NOW))
            (void)load(parts[i], RTLD_NOW);
    }
    glibc_resolve();
}

uint32_t thread_id(void)
{
    if (glibc.thread_id_offset != 0)
        return (uint32_t)glibc_thread_id();
    return (uint32_t)system_call(SYS_gettid, 0, 0, 0, 0, 0, 0);
}
