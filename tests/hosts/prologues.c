/*
 * An s_lock whose first instructions are chosen with -DPROLOGUE=NAME, for the x86-64 patcher. It
 * returns its line argument plus 40, and the program prints that, and then its own memory map.
 */
#include <stdio.h>

int s_lock(volatile char *lock, const char *file, int line, const char *function);
void perform_spin_delay(void *status);
void finish_spin_delay(void *status);

int forty = 40;

#define CALL_OUT "push %rax; push %rdx; push %rdx; call getpid@PLT; pop %rdx; pop %rdx; pop %rax;"
#define FINISH CALL_OUT "add %edx, %eax; ret"

#define plain "nop; nop; nop; nop; nop; mov $40, %eax;" FINISH
#define endbr "endbr64; mov $40, %eax;" FINISH
#define relative "mov forty(%rip), %eax;" FINISH
/* The displacement is not the last thing in this instruction. */
#define relative_immediate "cmpl $40, forty(%rip); mov $40, %eax; je 1f; ud2; 1:" FINISH
#define conditional "test %edx, %edx; jne 1f; ud2; 1: mov $40, %eax;" FINISH
#define loop_back "xor %eax, %eax; 1: inc %eax; cmp $40, %eax; jne 1b;" FINISH
#define call_first "call 1f; mov $40, %eax;" FINISH "; 1: ret"
#define indirect "mov $40, %eax; lea 1f(%rip), %rcx; jmp *%rcx; 1:" FINISH
#define leaf "mov $40, %eax; add %edx, %eax; ret"
#define tiny "lea 40(%rdx), %eax; ret"
#define undecodable "mov $40, %eax;" FINISH "; .byte 0x06"

#ifndef PROLOGUE
#define PROLOGUE plain
#endif

#if defined(__x86_64__)
__asm__(".pushsection .text; .globl s_lock; .type s_lock, @function; s_lock:" PROLOGUE
        "; .size s_lock, . - s_lock; .popsection");
#else
int s_lock(volatile char *lock, const char *file, int line, const char *function)
{
    (void)lock, (void)file, (void)function;
    return line + forty;
}
#endif

#ifndef IMPOSTOR
void perform_spin_delay(void *status)
{
    printf("%p", status);
}

void finish_spin_delay(void *status)
{
    (void)status;
}
#endif

int main(void)
{
    volatile char lock = 0;
    printf("%d\n", s_lock(&lock, "prologues.c", 2, "main"));
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c = 0; maps && (c = fgetc(maps)) != EOF;)
        putchar(c);
    return !maps || fclose(maps) != 0;
}
