#include "interpose/record/counters/page.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "backends/arch/arch.h"
#include "backends/system.h"

enum {
    /* The page changes only at a context switch, so a second try nearly always succeeds. */
    READ_TRIES = 4
};

static const char *explain(long error, const struct event *event)
{
    if ((error == EACCES || error == EPERM) && event->source == SOURCE_KERNEL_SAMPLES)
        return "it counts in the kernel, and would read 0 here: that needs "
               "kernel.perf_event_paranoid at 1 or less";
    if (error == EACCES || error == EPERM)
        return "perf_event_open is denied: that needs kernel.perf_event_paranoid at 2 or less";
    if (error == EMFILE || error == ENFILE)
        return "the program had no file descriptor to spare";
    if (error == ENOSYS)
        return "the kernel has no perf_event_open";
    return event->source == SOURCE_HARDWARE ? "this machine has no PMU, or none with this event"
                                            : "the kernel refused this event";
}

static struct perf_event_attr attributes_for(const struct event *event)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = event->source == SOURCE_HARDWARE ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE,
        .config = event->config,
        .exclude_kernel = event->source != SOURCE_KERNEL_SAMPLES, /* clocks count it anyway */
        .exclude_hv = 1,
    };
    if (event->source == SOURCE_CLOCK) {
        attributes.context_switch = 1;
        attributes.sample_id_all = 1;
        attributes.sample_type = PERF_SAMPLE_TIME;
        attributes.use_clockid = 1;
        attributes.clockid = CLOCK_MONOTONIC;
    } else if (event->source != SOURCE_HARDWARE) {
        attributes.sample_period = 1;
    }
    return attributes;
}

static long open_event(const struct perf_event_attr *attributes, long thread)
{
    return system_call(SYS_perf_event_open, (long)attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC,
                       0);
}

/* A read-only ring is overwritten for ever, and the mapping keeps the event alive. */
static long map_and_close(long file, size_t size)
{
    long mapping = system_call(SYS_mmap, 0, (long)size, PROT_READ, MAP_SHARED, file, 0);
    (void)system_call(SYS_close, file, 0, 0, 0, 0, 0);
    return mapping;
}

const char *counter_open(struct counter *counter, const struct event *event, size_t page_size,
                         long thread)
{
    struct perf_event_attr attributes = attributes_for(event);
    long file = open_event(&attributes, thread);
    if (file < 0)
        return explain(-file, event);
    *counter =
        (struct counter){.size = event->source == SOURCE_HARDWARE ? page_size : 2 * page_size,
                         .source = event->source,
                         .opened_ns = system_now()};
    long mapping = map_and_close(file, counter->size);
    if (mapping < 0)
        return "its pages could not be mapped: see kernel.perf_event_mlock_kb";
    counter->page = (const void *)mapping;
    if (event->source == SOURCE_HARDWARE &&
        !(ARCH_READS_COUNTERS && counter->page->cap_user_rdpmc)) {
        counter_close(counter);
        return "reading it here would take a system call inside the critical section";
    }
    return NULL;
}

void counter_close(struct counter *counter)
{
    if (counter->page)
        (void)system_call(SYS_munmap, (long)counter->page, (long)counter->size, 0, 0, 0, 0);
    counter->page = NULL;
}

uint64_t counter_switches(const struct counter *clock)
{
    /* Each makes two records, out and in, of a header and a time. */
    return clock->page->data_head / (2 * (sizeof(struct perf_event_header) + sizeof(uint64_t)));
}

void counters_keep_warm(void *page_size, long thread)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .disabled = 1,
                                         .exclude_kernel = 1};
    long file = open_event(&attributes, thread);
    if (file >= 0)
        (void)map_and_close(file, *(const size_t *)page_size);
}

/* The running thread's last record says when it got the CPU, in its last eight bytes. */
static uint64_t running_since(const struct counter *counter)
{
    const size_t ring_size = counter->size / 2;
    const volatile uint64_t *ring = (const volatile uint64_t *)counter->page + ring_size / 8;
    uint64_t head = counter->page->data_head;
    return head == 0 ? counter->opened_ns : ring[(head - 8) % ring_size / 8];
}

static bool read_once(const struct counter *counter, uint64_t now,
                      uint64_t (*read_register)(uint32_t), struct counter_reading *reading)
{
    const volatile struct perf_event_mmap_page *page = counter->page;
    *reading = (struct counter_reading){.value = (uint64_t)page->offset};
    if (counter->source == SOURCE_CLOCK) {
        uint64_t since = running_since(counter);
        /* Before the first switch, opening another event can make the offset repeat that time. */
        if (page->data_head == 0)
            reading->value = 0;
        reading->value += now > since ? now - since : 0; /* 0 if pre-empted since `now` */
    } else if (counter->source == SOURCE_HARDWARE) {
        uint32_t index = page->index;
        unsigned width = page->pmc_width;
        if (index == 0 || !page->cap_user_rdpmc || width == 0 || width > 64)
            return false;
        /* The register is a signed number of `width` bits. */
        uint64_t sign = UINT64_C(1) << (width - 1);
        reading->value += ((read_register(index - 1) & (2 * sign - 1)) ^ sign) - sign;
        reading->missed_ns = page->time_enabled - page->time_running;
    } else {
        reading->value = page->data_head / sizeof(struct perf_event_header);
    }
    return true;
}

bool counter_read(const struct counter *counter, uint64_t now, uint64_t (*read_register)(uint32_t),
                  struct counter_reading *reading)
{
    /* The kernel writes the page while this thread is stopped, so only the compiler can reorder. */
    for (unsigned tries = 0; tries < READ_TRIES; tries++) {
        uint32_t sequence = counter->page->lock;
        atomic_signal_fence(memory_order_seq_cst);
        bool valid = read_once(counter, now, read_register, reading);
        atomic_signal_fence(memory_order_seq_cst);
        if (counter->page->lock == sequence)
            return valid;
    }
    return false;
}
