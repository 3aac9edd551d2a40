/* Other libraries beside this one, the loader, and code that the loader has never seen. */
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <sys/mman.h>

#include "tests/support/relay.h"
#include "tests/support/scenario.h"

static void contests(void)
{
    for (char **variety = scenario_arguments; *variety; variety++)
        contest_finish(contest_start(*variety));
}

static void one_wait(void)
{
    brief_wait();
    puts("the host's own output");
}

static void condition_variables(void)
{
    static const char *const varieties[] = {"adaptive", "recursive", "errorcheck", "robust"};
    pthread_condattr_t attributes;
    pthread_cond_t cond;
    const struct timespec far_off = {.tv_sec = (time_t)(now_ns() / SECOND) + 3600};
    relay_with_defaults();
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&cond, &attributes);
    for (size_t i = 0; i < COUNT_OF(varieties); i++) {
        struct any_lock *lock = any_lock_create(lock_variety_named(varieties[i]), false);
        relay_race((struct relay){.mutex = &lock->mutex, .cond = &cond, .deadline = &far_off});
        ANY_LOCK_ACQUIRE(lock);
        REQUIRE(pthread_cond_clockwait(&cond, &lock->mutex, CLOCK_REALTIME, &far_off) == ETIMEDOUT);
        any_lock_release(lock);
        any_lock_destroy(lock);
    }
    brief_wait();
}

static void plugin(void)
{
    brief_wait();
    void *handle = dlopen(scenario_arguments[0], RTLD_NOW);
    REQUIRE(handle);
    ((void (*)(void))dlsym(handle, "plugin_run"))();
}

static void *allocate(void *unused)
{
    void *blocks[64] = {0};
    for (unsigned i = 0; i < 4000; i++) {
        free(blocks[i % 64]);
        blocks[i % 64] = malloc((size_t)16 << i % 15);
        REQUIRE(blocks[i % 64]);
    }
    for (unsigned i = 0; i < 64; i++)
        free(blocks[i]);
    brief_wait();
    return unused;
}

/* Allocators take all their locks around a fork, and more at each thread's start and exit. */
static void busy_allocator(void)
{
    struct worker workers[6];
    REQUIRE(dlsym(RTLD_DEFAULT, scenario_arguments[0]));
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        workers[i] = worker_start(i % 3 == 2, allocate, NULL);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        worker_join(workers[i]);
}

extern _Atomic unsigned spied_allocations __attribute__((weak));
extern _Atomic unsigned spied_monotonic_clocks __attribute__((weak));

/* Prints the allocations before main(), and then what was spied on lock paths. */
static void spied_on(void)
{
    static const char *const varieties[] = {"normal", "robust", "spin", "rwlock"};
    REQUIRE(&spied_allocations);
    const unsigned at_start = spied_allocations;
    unsigned calls = 0;
    for (size_t i = 0; i < COUNT_OF(varieties); i++) {
        struct contest *contest =
            contest_prepare(any_lock_create(lock_variety_named(varieties[i]), false), false);
        calls -= spied_allocations + spied_monotonic_clocks;
        contest_open(contest);
        contest_settle(contest);
        calls += spied_allocations + spied_monotonic_clocks;
        contest_close(contest);
    }
    printf("%u %u\n", at_start, calls);
}

static void loading_and_unloading(void)
{
    struct contest *contest = contest_start("normal");
    for (unsigned i = 0; i < 20; i++) {
        void *handle = dlopen(scenario_arguments[0], RTLD_NOW);
        REQUIRE(handle && dlclose(handle) == 0);
    }
    contest_finish(contest);
}

static _Atomic int loader_phase;

static int stay_in_loader(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    loader_phase = 1;
    AWAIT(loader_phase == 2);
    return 1;
}

static void *enter_loader(void *unused)
{
    dl_iterate_phdr(stay_in_loader, NULL);
    return unused;
}

static void *wait_briefly(void *unused)
{
    brief_wait();
    return unused;
}

/* In the child the loader's lock stays held for good. */
static void fork_with_loader_locked(void)
{
    struct worker inside = worker_start(false, enter_loader, NULL);
    AWAIT(loader_phase == 1);
    worker_join(worker_start(true, wait_briefly, NULL));
    brief_wait();
    loader_phase = 2;
    worker_join(inside);
}

#if defined(__x86_64__)
void __register_frame(void *table);

static void wait_and_trace(void)
{
    void *frames[16];
    brief_wait();
    REQUIRE(backtrace(frames, COUNT_OF(frames)) >= 2);
}

static void *run_generated(void *code)
{
    for (unsigned i = 0; i < 20; i++)
        ((void (*)(void (*)(void)))code)(wait_and_trace);
    return NULL;
}

/* Once a table is registered, libgcc_s takes a mutex for every frame that it unwinds. */
static void generated_code(void)
{
    /* push %rbp; mov $1, %ebp; call *%rdi; pop %rbp; ret */
    static const uint8_t code[] = {0x55, 0xbd, 1, 0, 0, 0, 0xff, 0xd7, 0x5d, 0xc3};
    /* A CIE with the frame as it is at the call, and an FDE with absolute addresses. */
    static struct {
        uint8_t cie[24];
        uint32_t length, cie_offset;
        uint64_t start, size;
        uint32_t end;
    } table = {.cie = {20, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 16, 0x90, 1, 0x86, 2},
               .length = 20,
               .cie_offset = 28,
               .size = sizeof code};
    struct worker workers[CONTESTANTS];
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    REQUIRE(mprotect(memcpy(page, code, sizeof code), 4096, PROT_READ | PROT_EXEC) == 0);
    ((void (*)(void (*)(void)))page)(brief_wait);
    table.start = (uintptr_t)page;
    __register_frame(&table);
    for (unsigned i = 0; i < CONTESTANTS; i++)
        workers[i] = worker_start(false, run_generated, page);
    for (unsigned i = 0; i < CONTESTANTS; i++)
        worker_join(workers[i]);
}

/* Assembly whose table forgets a push, so that an unwinder takes `value` for a return address. */
void call_with_wrong_table(void (*function)(void), uintptr_t value);
__asm__(".text\ncall_with_wrong_table: .cfi_startproc\n"
        "push %rsi; call *%rdi; pop %rsi; ret\n.cfi_endproc");

static void wrong_unwind_table(void)
{
    call_with_wrong_table(brief_wait, 0x1001);
    call_with_wrong_table(brief_wait, UINTPTR_MAX - 1);
}
#else
static void generated_code(void)
{
    scenario_skip("the code is x86-64's");
}

static void wrong_unwind_table(void)
{
    generated_code();
}
#endif

const struct scenario scenarios[] = {SCENARIO(contests),
                                     SCENARIO(one_wait),
                                     SCENARIO(condition_variables),
                                     SCENARIO(plugin),
                                     SCENARIO(busy_allocator),
                                     SCENARIO(spied_on),
                                     SCENARIO(loading_and_unloading),
                                     SCENARIO(fork_with_loader_locked),
                                     SCENARIO(generated_code),
                                     SCENARIO(wrong_unwind_table),
                                     {0}};
