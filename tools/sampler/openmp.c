#include "tools/sampler/openmp.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/proc/tasks.h"

#ifdef __x86_64__
#include <asm/perf_regs.h>

enum {
    /* Of the thread's CPU time. A sample costs it a few microseconds. */
    PERIOD_NS = 2000000,
    PAGE = 4096,
    RING = 2 * PAGE,
    STACK_BYTES = 2048
};

struct cpu_probe {
    union {
        struct perf_event_mmap_page control;
        char first_page[PAGE];
    };
    char ring[RING];
};

struct cpu_sample {
    struct perf_event_header header;
    uint64_t abi;
    uint64_t sp;
    uint64_t pc;
    uint64_t room;
    uint64_t words[STACK_BYTES / sizeof(uint64_t)];
    uint64_t size;
};

/* Written backwards and mapped read-only, the ring always has its newest sample at its head. */
struct cpu_probe *cpu_probe_open(int32_t thread)
{
    struct perf_event_attr wanted = {.type = PERF_TYPE_SOFTWARE,
                                     .size = sizeof wanted,
                                     .config = PERF_COUNT_SW_TASK_CLOCK,
                                     .sample_period = PERIOD_NS,
                                     .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                     .sample_regs_user =
                                         1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP,
                                     .sample_stack_user = STACK_BYTES,
                                     .exclude_kernel = 1,
                                     .exclude_hv = 1,
                                     .write_backward = 1};
    int file = (int)syscall(SYS_perf_event_open, &wanted, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0)
        return NULL;
    void *probe = mmap(NULL, sizeof(struct cpu_probe), PROT_READ, MAP_SHARED, file, 0);
    int error = errno;
    (void)close(file);
    errno = error;
    return probe == MAP_FAILED ? NULL : probe;
}

void cpu_probe_close(struct cpu_probe *probe)
{
    if (probe)
        (void)munmap(probe, sizeof *probe);
}

bool cpu_probe_read(const struct cpu_probe *probe, struct thread_stack *stack)
{
    struct cpu_sample sample;
    /* Acquire: the kernel writes a sample before it moves the head. */
    uint64_t head = __atomic_load_n(&probe->control.data_head, __ATOMIC_ACQUIRE);
    size_t at = head % RING;
    size_t first_part = RING - at < sizeof sample ? RING - at : sizeof sample;
    memcpy(&sample, probe->ring + at, first_part);
    memcpy((char *)&sample + first_part, probe->ring, sizeof sample - first_part);
    /* Acquire: the copy is good only if the head had not moved on by the time that it was made. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (head != __atomic_load_n(&probe->control.data_head, __ATOMIC_RELAXED) ||
        sample.header.type != PERF_RECORD_SAMPLE || sample.header.size != sizeof sample ||
        sample.size > sizeof sample.words)
        return false;
    stack->pc = sample.pc;
    stack->sp = sample.sp;
    stack->word_count = sample.size / sizeof *stack->words;
    memcpy(stack->words, sample.words, sample.size);
    return true;
}

/* An instruction that ends at `end` names an address by its last four bytes. */
static uint64_t relative(const uint8_t *last_bytes, uint64_t end)
{
    int32_t offset;
    memcpy(&offset, last_bytes, sizeof offset);
    return end + (uint64_t)(int64_t)offset;
}

/* The function that was called through the GOT, directly (FF 15) or by a stub (E8, then FF 25). */
static uint64_t callee_before(int32_t thread, uint64_t return_address)
{
    uint8_t call[6];
    uint8_t stub[11]; /* it may start with ENDBR64 and BND */
    uint64_t callee = 0;
    if (task_read_memory(thread, return_address - sizeof call, call, sizeof call) != sizeof call)
        return 0;
    uint64_t target = relative(call + 2, return_address);
    if (call[1] == 0xe8 && task_read_memory(thread, target, stub, sizeof stub) == sizeof stub) {
        const uint8_t *jump = memmem(stub, sizeof stub - sizeof(int32_t), "\xff\x25", 2);
        target = jump ? relative(jump + 2, target + (uint64_t)(jump - stub) + sizeof call) : 0;
    } else if (call[0] != 0xff || call[1] != 0x15) {
        return 0;
    }
    (void)task_read_memory(thread, target, &callee, sizeof callee);
    return callee;
}
#else
struct cpu_probe *cpu_probe_open(int32_t thread)
{
    (void)thread;
    errno = ENOSYS;
    return NULL;
}

void cpu_probe_close(struct cpu_probe *probe)
{
    (void)probe;
}

bool cpu_probe_read(const struct cpu_probe *probe, struct thread_stack *stack)
{
    (void)probe, (void)stack;
    return false;
}

static uint64_t callee_before(int32_t thread, uint64_t return_address)
{
    (void)thread, (void)return_address;
    return 0;
}
#endif

void trace_add_entry_point(const struct space *space, int32_t thread, struct trace *trace)
{
    size_t caller = 0;
    while (caller < trace->depth &&
           place_role(space_place(space, trace->addresses[caller])) == IMAGE_OPENMP)
        caller++;
    if (caller == 0 || caller == trace->depth)
        return;
    uint64_t entry = callee_before(thread, trace->addresses[caller]);
    if (place_role(space_place(space, entry)) != IMAGE_OPENMP)
        return;
    /* It replaces the runtime's frames, so that all the points of a spin loop count as one. */
    memmove(trace->addresses + 1, trace->addresses + caller,
            (trace->depth - caller) * sizeof *trace->addresses);
    trace->addresses[0] = entry + 1;
    trace->depth -= caller - 1;
}
