/*
 * A function has a global entry, whose two instructions derive the TOC pointer r2 from r12, and a
 * local entry after them. One branch goes over the instruction at the local entry, which every
 * call passes. Local callers count on r2 being kept, so the hook is called through a thunk.
 */
#include "interpose/platform/patch/plan.h"

#define BRANCH UINT32_C(0x48000000)
#define MFLR_R7 UINT32_C(0x7ce802a6)
#define MTCTR_R11 UINT32_C(0x7d6903a6)
#define BCTR UINT32_C(0x4e800420)
#define ADDIS UINT32_C(0x3c000000)
#define ORI UINT32_C(0x60000000)
#define ORIS UINT32_C(0x64000000)
#define SLDI_32 UINT32_C(0x780007c6)

enum {
    WORD = 4,
    GLOBAL_ENTRY_SIZE = 8,
    OPCODE_SHIFT = 26,
    OPCODE_PREFIX = 1,
    OPCODE_CONDITIONAL = 16,
    OPCODE_BRANCH = 18,
    OPCODE_REGISTER_BRANCH = 19, /* also addpcis, which reads the program counter */
    TO_COUNT_REGISTER = 528,
    LINK_BIT = 1
};

/* Calls the hook in r12, and keeps r2. It has an unwind table. */
extern const char patch_thunk[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        ".balign 16\n"
        "patch_thunk:\n"
        ".cfi_startproc\n"
        "    mflr 0\n"
        "    std 0,16(1)\n"
        "    stdu 1,-32(1)\n"
        ".cfi_def_cfa_offset 32\n"
        ".cfi_offset 65,16\n"
        "    std 2,24(1)\n"
        "    mtctr 12\n"
        "    bctrl\n"
        "    ld 2,24(1)\n"
        "    addi 1,1,32\n"
        ".cfi_def_cfa_offset 0\n"
        "    ld 0,16(1)\n"
        "    mtlr 0\n"
        ".cfi_restore 65\n"
        "    blr\n"
        ".cfi_endproc\n"
        ".popsection");

static uint32_t word_of(const cs_insn *instruction)
{
    uint32_t word;
    memcpy(&word, instruction->bytes, sizeof word);
    return word;
}

/* By primary opcode, since the decoder has a hundred names for these three instructions. */
static struct flow flow_of(const cs_insn *instruction)
{
    const uint32_t word = word_of(instruction);
    const uint32_t opcode = word >> OPCODE_SHIFT;
    const bool through_count =
        opcode == OPCODE_REGISTER_BRANCH && (word >> 1 & 0x3ff) == TO_COUNT_REGISTER;
    if (opcode != OPCODE_BRANCH && opcode != OPCODE_CONDITIONAL && !through_count)
        return (struct flow){0};
    if ((word & LINK_BIT) || through_count)
        return (struct flow){.calls = word & LINK_BIT, .jumps_indirectly = !(word & LINK_BIT)};
    const uint64_t sign = opcode == OPCODE_BRANCH ? 1 << 25 : 1 << 15;
    const uint64_t distance = ((word & (2 * sign - WORD)) ^ sign) - sign;
    return (struct flow){.target = instruction->address + distance};
}

static void add_branch(struct code *code, uintptr_t target)
{
    code_add32(code, BRANCH | ((uint32_t)(target - code_end(code)) & 0x3fffffc));
}

static void add_constant(struct code *code, uint32_t to, uint64_t value)
{
    const uint32_t in_place = to << 21 | to << 16;
    code_add32(code, ADDIS | to << 21 | (uint16_t)(value >> 48));
    code_add32(code, ORI | in_place | (uint16_t)(value >> 32));
    code_add32(code, SLDI_32 | in_place);
    code_add32(code, ORIS | in_place | (uint16_t)(value >> 16));
    code_add32(code, ORI | in_place | (uint16_t)value);
}

static bool is_movable(const cs_insn *instruction)
{
    const uint32_t opcode = word_of(instruction) >> OPCODE_SHIFT;
    return opcode != OPCODE_PREFIX && opcode != OPCODE_CONDITIONAL && opcode != OPCODE_BRANCH &&
           opcode != OPCODE_REGISTER_BRANCH && instruction->id != PPC_INS_TRAP &&
           instruction->id != PPC_INS_TW;
}

static const char *plan_patch(struct decoder *decoder, const struct patch *patch, struct plan *plan)
{
    const uintptr_t start = patch->target.address;
    const unsigned local_offset = (unsigned)PPC64_LOCAL_ENTRY_OFFSET(patch->target.other);
    if (local_offset != 0 && local_offset != GLOBAL_ENTRY_SIZE)
        return "its entry points are not laid out in the usual way";
    plan->jump.address = start + local_offset;
    plan->replaced = WORD;
    add_branch(&plan->jump, plan->island.address);

    if (!patch->takes_all)
        code_add32(&plan->island, MFLR_R7);
    add_constant(&plan->island, 12, (uintptr_t)patch->hook);
    add_constant(&plan->island, 11, (uintptr_t)patch_thunk);
    code_add32(&plan->island, MTCTR_R11);
    code_add32(&plan->island, BCTR);

    plan->original = code_end(&plan->island);
    add_constant(&plan->island, 12, start);
    for (uintptr_t at = start; at <= plan->jump.address; at += WORD) {
        const cs_insn *instruction = decode(decoder, at, start + patch->target.size);
        if (!instruction)
            return UNDECODABLE;
        if (!is_movable(instruction))
            return UNMOVABLE;
        code_add32(&plan->island, word_of(instruction));
    }
    add_branch(&plan->island, plan->jump.address + WORD);
    return NULL;
}

const struct cpu this_cpu = {.decoder_arch = CS_ARCH_PPC,
                             .decoder_mode = CS_MODE_64 | CS_MODE_LITTLE_ENDIAN,
                             .instruction_size = WORD,
                             .reach = UINT64_C(1) << 25,
                             .flow = flow_of,
                             .plan = plan_patch};
