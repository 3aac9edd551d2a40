#include "interpose/record/callers.h"

#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <ucontext.h>

#include "interpose/platform/state.h"
#include "interpose/record/stacks/frame_rule.h"
#include "interpose/record/stacks/unwind.h"
#include "profile/entries.h"

enum {
    /* A large server waits under about a thousand return addresses. */
    SET_BITS = 10,
    WAYS = 2,
    PATHS_KEPT = 1024,
    SEARCHED_FRAMES_MAX = 64,
    /* So much lies below the top of every stack: PTHREAD_STACK_MIN, less a thread's descriptor. */
    SMALLEST_STACK = 12288,
    DEEPEST_STACK = 16 << 20
};

/* Relaxed: `check` is the address XOR the rule, so halves of different writes match nothing. */
static struct kept_rule {
    _Atomic uint64_t check;
    _Atomic uint64_t rule;
} kept[1 << SET_BITS][WAYS];

/* Relaxed: a ticket is the hash of its path, so it too matches no mixture of writes. */
static _Atomic uintptr_t paths[PATHS_KEPT][CALLERS_MAX];

static pthread_t main_thread;
static uintptr_t main_stack_top;

/* The part of the thread's own stack that is known to be there, and whether it ends at `low`. */
static THREAD_LOCAL struct {
    uintptr_t low;
    uintptr_t top;
} own_stack;
static PER_THREAD bool stack_ends;

void callers_start(void)
{
    main_thread = pthread_self();
    main_stack_top = getauxval(AT_RANDOM);
}

/*
 * glibc puts a thread's descriptor on top of its stack, and the kernel's random bytes mark the top
 * of the main one. A guard page lies between either and any signal stack or coroutine's stack.
 */
static SLOW_PATH void explore_stack(uintptr_t here)
{
    if (own_stack.top == 0) {
        const pthread_t self = pthread_self();
        own_stack.top = pthread_equal(self, main_thread) ? main_stack_top : (uintptr_t)self;
        own_stack.low = own_stack.top - SMALLEST_STACK;
    }
    while (own_stack.top - here < DEEPEST_STACK && here < own_stack.low && !OWN(stack_ends)) {
        OWN(stack_ends) = !system_can_read(own_stack.low - SMALLEST_PAGE);
        own_stack.low -= OWN(stack_ends) ? 0 : SMALLEST_PAGE;
    }
}

uintptr_t callers_stack_top(uintptr_t address)
{
    if (!LIKELY(address >= own_stack.low && address < own_stack.top))
        explore_stack(address);
    return address >= own_stack.low && address < own_stack.top ? own_stack.top : 0;
}

static SLOW_PATH uint64_t learn_rule(struct kept_rule *set, uintptr_t address)
{
    const struct frame_rule rule = frame_rule_at(address);
    uint64_t bits;
    memcpy(&bits, &rule, sizeof bits);
    struct kept_rule *way = &set[RELAXED_LOAD(&set->check) == 0 ? 0 : thread_random() % WAYS];
    RELAXED_STORE(&way->rule, bits);
    RELAXED_STORE(&way->check, bits ^ address);
    return bits;
}

static inline struct frame_rule rule_for(uintptr_t address)
{
    _Static_assert(sizeof(struct frame_rule) == sizeof(uint64_t), "a rule is stored in one step");
    struct kept_rule *set = kept[(address ^ address >> SET_BITS) % (1 << SET_BITS)];
    uint64_t bits = RELAXED_LOAD(&set[0].rule);
    if ((RELAXED_LOAD(&set[0].check) ^ bits) != address) {
        bits = RELAXED_LOAD(&set[1].rule);
        if (!LIKELY((RELAXED_LOAD(&set[1].check) ^ bits) == address))
            bits = learn_rule(set, address);
    }
    struct frame_rule rule;
    memcpy(&rule, &bits, sizeof rule);
    return rule;
}

void callers_forget(void)
{
    for (unsigned i = 0; i < WAYS << SET_BITS; i++) {
        _Atomic uint64_t *check = &kept[i / WAYS][i % WAYS].check;
        if (RELAXED_LOAD(check) != 0)
            RELAXED_STORE(check, 0);
    }
}

struct walk {
    uintptr_t address;
    uintptr_t sp;
    uintptr_t fp;
    uintptr_t top;
    uintptr_t place; /* where `address` was read */
};

/* The clobbers make the function save its return address first. */
static inline __attribute__((always_inline)) struct walk walk_from_here(void)
{
    struct walk walk = {0};
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbp, %2\n mov %%rsp, %1\n lea 0(%%rip), %0"
                     : "=r"(walk.address), "=r"(walk.sp), "=r"(walk.fp));
#elif defined(__aarch64__)
    __asm__ volatile("mov %2, x29\n mov %1, sp\n adr %0, .+4"
                     : "=r"(walk.address), "=r"(walk.sp), "=r"(walk.fp)
                     :
                     : "x30");
#elif defined(__powerpc64__)
    __asm__ volatile("bcl 20, 31, .+4\n mflr %0\n mr %1, 1\n ld %2, 0(1)"
                     : "=r"(walk.address), "=r"(walk.sp), "=r"(walk.fp)
                     :
                     : "lr", "memory");
#endif
    return walk;
}

