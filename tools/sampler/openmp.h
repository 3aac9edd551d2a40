/*
 * OpenMP's waiters spin for milliseconds before they sleep, so /proc shows most of them as merely
 * running. In a process that has an OpenMP runtime, a perf event therefore notes where each running
 * thread is. The kernel copies the stack from a timer, and the thread is neither stopped nor told.
 */
#ifndef SPINSHIM_TOOLS_SAMPLER_OPENMP_H
#define SPINSHIM_TOOLS_SAMPLER_OPENMP_H

#include "tools/stacks/unwind.h"

struct cpu_probe;

/* NULL with errno set if perf events are not allowed, or this kind of CPU is not supported. */
struct cpu_probe *cpu_probe_open(int32_t thread);
void cpu_probe_close(struct cpu_probe *probe);

/* Where the thread last was on a CPU. `stack->words` has room for 256. False if not yet known. */
bool cpu_probe_read(const struct cpu_probe *probe, struct thread_stack *stack);

/*
 * The runtime's entry points jump to functions without names, and leave no frame. This puts the
 * entry point into a trace that starts in the runtime, by following the program's call.
 */
void trace_add_entry_point(const struct space *space, int32_t thread, struct trace *trace);

#endif
