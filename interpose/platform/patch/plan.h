/* What each CPU's file gives the patcher. A new CPU needs one such file. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_PATCH_PLAN_H
#define SPINSHIM_INTERPOSE_PLATFORM_PATCH_PLAN_H

#include <string.h>

#include "interpose/platform/patch/decoder.h"
#include "interpose/platform/patch/request.h"

enum {
    CODE_MAX = 384
};

/* Bytes, and the address at which they will run. */
struct code {
    uintptr_t address;
    size_t size;
    uint8_t bytes[CODE_MAX];
};

struct plan {
    struct code island; /* its address is given, and its entry is there */
    struct code jump;   /* what to write over the function */
    uintptr_t original; /* in the island */
    size_t replaced;    /* bytes from `jump.address` on that have moved */
};

/* What an instruction does to the flow of control. */
struct flow {
    bool calls;
    bool jumps_indirectly;
    uintptr_t target; /* of a direct jump; else 0 */
};

struct cpu {
    cs_arch decoder_arch;
    cs_mode decoder_mode;
    /* Of every instruction, or 0. Where it is fixed, one that the decoder lacks can be skipped. */
    size_t instruction_size;
    uintptr_t reach; /* of the jump to the island */
    struct flow (*flow)(const cs_insn *);
    /* Returns NULL, or why the function cannot be redirected. */
    const char *(*plan)(struct decoder *, const struct patch *, struct plan *);
};

/* `plan` is NULL on a CPU that has no file yet. */
extern const struct cpu this_cpu;

#define UNDECODABLE "it holds an instruction that the decoder does not know"
#define UNMOVABLE "it begins with an instruction that cannot be moved"

static inline uintptr_t code_end(const struct code *code)
{
    return code->address + code->size;
}

static inline void code_add(struct code *code, const void *bytes, size_t size)
{
    memcpy(code->bytes + code->size, bytes, size);
    code->size += size;
}

static inline void code_add32(struct code *code, uint32_t word)
{
    code_add(code, &word, sizeof word);
}

static inline void code_add64(struct code *code, uint64_t word)
{
    code_add(code, &word, sizeof word);
}

static inline bool in_group(const cs_insn *instruction, uint8_t group)
{
    return memchr(instruction->detail->groups, group, instruction->detail->groups_count);
}

#endif
