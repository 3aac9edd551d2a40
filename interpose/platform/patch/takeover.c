#include "interpose/platform/patch/takeover.h"

#include "interpose/platform/forward.h"
#include "interpose/platform/patch/pages.h"

#if defined(__x86_64__)

enum {
    BRANCH_SIZE = 5,
    INSTRUCTION_STEP = 1
};

static uintptr_t branch_target(const uint8_t *at)
{
    int32_t offset;
    memcpy(&offset, at + 1, sizeof offset);
    const bool branches = at[0] == 0xe8 || at[0] == 0xe9; /* call, jmp */
    return branches ? (uintptr_t)at + BRANCH_SIZE + (uintptr_t)(intptr_t)offset : 0;
}

static void add_jump(struct code *code, uintptr_t target)
{
    static const uint8_t jump[] = {0xf3, 0x0f, 0x1e, 0xfa,        /* endbr64 */
                                   0xff, 0x25, 0,    0,    0, 0}; /* jmp *(the next eight bytes) */
    code_add(code, jump, sizeof jump);
    code_add64(code, target);
}

#else

enum {
    BRANCH_SIZE = 4,
    INSTRUCTION_STEP = 4
};

/* Both CPUs keep a signed offset in the low 26 bits of `b` and `bl`. */
static uintptr_t branch_target(const uint8_t *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    const intptr_t offset = (int32_t)(word << 6) / 64;
#if defined(__aarch64__)
    return (word & 0x7c000000) == 0x14000000 ? (uintptr_t)at + (uintptr_t)(offset * 4) : 0;
#else
    return (word & 0xfc000002) == 0x48000000 ? (uintptr_t)at + (uintptr_t)(offset & ~3) : 0;
#endif
}

#if defined(__aarch64__)

static void add_jump(struct code *code, uintptr_t target)
{
    code_add32(code, 0xd503245f); /* bti c */
    code_add32(code, 0x58000050); /* ldr x16, (the eight bytes after the jump) */
    code_add32(code, 0xd61f0200); /* br x16 */
    code_add64(code, target);
}

#elif CAN_FORWARD

/* A direct caller counts on r2 staying as it was, so the replacement is called through this. */
FOR_ASSEMBLY void call_keeping_toc(void);
// clang-format off
__asm__(ASSEMBLY_FUNCTION(call_keeping_toc,
    "mflr 0\n std 0, 16(1)\n stdu 1, -32(1)\n"
    ".cfi_adjust_cfa_offset 32\n .cfi_offset 65, 16\n"
    "std 2, 24(1)\n mtctr 12\n bctrl\n ld 2, 24(1)\n"
    "addi 1, 1, 32\n .cfi_adjust_cfa_offset -32\n"
    "ld 0, 16(1)\n mtlr 0\n .cfi_restore 65\n"
    "blr\n") ".hidden call_keeping_toc");
// clang-format on

static void add_load(struct code *code, uint32_t number, uintptr_t value)
{
    const uint32_t both = number << 21 | number << 16;
    code_add32(code, 0x3c000000 | number << 21 | (uint16_t)(value >> 48)); /* lis */
    code_add32(code, 0x60000000 | both | (uint16_t)(value >> 32));         /* ori */
    code_add32(code, 0x780007c6 | both);                                   /* sldi 32 */
    code_add32(code, 0x64000000 | both | (uint16_t)(value >> 16));         /* oris */
    code_add32(code, 0x60000000 | both | (uint16_t)value);                 /* ori */
}

static void add_jump(struct code *code, uintptr_t target)
{
    add_load(code, 12, target);
    add_load(code, 11, (uintptr_t)call_keeping_toc);
    code_add32(code, 0x7d6903a6); /* mtctr r11 */
    code_add32(code, 0x4e800420); /* bctr */
}

#else

static void add_jump(struct code *code, uintptr_t target)
{
    (void)code;
    (void)target;
}

#endif
#endif

uintptr_t direct_entry(const struct symbol *function)
{
#if defined(__powerpc64__)
    return function->address + (uintptr_t)PPC64_LOCAL_ENTRY_OFFSET(function->other);
#else
    return function->address;
#endif
}

uintptr_t branch_between(const struct symbol *function, uintptr_t low, uintptr_t high)
{
    for (size_t at = 0; at + BRANCH_SIZE <= function->size; at += INSTRUCTION_STEP) {
        const uintptr_t target = branch_target((const uint8_t *)function->address + at);
        if (target != 0 && target >= low && target <= high)
            return target;
    }
    return 0;
}

const char *take_over(const struct link_map *object, const struct takeover *functions, size_t count)
{
    struct code code = {.address = functions[0].entry};
    if (!CAN_FORWARD)
        return "code cannot be patched on this kind of CPU";
    for (size_t i = 0; i < count; i++) {
        /* Neighbours go in together, since each step costs several system calls. */
        if (functions[i].entry < code_end(&code) ||
            functions[i].entry - code.address > CODE_MAX - TAKEOVER_SIZE) {
            const char *obstacle = text_replace_in(object, &code);
            if (obstacle)
                return obstacle;
            code = (struct code){.address = functions[i].entry};
        }
        code_add(&code, (const void *)code_end(&code), functions[i].entry - code_end(&code));
        add_jump(&code, (uintptr_t)functions[i].replacement);
    }
    return text_replace_in(object, &code);
}
