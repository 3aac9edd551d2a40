/* Waits below frames that are hard to unwind, or whose tables are wrong or about to go. */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>

#include "tests/support/scenario.h"

#if defined(__x86_64__)
static void in_handler(int unused)
{
    (void)unused;
    brief_wait();
}

/* Together with alloca, the alignment makes gcc describe the frame with an expression. */
static NOINLINE void realigned(size_t length)
{
    _Alignas(128) volatile char aligned[128];
    volatile char *variable = __builtin_alloca(length);
    aligned[0] = variable[0] = 0;
    REQUIRE(raise(SIGUSR1) == aligned[0] + variable[0]);
}

static void handler_and_realignment(void)
{
    REQUIRE(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL) == 0);
    realigned(strlen(program_invocation_name));
}

/* Its table says that rbp is a frame pointer. */
void call_with_frame_at(void (*function)(void), uintptr_t address);
__asm__(".text\ncall_with_frame_at: .cfi_startproc\n"
        "push %rbp; .cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16\n"
        "mov %rsi, %rbp; call *%rdi; pop %rbp; ret\n.cfi_endproc");

static void wrong_frame_address(void)
{
    call_with_frame_at(brief_wait, 0x1000);
    call_with_frame_at(brief_wait, UINTPTR_MAX - 0x1000);
}

static int damage_index(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const ElfW(Phdr) *part = program->dlpi_phdr;; part++) {
        if (part->p_type != PT_GNU_EH_FRAME)
            continue;
        int32_t *words = (int32_t *)(program->dlpi_addr + part->p_vaddr);
        const uintptr_t page = (uintptr_t)words & ~(uintptr_t)4095;
        REQUIRE(mprotect((void *)page, (uintptr_t)words - page + part->p_memsz,
                         PROT_READ | PROT_WRITE) == 0);
        for (int32_t row = 0; row < words[2]; row++)
            words[4 + 2 * row] = INT32_MIN;
        return 1;
    }
}

/* Every row of the program's .eh_frame_hdr points to where nothing is mapped. */
static void damaged_index(void)
{
    REQUIRE(dl_iterate_phdr(damage_index, NULL) == 1);
    brief_wait();
}
#else
static void other_cpu(void)
{
    scenario_skip("the code is x86-64's");
}

#define handler_and_realignment other_cpu
#define wrong_frame_address other_cpu
#define damaged_index other_cpu
#endif

static pthread_mutex_t *plugins_lock;
static void *plugins_header;
static _Atomic pid_t closer;
static _Atomic bool is_being_read;
static _Atomic bool is_released;
static _Atomic bool is_unloaded;

/* Stands for a pre-emption, just as the library comes to read the plugin's ELF header. */
static void linger(int unused)
{
    (void)unused;
    if (mprotect(plugins_header, 1, PROT_READ) != 0)
        _exit(2);
    is_being_read = true;
    for (unsigned i = 0; i < 50 && !is_unloaded; i++)
        sleep_ns(MILLISECOND);
}

static void *wait_and_unload(void *plugin)
{
    closer = (pid_t)syscall(SYS_gettid);
    REQUIRE(pthread_mutex_lock(plugins_lock) == 0 && pthread_mutex_unlock(plugins_lock) == 0);
    AWAIT(is_being_read || is_released);
    REQUIRE(mprotect(plugins_header, 1, PROT_READ) == 0 && dlclose(plugin) == 0);
    is_unloaded = true;
    return NULL;
}

static void unloaded_after_release(void)
{
    Dl_info found;
    void *plugin = dlopen(scenario_arguments[0], RTLD_NOW);
    REQUIRE(plugin && (plugins_lock = dlsym(plugin, "plugin_lock")) &&
            dladdr(plugins_lock, &found));
    plugins_header = found.dli_fbase;
    brief_wait(); /* a wait is where the library notices that stacks are on */
    REQUIRE(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = linger}, NULL) == 0);
    REQUIRE(pthread_mutex_lock(plugins_lock) == 0);
    const struct worker worker = worker_start(false, wait_and_unload, plugin);
    AWAIT(closer != 0);
    await_state(closer, 'S');
    sleep_ns(2 * MILLISECOND);
    REQUIRE(mprotect(plugins_header, 1, PROT_NONE) == 0 && pthread_mutex_unlock(plugins_lock) == 0);
    is_released = true;
    worker_join(worker);
}

const struct scenario scenarios[] = {SCENARIO(unloaded_after_release),
                                     {"handler_and_realignment", handler_and_realignment},
                                     {"wrong_frame_address", wrong_frame_address},
                                     {"damaged_index", damaged_index},
                                     {0}};
