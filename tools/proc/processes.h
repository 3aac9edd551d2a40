/* What /proc tells about the processes of a profiled program. */
#ifndef SPINSHIM_TOOLS_PROC_PROCESSES_H
#define SPINSHIM_TOOLS_PROC_PROCESSES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

struct mapping {
    unsigned long long start;
    unsigned long long end;
    unsigned long long offset; /* in the file */
    bool executable;
    dev_t device;
    ino_t inode;
    char path[PATH_MAX];
};

/* Close the file with fclose(). If it is NULL, there is no next mapping. */
FILE *process_open_maps(int32_t pid);
bool process_next_mapping(FILE *maps, struct mapping *mapping);

/*
 * Opens the segment that a process has mapped, even in a container, and gives its path. On
 * failure -1, with errno ENOENT for no such process and ENODATA for no segment.
 */
int process_open_segment(int32_t pid, char **path);

bool process_has_segment(int32_t pid, const struct stat *segment);

/* Any process that has this segment mapped, or 0. */
int32_t process_with_segment(const struct stat *segment);

/*
 * A process may see other files than we do, and keeps replaced ones open. These give a path, to
 * free, by which we can open the very file that it has mapped; else NULL.
 */
char *mapping_find_file(int32_t pid, const struct mapping *mapping);
char *process_mapped_file(int32_t pid, const char *path);

/* Also true if either namespace is not known. */
bool is_our_pid_namespace(uint64_t pid_namespace);

/* Looks up threads by the ids that they have in one pid namespace. */
struct thread_finder {
    bool foreign; /* the namespace is not ours */
    struct thread_alias *aliases;
    size_t alias_count;
};

struct thread_identity {
    int32_t pid; /* both as this command sees them; `pid` is 0 if it cannot see the thread */
    int32_t thread;
};

struct thread_finder thread_finder_open(uint64_t pid_namespace);
struct thread_finder thread_finder_beside(int32_t thread); /* for its namespace */
void thread_finder_close(struct thread_finder *finder);

/* False if the thread is known to be dead, or is younger than `age_ns` and so another one. */
bool thread_find(const struct thread_finder *finder, int32_t thread, uint64_t age_ns,
                 struct thread_identity *identity);

#endif
