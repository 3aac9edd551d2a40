/* The files of /proc. The other rooms ask this one, and never parse them. */
#ifndef SPINSHIM_TOOLS_PROC_FILES_H
#define SPINSHIM_TOOLS_PROC_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct proc_path {
    char text[96];
};

/* A thread's own file, such as "fd/3". The result lives to the end of the statement. */
struct proc_path proc_path(int32_t thread, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Reads a small file in one go. False, with errno set and no text, if it cannot. */
bool proc_read(const char *path, char *text, size_t size);

/* The last number on the line that begins with `key`, such as "\nPPid:"; or 0. */
uint64_t proc_number(const char *text, const char *key);

/* A sysctl such as "kernel/yama/ptrace_scope". False if the kernel has none. */
bool kernel_setting(const char *name, long *value);

/* The time, since the boot, of the CPUs that we may use. Both are NAN if it is not known. */
struct cpu_times {
    double busy_ns;
    double all_ns;
};

struct cpu_times machine_cpu_times(void);

/* The unit in which the kernel counts CPU time. */
uint64_t clock_tick_ns(void);

#endif
