/*
 * One branch goes over the first instruction. If that is a landing pad for indirect calls (bti, or
 * paciasp, which doubles as one), a `bti c` stays in its place and the branch follows.
 */
#include "interpose/platform/patch/plan.h"

#define BTI_C UINT32_C(0xd503245f)
#define PACIASP UINT32_C(0xd503233f)
#define PACIBSP UINT32_C(0xd503237f)
#define BRANCH UINT32_C(0x14000000)
#define MOV_X4_X30 UINT32_C(0xaa1e03e4)
#define LDR_X16_AHEAD UINT32_C(0x58000050) /* from eight bytes on */
#define BR_X16 UINT32_C(0xd61f0200)

enum {
    WORD = 4,
    PAGE_BITS = 12
};

static uint32_t word_of(const cs_insn *instruction)
{
    uint32_t word;
    memcpy(&word, instruction->bytes, sizeof word);
    return word;
}

static struct flow flow_of(const cs_insn *instruction)
{
    const cs_arm64 *details = &instruction->detail->arm64;
    switch (instruction->id) {
    case ARM64_INS_BL:
    case ARM64_INS_BLR:
        return (struct flow){.calls = true};
    case ARM64_INS_BR:
        return (struct flow){.jumps_indirectly = true};
    case ARM64_INS_B:
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        return (struct flow){.target = (uintptr_t)details->operands[details->op_count - 1].imm};
    default:
        return (struct flow){0};
    }
}

static void add_branch(struct code *code, uintptr_t target)
{
    code_add32(code, BRANCH | ((uint32_t)((target - code_end(code)) / WORD) & 0x3ffffff));
}

static bool move_adrp(struct code *island, const cs_insn *instruction)
{
    int64_t pages = (instruction->detail->arm64.operands[1].imm >> PAGE_BITS) -
                    (int64_t)(code_end(island) >> PAGE_BITS);
    if (pages < -(1 << 20) || pages >= 1 << 20)
        return false;
    code_add32(island, (word_of(instruction) & 0x9f00001f) | ((uint32_t)pages & 3) << 29 |
                           ((uint32_t)pages >> 2 & 0x7ffff) << 5);
    return true;
}

static bool move(struct code *island, const cs_insn *instruction)
{
    const struct flow flow = flow_of(instruction);
    const bool loads_literal = (word_of(instruction) & 0x3b000000) == 0x18000000;
    if (instruction->id == ARM64_INS_ADRP)
        return move_adrp(island, instruction);
    if (flow.calls || flow.jumps_indirectly || flow.target != 0 || loads_literal ||
        instruction->id == ARM64_INS_ADR || instruction->id == ARM64_INS_RET ||
        instruction->id == ARM64_INS_BRK)
        return false;
    code_add32(island, word_of(instruction));
    return true;
}

static const char *plan_patch(struct decoder *decoder, const struct patch *patch, struct plan *plan)
{
    const uintptr_t start = patch->target.address;
    const uint32_t first = *(const uint32_t *)start;
    plan->jump.address = start;
    if (first == BTI_C || first == PACIASP || first == PACIBSP)
        code_add32(&plan->jump, BTI_C);
    add_branch(&plan->jump, plan->island.address);

    if (!patch->takes_all)
        code_add32(&plan->island, MOV_X4_X30);
    code_add32(&plan->island, LDR_X16_AHEAD);
    code_add32(&plan->island, BR_X16);
    code_add64(&plan->island, (uintptr_t)patch->hook);
    plan->original = code_end(&plan->island);
    for (; plan->replaced < plan->jump.size; plan->replaced += WORD) {
        const cs_insn *instruction =
            decode(decoder, start + plan->replaced, start + patch->target.size);
        if (!instruction)
            return UNDECODABLE;
        if (!move(&plan->island, instruction))
            return UNMOVABLE;
    }
    add_branch(&plan->island, start + plan->replaced);
    return NULL;
}

const struct cpu this_cpu = {.decoder_arch = CS_ARCH_ARM64,
                             .decoder_mode = CS_MODE_LITTLE_ENDIAN,
                             .instruction_size = WORD,
                             .reach = UINT64_C(1) << 27,
                             .flow = flow_of,
                             .plan = plan_patch};
