/*
 * libunwind, driven through its remote interface on this very process. Its local interface is
 * where the hazards are: the pipe that it validates addresses with, dl_iterate_phdr, and memory
 * allocated for each thread. Here it gets unwind tables and memory only from the accessors below,
 * which check every read, so that a wrong table or a JIT frame ends a stack and not the host.
 */
#include "interpose/record/stacks/unwind.h"

#if defined(__x86_64__) && __has_include(<libunwind-x86_64.h>)

#include <dlfcn.h>
#include <errno.h>
#include <libunwind-x86_64.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "interpose/platform/small_file.h"
#include "interpose/platform/state.h"

#define LIBUNWIND "libunwind-x86_64.so.8"
#define SPELLING(name) SPELLING_OF(name)
#define SPELLING_OF(name) #name

enum {
    PAGE_BITS = 12,
    KNOWN_PAGES = 16
};

static struct {
    __typeof__(unw_create_addr_space) *create_space;
    __typeof__(unw_set_caching_policy) *set_caching;
    __typeof__(unw_init_remote) *begin;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    int (*get_context)(unw_context_t *);
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                        void *);
    unw_addr_space_t space;
} library;

/*
 * libunwind still locks mutexes of its own, so only one thread at a time enters it and none ever
 * waits there. A child forked meanwhile finds this set for good, and uses the other unwinder.
 * Acquire and release hand `walk` from one thread to the next.
 */
static atomic_flag in_use = ATOMIC_FLAG_INIT;

/* Static, to spare small stacks. */
static struct {
    unw_context_t context;
    unw_cursor_t cursor;
    uintptr_t stack_bottom;
    uintptr_t stack_top;
    uintptr_t known_pages[KNOWN_PAGES];
} walk;

static bool is_readable(uintptr_t address)
{
    if (address >= walk.stack_bottom && address < walk.stack_top)
        return true;
    uintptr_t page = address >> PAGE_BITS;
    if (page == 0 || (walk.known_pages[page % KNOWN_PAGES] != page && !system_can_read(address)))
        return false;
    walk.known_pages[page % KNOWN_PAGES] = page;
    return true;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *context)
{
    (void)space, (void)context;
    if (write || !is_readable(address) || !is_readable(address + sizeof *value - 1))
        return -UNW_EINVAL;
    memcpy(value, (const void *)address, sizeof *value);
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *context)
{
    static const int slots[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    (void)space, (void)context;
    if (write || number < 0 || number > UNW_X86_64_RIP)
        return -UNW_EBADREG;
    *value = (unw_word_t)walk.context.uc_mcontext.gregs[slots[number]];
    return 0;
}

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *procedure,
                          int need_details, void *context)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0 || !object.dlfo_eh_frame)
        return -UNW_ENOINFO;
    const uint32_t *header = object.dlfo_eh_frame;
    if (header[0] != UNWIND_TABLE_SIGNATURE)
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {.start_ip = (uintptr_t)object.dlfo_map_start,
                            .end_ip = (uintptr_t)object.dlfo_map_end,
                            .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                            .u.rti = {.segbase = (uintptr_t)header,
                                      .table_data = (uintptr_t)&header[3],
                                      .table_len = header[2]}};
    return library.search_table(space, address, &table, procedure, need_details, context);
}

static void put_procedure(unw_addr_space_t space, unw_proc_info_t *procedure, void *context)
{
    (void)space, (void)procedure, (void)context;
}

static int find_dynamic_list(unw_addr_space_t space, unw_word_t *address, void *context)
{
    (void)space, (void)context;
    *address = 0;
    return -UNW_ENOINFO;
}

static bool find_functions(void *handle)
{
#define FIND(field, name) (*(void **)&library.field = dlsym(handle, SPELLING(name)))
    return FIND(create_space, unw_create_addr_space) && FIND(set_caching, unw_set_caching_policy) &&
           FIND(begin, unw_init_remote) && FIND(step, unw_step) &&
           FIND(get_register, unw_get_reg) && FIND(get_context, UNW_ARCH_OBJ(getcontext)) &&
           FIND(search_table, UNW_OBJ(dwarf_search_unwind_table));
}

/* libunwind opens its pipe when first used. With no descriptors allowed, it goes without. */
static bool create_space(void)
{
    unw_accessors_t accessors = {.find_proc_info = find_procedure,
                                 .put_unwind_info = put_procedure,
                                 .get_dyn_info_list_addr = find_dynamic_list,
                                 .access_mem = access_memory,
                                 .access_reg = access_register};
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) != 0)
        return false;
    unw_addr_space_t space = library.create_space(&accessors, 0);
    /* A cache would outlive a dlclose. */
    if (space && library.set_caching(space, UNW_CACHE_NONE) == 0)
        library.space = space;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
    return library.space;
}

/* Not by __libc_single_threaded, which older releases of glibc lack. */
static bool has_threads(void)
{
    char status[STATUS_MAX];
    (void)small_file_read("/proc/self/status", status, sizeof status);
    return !strstr(status, "\nThreads:\t1\n");
}

const char *libunwind_load(void)
{
    if (!system_allows(SYS_pipe2) || !system_allows(SYS_mincore) || !system_allows(SYS_msync))
        return "a seccomp filter is in force";
    if (has_threads())
        return "the program had threads before start-up";
    void *handle = dlopen(LIBUNWIND, RTLD_NOW | RTLD_NOLOAD);
    if (handle) {
        (void)dlclose(handle);
        return "the program uses libunwind itself";
    }
    /* Local, or its _Unwind functions would take the place of libgcc's in C++ code. */
    handle = dlopen(LIBUNWIND, RTLD_NOW | RTLD_LOCAL);
    bool ready = handle && find_functions(handle) && create_space();
    (void)dlerror();
    return ready ? NULL : LIBUNWIND " could not be loaded";
}

static bool walk_stack(struct frames *frames, uintptr_t stack_top)
{
    if (atomic_flag_test_and_set_explicit(&in_use, memory_order_acquire))
        return false;
    int saved = errno;
    unw_word_t address = 0;
    memset(walk.known_pages, 0, sizeof walk.known_pages);
    (void)library.get_context(&walk.context);
    walk.stack_bottom = (uintptr_t)walk.context.uc_mcontext.gregs[REG_RSP];
    walk.stack_top = stack_top;
    bool more = library.begin(&walk.cursor, library.space, NULL) == 0;
    while (more && library.step(&walk.cursor) > 0)
        more = library.get_register(&walk.cursor, UNW_REG_IP, &address) == 0 &&
               frames_add(frames, address);
    errno = saved;
    atomic_flag_clear_explicit(&in_use, memory_order_release);
    return true;
}

/* With signals blocked, since a handler that jumped out would leave the thread unrecorded. */
bool unwind_with_libunwind(struct frames *frames, uintptr_t stack_top)
{
    const uint64_t all = UINT64_MAX;
    uint64_t before;
    if (!library.space || !system_allows(SYS_rt_sigprocmask) ||
        system_call(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all, (long)&before, sizeof all, 0, 0) !=
            0)
        return false;
    thread_modes |= MODE_SAMPLING;
    const bool walked = walk_stack(frames, stack_top);
    thread_modes &= ~(uint32_t)MODE_SAMPLING;
    (void)system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&before, 0, sizeof before, 0, 0);
    return walked;
}

#else

const char *libunwind_load(void)
{
    return "this build has no libunwind support";
}

bool unwind_with_libunwind(struct frames *frames, uintptr_t stack_top)
{
    (void)frames, (void)stack_top;
    return false;
}

#endif
