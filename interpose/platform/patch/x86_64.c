/* A five-byte jump goes over the first instructions, after any endbr64. */
#include "interpose/platform/patch/plan.h"

enum {
    JUMP_SIZE = 5,
    JUMP_OPCODE = 0xe9,
    TRAP = 0xcc,
    /* A conditional jump is 0x70 with a byte's reach, or 0x0f 0x80 with 32 bits, plus a condition.
     */
    SHORT_CONDITIONAL = 0x70,
    TWO_BYTE_OPCODE = 0x0f,
    NEAR_CONDITIONAL = 0x80,
    CONDITION_BITS = 0x0f
};

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

static struct flow flow_of(const cs_insn *instruction)
{
    const cs_x86_op *operand = &instruction->detail->x86.operands[0];
    if (in_group(instruction, CS_GRP_CALL))
        return (struct flow){.calls = true};
    if (!in_group(instruction, CS_GRP_JUMP) && !in_group(instruction, CS_GRP_BRANCH_RELATIVE))
        return (struct flow){0};
    if (operand->type == X86_OP_IMM)
        return (struct flow){.target = (uintptr_t)operand->imm};
    /* A jump through a fixed slot is a tail call through the GOT. */
    bool tail_call = operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP;
    return (struct flow){.calls = tail_call, .jumps_indirectly = !tail_call};
}

static void add_relative(struct code *code, const uint8_t *opcode, size_t size, uintptr_t target)
{
    code_add(code, opcode, size);
    code_add32(code, (uint32_t)(target - (code_end(code) + sizeof(uint32_t))));
}

static void add_jump(struct code *code, uintptr_t target)
{
    add_relative(code, (const uint8_t[]){JUMP_OPCODE}, 1, target);
}

static bool move_conditional(struct code *island, const cs_insn *instruction, uintptr_t target)
{
    const uint8_t *bytes = instruction->bytes;
    const bool is_near = bytes[0] == TWO_BYTE_OPCODE;
    const uint8_t opcode = bytes[is_near];
    if ((opcode & ~CONDITION_BITS) != (is_near ? NEAR_CONDITIONAL : SHORT_CONDITIONAL))
        return false;
    const uint8_t moved[] = {TWO_BYTE_OPCODE, NEAR_CONDITIONAL | (opcode & CONDITION_BITS)};
    add_relative(island, moved, sizeof moved, target);
    return true;
}

/* Checks that the displacement is where the decoder says, and that the new one fits. */
static bool move_displacement(struct code *island, const cs_insn *instruction, int64_t expected)
{
    const size_t offset = instruction->detail->x86.encoding.disp_offset;
    int32_t displacement = 0;
    if (offset == 0 || offset + sizeof displacement > instruction->size)
        return false;
    memcpy(&displacement, instruction->bytes + offset, sizeof displacement);
    int64_t moved =
        expected + (int64_t)(instruction->address + instruction->size - code_end(island));
    if (displacement != expected || moved < INT32_MIN || moved > INT32_MAX)
        return false;
    displacement = (int32_t)moved;
    memcpy(island->bytes + island->size - instruction->size + offset, &displacement,
           sizeof displacement);
    return true;
}

static bool move(struct code *island, const cs_insn *instruction)
{
    const cs_x86 *details = &instruction->detail->x86;
    const struct flow flow = flow_of(instruction);
    if (flow.target != 0)
        return move_conditional(island, instruction, flow.target);
    /* A call would return into the island, which has no unwind table. A trap is a debugger's. */
    if (flow.calls || flow.jumps_indirectly || in_group(instruction, CS_GRP_RET) ||
        in_group(instruction, CS_GRP_INT))
        return false;
    code_add(island, instruction->bytes, instruction->size);
    for (unsigned i = 0; i < details->op_count; i++) {
        const cs_x86_op *operand = &details->operands[i];
        if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_EIP)
            return false;
        if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP)
            return move_displacement(island, instruction, operand->mem.disp);
    }
    return true;
}

static const char *plan_patch(struct decoder *decoder, const struct patch *patch, struct plan *plan)
{
    static const uint8_t pass_caller[] = {0x4c, 0x8b, 0x04, 0x24}; /* mov (%rsp), %r8 */
    static const uint8_t entry[] = {0xff, 0x25, 0, 0, 0, 0};       /* jmp *(the next eight bytes) */
    const uintptr_t end = patch->target.address + patch->target.size;
    uintptr_t at = patch->target.address;
    if (patch->target.size >= sizeof endbr64 && memcmp((void *)at, endbr64, sizeof endbr64) == 0)
        at += sizeof endbr64;
    plan->jump.address = at;
    if (!patch->takes_all)
        code_add(&plan->island, pass_caller, sizeof pass_caller);
    code_add(&plan->island, entry, sizeof entry);
    code_add64(&plan->island, (uintptr_t)patch->hook);
    plan->original = code_end(&plan->island);
    code_add(&plan->island, endbr64, sizeof endbr64);
    while (plan->replaced < JUMP_SIZE) {
        const cs_insn *instruction = decode(decoder, at + plan->replaced, end);
        if (!instruction)
            return end - at < JUMP_SIZE ? "it is shorter than a jump" : UNDECODABLE;
        if (!move(&plan->island, instruction))
            return UNMOVABLE;
        plan->replaced += instruction->size;
    }
    add_jump(&plan->island, at + plan->replaced);
    add_jump(&plan->jump, plan->island.address);
    while (plan->jump.size < plan->replaced)
        code_add(&plan->jump, (const uint8_t[]){TRAP}, 1);
    return NULL;
}

const struct cpu this_cpu = {.decoder_arch = CS_ARCH_X86,
                             .decoder_mode = CS_MODE_64,
                             .reach = UINT64_C(1) << 31,
                             .flow = flow_of,
                             .plan = plan_patch};
