#include "tools/proc/files.h"

#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/units.h"

struct proc_path proc_path(int32_t thread, const char *format, ...)
{
    struct proc_path path;
    va_list arguments;
    /* For the files directly under /proc/PID, the kernel walks all the process's threads. */
    size_t length =
        (size_t)snprintf(path.text, sizeof path.text, "/proc/%d/task/%d/", thread, thread);
    va_start(arguments, format);
    (void)vsnprintf(path.text + length, sizeof path.text - length, format, arguments);
    va_end(arguments);
    return path;
}

bool proc_read(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, text, size - 1);
    if (file >= 0)
        (void)close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

uint64_t proc_number(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    const char *tab = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
    return line ? strtoull(tab ? tab : line + strlen(key), NULL, 10) : 0;
}

bool kernel_setting(const char *name, long *value)
{
    struct proc_path path;
    char text[32];
    (void)snprintf(path.text, sizeof path.text, "/proc/sys/%s", name);
    bool known = proc_read(path.text, text, sizeof text);
    *value = strtol(text, NULL, 10);
    return known;
}

uint64_t clock_tick_ns(void)
{
    return NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
}

struct cpu_times machine_cpu_times(void)
{
    /* User, nice, system, idle, iowait, irq, softirq, steal. A load causes its own interrupts. */
    static const bool is_busy[] = {true, true, true, false, false, false, false, true};
    cpu_set_t usable;
    bool all_usable = sched_getaffinity(0, sizeof usable, &usable) != 0;
    FILE *file = fopen("/proc/stat", "re");
    if (!file)
        return (struct cpu_times){NAN, NAN};
    struct cpu_times times = {0};
    char line[512];
    while (fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
        char *at;
        size_t cpu = strtoul(line + 3, &at, 10);
        bool counts = isdigit((unsigned char)line[3]) && (all_usable || CPU_ISSET(cpu, &usable));
        for (size_t column = 0; counts && column < sizeof is_busy; column++) {
            double ns = strtod(at, &at) * (double)clock_tick_ns();
            times.all_ns += ns;
            times.busy_ns += is_busy[column] ? ns : 0;
        }
    }
    (void)fclose(file);
    return times;
}
