/* Unwinds a copy of another thread's stack, with libdw. */
#ifndef SPINSHIM_TOOLS_STACKS_UNWIND_H
#define SPINSHIM_TOOLS_STACKS_UNWIND_H

#include "tools/stacks/space.h"

enum {
    REGISTERS_MAX = 66,
    TRACE_DEPTH_MAX = 64,
    RED_ZONE_WORDS = 36 /* POWER's, which is the largest */
};

/* Registers go by their DWARF numbers. */
#if defined(__x86_64__)
enum {
    REGISTER_SP = 7,
    REGISTER_FP = 6,
    REGISTER_ARGUMENT = 5
};
#elif defined(__aarch64__)
enum {
    REGISTER_SP = 31,
    REGISTER_FP = 29,
    REGISTER_ARGUMENT = 0
};
#else
enum {
    REGISTER_SP = 1,
    REGISTER_FP = 31,
    REGISTER_ARGUMENT = 3
};
#endif

struct thread_stack {
    int32_t thread;
    uint64_t pc;
    uint64_t sp;
    unsigned register_count; /* 0 for a thread that was not stopped: /proc gives only sp and pc */
    uint64_t registers[REGISTERS_MAX];
    uint64_t *words; /* from sp upwards */
    size_t word_count;
    /* Just below sp, if it was stopped. Unwind tables find there what an epilogue has popped. */
    uint64_t red_zone[RED_ZONE_WORDS];
};

struct trace {
    /* Return addresses. The first is that of the instruction which is under way, plus 1. */
    uint64_t addresses[TRACE_DEPTH_MAX];
    size_t depth;
    size_t signal;     /* the index of the innermost return from a signal handler, or 0 */
    size_t words_used; /* how far up the stack its frames reach */
    bool guessed;      /* it rests on a frame pointer that was searched for */
    bool whole;        /* more registers would not show more frames */
};

/* A frame pointer that is not known is searched for in the stack. */
void unwind(struct space *space, const struct thread_stack *copy, struct trace *trace);

/* The quick way alone: false unless the same stack has been unwound before. */
bool unwind_known(const struct space *space, const struct thread_stack *copy, struct trace *trace);

/* Fills `places`, which has room for the trace. */
void trace_places(const struct space *space, const struct trace *trace, struct image_place *places);

#endif