static inline uintptr_t without_signature(uintptr_t address)
{
#if defined(__aarch64__)
    /* xpaclri, which does nothing on a CPU without pointer authentication. */
    __asm__("mov x30, %0\n hint 7\n mov %0, x30" : "+r"(address) : : "x30");
#endif
    return address;
}

static inline bool read_slot(const struct walk *walk, uintptr_t base, intptr_t slot,
                             uintptr_t *value)
{
    const uintptr_t address = base + (uintptr_t)slot * sizeof address;
    if (address < walk->sp || address > walk->top - sizeof address)
        return false;
    memcpy(value, (const void *)address, sizeof *value);
    return true;
}

static inline bool step(struct walk *walk)
{
#if defined(__powerpc64__)
    const bool always_links = true;
#else
    const bool always_links = false;
#endif
    const struct frame_rule rule = rule_for(walk->address);
    const uintptr_t sp = (rule.base == FRAME_FROM_SP ? walk->sp : walk->fp) + rule.size;
    if (rule.base > FRAME_FROM_FP || sp <= walk->sp ||
        !read_slot(walk, sp, rule.return_slot, &walk->address) ||
        ((always_links || rule.fp_slot != 0) && !read_slot(walk, sp, rule.fp_slot, &walk->fp)))
        return false;
    walk->address = without_signature(walk->address);
    walk->place = sp + (uintptr_t)rule.return_slot * sizeof sp;
    walk->sp = sp;
    return walk->address != 0;
}

SLOW_PATH unsigned callers_locate(const void *caller, uintptr_t *callers, const uintptr_t **places,
                                  unsigned capacity)
{
    struct walk walk = walk_from_here();
    if (walk.address == 0)
        return 0;
    walk.top = callers_stack_top(walk.sp);
    /* Of a stack whose size is unknown, only the present page is sure to be there. */
    if (walk.top == 0)
        walk.top = (walk.sp | (SMALLEST_PAGE - 1)) + 1;
    for (unsigned own = 0; walk.address != (uintptr_t)caller; own++) {
        if (own == OWN_FRAMES_MAX || !step(&walk))
            return 0;
    }
    unsigned count = 0;
    for (; count < capacity && step(&walk); count++) {
        callers[count] = walk.address;
        if (places)
            places[count] = (const uintptr_t *)walk.place;
    }
    return count;
}

/* Only x86-64 has tables for these two kinds of frame. */
static bool step_unusually(struct walk *walk)
{
#if defined(__x86_64__)
    const struct frame_rule rule = rule_for(walk->address);
    const uintptr_t registers = walk->sp + offsetof(ucontext_t, uc_mcontext.gregs);
    const bool is_signal = rule.base == FRAME_SIGNAL;
    uintptr_t sp = 0;
    const bool found = is_signal ? read_slot(walk, registers, REG_RSP, &sp) &&
                                       read_slot(walk, registers, REG_RIP, &walk->address) &&
                                       read_slot(walk, registers, REG_RBP, &walk->fp)
                                 : rule.base == FRAME_REALIGNED &&
                                       read_slot(walk, walk->fp - rule.size, 0, &sp) &&
                                       read_slot(walk, sp, rule.return_slot, &walk->address) &&
                                       read_slot(walk, walk->fp, 0, &walk->fp);
    if (!found || sp <= walk->sp)
        return false;
    walk->address += is_signal; /* a return address lies just past its instruction */
    walk->sp = sp;
    return true;
#else
    (void)walk;
    return false;
#endif
}

SLOW_PATH void callers_unwind(struct frames *frames)
{
    struct walk walk = walk_from_here();
    walk.top = callers_stack_top(walk.sp);
    for (bool more = walk.top != 0; more;) {
        const struct frame_rule rule = rule_for(walk.address);
        more = (rule.base <= FRAME_FROM_FP ? step(&walk) : step_unusually(&walk)) &&
               frames_add(frames, walk.address);
    }
}

SLOW_PATH bool callers_have_reused(const void *object)
{
    struct walk walk = walk_from_here();
    walk.top = callers_stack_top(walk.sp);
    uintptr_t code = 0;
    for (unsigned count = 0; walk.sp <= (uintptr_t)object; count++) {
        code = walk.address;
        if (walk.top == 0 || count == SEARCHED_FRAMES_MAX || !step(&walk))
            return false;
    }
    return code != 0 && !is_own_code(code);
}

static uint32_t ticket_for(const uintptr_t callers[CALLERS_MAX])
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < CALLERS_MAX; i++)
        hash = (hash + callers[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)(hash >> 32);
}

uint32_t callers_keep(const void *caller)
{
    uintptr_t callers[CALLERS_MAX] = {0};
    (void)callers_find(caller, callers, CALLERS_MAX);
    const uint32_t ticket = ticket_for(callers);
    _Atomic uintptr_t *path = paths[ticket % PATHS_KEPT];
    for (unsigned i = 0; i < CALLERS_MAX; i++) {
        if (RELAXED_LOAD(&path[i]) != callers[i])
            RELAXED_STORE(&path[i], callers[i]);
    }
    return ticket;
}

unsigned callers_recall(uint32_t ticket, uintptr_t *callers)
{
    unsigned count = 0;
    for (unsigned i = 0; i < CALLERS_MAX; i++) {
        callers[i] = RELAXED_LOAD(&paths[ticket % PATHS_KEPT][i]);
        count += callers[i] != 0;
    }
    return ticket_for(callers) == ticket ? count : 0;
}
