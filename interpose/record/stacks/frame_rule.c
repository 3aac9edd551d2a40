/* Runs DWARF's call frame instructions for the stack pointer, frame pointer and return address. */
#include "interpose/record/stacks/frame_rule.h"

#include <string.h>

#include "interpose/record/stacks/unwind.h"

/* DWARF's numbers for the registers. */
#if defined(__x86_64__)
enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7
};
#else
enum {
    REGISTER_FP = 29,
    REGISTER_SP = 31
};
#endif

enum opcode {
    CFA_NOP = 0x00,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_2 = 0x03,
    CFA_ADVANCE_4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER = 0x0a,
    CFA_RECALL = 0x0b,
    CFA_DEFINE = 0x0c,
    CFA_DEFINE_REGISTER = 0x0d,
    CFA_DEFINE_OFFSET = 0x0e,
    CFA_DEFINE_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_SIGNED = 0x11,
    CFA_SIGN_RETURN_ADDRESS = 0x2d,
    CFA_ARGUMENTS_SIZE = 0x2e,
    /* These three hold an operand in their low bits. */
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND_BITS = 0x3f
};

enum {
    /* For `base_register`. gcc realigns a stack with the expression DW_OP_breg, DW_OP_deref. */
    SAVED_BELOW_FP = -1,
    OP_FROM_FP = 0x70 + REGISTER_FP,
    REMEMBERED_MAX = 2,
    WORD = sizeof(uintptr_t)
};

struct row {
    int64_t base_register;
    int64_t size;
    int64_t return_offset; /* 0 if the register is not in memory */
    int64_t fp_offset;
};

struct machine {
    const uint8_t *at;
    const uint8_t *end;
    int64_t bytes_left; /* of code, before the address of interest */
    int64_t code_unit;
    int64_t data_unit;
    int64_t return_register;
    struct row row;
    struct row initial;
    struct row remembered[REMEMBERED_MAX];
    unsigned remembered_count;
    bool is_signal;
};

static int64_t read_fixed(struct machine *machine, unsigned size)
{
    int64_t value = 0;
    for (unsigned i = 0; i < size && machine->at < machine->end; i++)
        value |= (int64_t)*machine->at++ << 8 * i;
    return value;
}

/* LEB128. No figure of interest needs more than 28 bits, so products of two cannot overflow. */
static int64_t read_number(struct machine *machine, bool is_signed)
{
    int64_t value = 0;
    int64_t byte = 0x80;
    unsigned bits = 0;
    for (; (byte & 0x80) && bits < 28; bits += 7) {
        byte = read_fixed(machine, 1);
        value |= (byte & 0x7f) << bits;
    }
    return is_signed && (byte & 0x40) ? value - (INT64_C(1) << bits) : value;
}

static void place(struct machine *machine, int64_t number, int64_t offset)
{
    if (number == machine->return_register)
        machine->row.return_offset = offset;
    else if (number == REGISTER_FP)
        machine->row.fp_offset = offset;
}

static void restore(struct machine *machine, int64_t number)
{
    place(machine, number,
          number == REGISTER_FP ? machine->initial.fp_offset : machine->initial.return_offset);
}

static void save(struct machine *machine, int64_t number, bool is_signed)
{
    place(machine, number, read_number(machine, is_signed) * machine->data_unit);
}

/* Steps over an expression, and gives the offset from the frame pointer with which it begins. */
static int64_t read_expression(struct machine *machine)
{
    const int64_t length = read_number(machine, false);
    const uint8_t *end = length < machine->end - machine->at ? machine->at + length : machine->end;
    const int64_t offset = read_fixed(machine, 1) == OP_FROM_FP ? read_number(machine, true) : 0;
    machine->at = end;
    return offset;
}

