/*
 * Hooks that leave no frame behind. Some functions look at who called them (dlopen), and some calls
 * return twice or on another stack (vfork, clone, rt_sigreturn), so a hook in C would break them.
 *
 * FORWARDER(name, chooser) is the assembly for a function that calls `chooser` with its own
 * arguments, and then jumps to the address that this returns, with all as it was on entry.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_FORWARD_H
#define SPINSHIM_INTERPOSE_PLATFORM_FORWARD_H

/* For what only assembly refers to. */
#define FOR_ASSEMBLY __attribute__((used, visibility("hidden")))

#define ASSEMBLY_FUNCTION(name, body)                                                         \
    ".pushsection .text\n .p2align 4\n .globl " #name "\n .type " #name ", %function\n" #name \
    ":\n .cfi_startproc\n" body ".cfi_endproc\n .size " #name ", .-" #name "\n .popsection\n"

// clang-format off
#if defined(__x86_64__)

#define CAN_FORWARD 1
#define FORWARDER(name, chooser) ASSEMBLY_FUNCTION(name,                \
    "endbr64\n"                                                         \
    "sub $56, %rsp\n .cfi_adjust_cfa_offset 56\n"                       \
    "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n mov %rdx, 16(%rsp)\n"       \
    "mov %rcx, 24(%rsp)\n mov %r8, 32(%rsp)\n mov %r9, 40(%rsp)\n"      \
    "call " #chooser "\n"                                               \
    "mov %rax, %r11\n xor %eax, %eax\n"                                 \
    "mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n mov 16(%rsp), %rdx\n"       \
    "mov 24(%rsp), %rcx\n mov 32(%rsp), %r8\n mov 40(%rsp), %r9\n"      \
    "add $56, %rsp\n .cfi_adjust_cfa_offset -56\n"                      \
    "jmp *%r11\n")

#elif defined(__aarch64__)

#define CAN_FORWARD 1
#define FORWARDER(name, chooser) ASSEMBLY_FUNCTION(name,                \
    "hint 34\n" /* bti c */                                             \
    "stp x29, x30, [sp, -80]!\n .cfi_adjust_cfa_offset 80\n"            \
    ".cfi_offset 29, -80\n .cfi_offset 30, -72\n"                       \
    "stp x0, x1, [sp, 16]\n stp x2, x3, [sp, 32]\n"                     \
    "stp x4, x5, [sp, 48]\n stp x6, x7, [sp, 64]\n"                     \
    "bl " #chooser "\n"                                                 \
    "mov x16, x0\n"                                                     \
    "ldp x0, x1, [sp, 16]\n ldp x2, x3, [sp, 32]\n"                     \
    "ldp x4, x5, [sp, 48]\n ldp x6, x7, [sp, 64]\n"                     \
    "ldp x29, x30, [sp], 80\n .cfi_adjust_cfa_offset -80\n"             \
    ".cfi_restore 29\n .cfi_restore 30\n"                               \
    "br x16\n")

#elif defined(__powerpc64__) && _CALL_ELF == 2

/* These functions are entered only through a pointer or the PLT, so r12 holds their address. */
#define FIND_TOC(name) "addis 2, 12, .TOC.-" #name "@ha\n addi 2, 2, .TOC.-" #name "@l\n"

#define CAN_FORWARD 1
#define FORWARDER(name, chooser) ASSEMBLY_FUNCTION(name,                \
    FIND_TOC(name)                                                      \
    "mflr 0\n std 0, 16(1)\n stdu 1, -96(1)\n"                          \
    ".cfi_adjust_cfa_offset 96\n .cfi_offset 65, 16\n"                  \
    "std 3, 32(1)\n std 4, 40(1)\n std 5, 48(1)\n std 6, 56(1)\n"       \
    "std 7, 64(1)\n std 8, 72(1)\n std 9, 80(1)\n"                      \
    "bl " #chooser "\n nop\n"                                           \
    "mr 12, 3\n mtctr 12\n"                                             \
    "ld 3, 32(1)\n ld 4, 40(1)\n ld 5, 48(1)\n ld 6, 56(1)\n"           \
    "ld 7, 64(1)\n ld 8, 72(1)\n ld 9, 80(1)\n"                         \
    "addi 1, 1, 96\n .cfi_adjust_cfa_offset -96\n"                      \
    "ld 0, 16(1)\n mtlr 0\n .cfi_restore 65\n"                          \
    "bctr\n")

#else
#define CAN_FORWARD 0
#endif
// clang-format on

#endif