/* False for an instruction that is not understood. */
static bool execute(struct machine *machine)
{
    const int64_t byte = read_fixed(machine, 1);
    const int64_t operand = byte & CFA_OPERAND_BITS;
    switch (byte == operand ? byte : byte - operand) {
    case CFA_ADVANCE:
        machine->bytes_left -= operand * machine->code_unit;
        return true;
    case CFA_ADVANCE_1:
    case CFA_ADVANCE_2:
    case CFA_ADVANCE_4:
        machine->bytes_left -=
            read_fixed(machine, 1U << (byte - CFA_ADVANCE_1)) * machine->code_unit;
        return true;
    case CFA_OFFSET:
        save(machine, operand, false);
        return true;
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_SIGNED:
        save(machine, read_number(machine, false), byte == CFA_OFFSET_SIGNED);
        return true;
    case CFA_RESTORE:
        restore(machine, operand);
        return true;
    case CFA_RESTORE_EXTENDED:
        restore(machine, read_number(machine, false));
        return true;
    case CFA_UNDEFINED:
    case CFA_SAME_VALUE:
        place(machine, read_number(machine, false), 0);
        return true;
    case CFA_REGISTER:
    case CFA_EXPRESSION:
        place(machine, read_number(machine, false), 0);
        (void)(byte == CFA_REGISTER ? read_number(machine, false) : read_expression(machine));
        return true;
    case CFA_DEFINE_EXPRESSION:
        machine->row.base_register = SAVED_BELOW_FP;
        machine->row.size = -read_expression(machine);
        return true;
    case CFA_REMEMBER:
        if (machine->remembered_count == REMEMBERED_MAX)
            return false;
        machine->remembered[machine->remembered_count++] = machine->row;
        return true;
    case CFA_RECALL:
        if (machine->remembered_count == 0)
            return false;
        machine->row = machine->remembered[--machine->remembered_count];
        return true;
    case CFA_DEFINE:
        machine->row.base_register = read_number(machine, false);
        machine->row.size = read_number(machine, false);
        return true;
    case CFA_DEFINE_REGISTER:
        machine->row.base_register = read_number(machine, false);
        return true;
    case CFA_DEFINE_OFFSET:
        machine->row.size = read_number(machine, false);
        return true;
    case CFA_ARGUMENTS_SIZE:
        (void)read_number(machine, false);
        return true;
    default:
        return byte == CFA_NOP || byte == CFA_SIGN_RETURN_ADDRESS;
    }
}

/* Steps over the augmentation data, and runs what follows. */
static bool run(struct machine *machine)
{
    const int64_t skipped = read_number(machine, false);
    if (skipped > machine->end - machine->at)
        return false;
    machine->at += skipped;
    while (machine->at < machine->end && machine->bytes_left >= 0) {
        if (!execute(machine))
            return false;
    }
    return true;
}

/* A CIE is its length, a zero, a version, and letters that say what else it holds. */
static bool run_common_part(struct machine *machine, const uint8_t *start)
{
    uint32_t length;
    memcpy(&length, start, sizeof length);
    machine->at = start + 2 * sizeof length;
    machine->end = start + sizeof length + length;
    const int64_t version = read_fixed(machine, 1);
    if ((version != 1 && version != 3) || read_fixed(machine, 1) != 'z')
        return false;
    for (int64_t letter; (letter = read_fixed(machine, 1)) != 0;)
        machine->is_signal |= letter == 'S';
    machine->code_unit = read_number(machine, false);
    machine->data_unit = read_number(machine, true);
    machine->return_register = read_fixed(machine, 1);
    return run(machine);
}

static bool is_slot(int64_t offset)
{
    return offset % WORD == 0 && offset / WORD >= INT16_MIN && offset <= 0;
}

/* It has a frame of its own, so that the search for the table does not add to it. */
static SLOW_PATH struct frame_rule rule_in(const struct description *description, uintptr_t address)
{
    const struct frame_rule last = {.base = FRAME_LAST};
#if defined(__powerpc64__)
    /* Every frame begins with a link to its caller's, which the walk keeps as the frame pointer. */
    return (struct frame_rule){.base = FRAME_FROM_FP, .return_slot = 2};
#endif
    struct machine machine = {.bytes_left = (int64_t)(address - described_start(description))};
    if (!run_common_part(&machine, common_part_of(description)))
        return last;
    if (machine.is_signal)
        return (struct frame_rule){.base = FRAME_SIGNAL};
    machine.initial = machine.row;
    machine.at = (const uint8_t *)(description + 1);
    machine.end = (const uint8_t *)&description->common_part + description->length;
    const struct row *row = &machine.row;
    if (!run(&machine) || row->return_offset == 0 || !is_slot(row->return_offset) ||
        !is_slot(row->fp_offset) || row->size < 0)
        return last;
    return (struct frame_rule){.base = row->base_register == REGISTER_SP   ? FRAME_FROM_SP
                                       : row->base_register == REGISTER_FP ? FRAME_FROM_FP
                                       : row->base_register == SAVED_BELOW_FP && row->size > 0
                                           ? FRAME_REALIGNED
                                           : FRAME_LAST,
                               .size = (uint32_t)row->size & 0x1fffffff,
                               .return_slot = (int16_t)(row->return_offset / WORD),
                               .fp_slot = (int16_t)(row->fp_offset / WORD)};
}

struct frame_rule frame_rule_at(uintptr_t return_address)
{
    const struct description *description = unwind_description(return_address - 1);
    return description ? rule_in(description, return_address - 1)
                       : (struct frame_rule){.base = FRAME_LAST};
}

uintptr_t function_start(uintptr_t address)
{
    const struct description *description = unwind_description(address);
    return description ? described_start(description) : 0;
}
