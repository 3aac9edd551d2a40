#include "tools/postgres/postmaster.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/proc/files.h"
#include "tools/proc/paths.h"

/* The lines of postmaster.pid. */
enum {
    LINE_PID = 0,
    LINE_PORT = 3,
    LINE_FOLDER = 4,
    LINE_STATUS = 7,
    LINE_COUNT
};

static bool has_servers_name(const struct task_status *status)
{
    return strcmp(status->name, "postgres") == 0 || strcmp(status->name, "postmaster") == 0;
}

/* The server works in its data folder. Its user chooses what is there, so we read as that user. */
static bool read_pid_file(const struct task_status *status, struct postmaster *postmaster)
{
    char text[3 * PATH_MAX] = "";
    struct own_rights own;
    const int file = rights_assume(postmaster->owner, &own)
                         ? process_open_path(status->pid, "postmaster.pid", O_RDONLY)
                         : -1;
    const bool refused = file < 0 && errno == EACCES;
    rights_restore(&own);
    if (file < 0)
        return refused && has_servers_name(status);
    const bool has_text = read(file, text, sizeof text - 1) > 0;
    (void)close(file);
    const char *lines[LINE_COUNT];
    char *rest = text;
    for (size_t i = 0; i < LINE_COUNT; i++)
        lines[i] = rest ? strsep(&rest, "\n") : "";
    postmaster->port = (unsigned)strtoul(lines[LINE_PORT], NULL, 10);
    (void)snprintf(postmaster->folder, sizeof postmaster->folder, "%s", lines[LINE_FOLDER]);
    postmaster->stopping = strcmp(lines[LINE_STATUS], "stopping") == 0;
    return has_text && strtol(lines[LINE_PID], NULL, 10) == status->inner_id;
}

bool postmaster_of(int32_t pid, struct postmaster *postmaster)
{
    struct task_status status;
    struct task_status parent;
    struct stat process;
    if (pid <= 0 || !task_read_status(pid, &status))
        return false;
    if (task_read_status(status.parent, &parent) && strcmp(parent.name, status.name) == 0)
        status = parent;
    if (stat(proc_path(status.pid, ".").text, &process) != 0)
        return false;
    *postmaster = (struct postmaster){.pid = status.pid, .owner = {process.st_uid, process.st_gid}};
    return read_pid_file(&status, postmaster);
}

struct ids all_postmasters(void)
{
    struct ids all = all_processes();
    struct ids found = {0};
    for (size_t i = 0; i < all.count; i++) {
        struct task_status status;
        struct postmaster postmaster;
        if (task_read_status(all.items[i], &status) && has_servers_name(&status) &&
            postmaster_of(status.pid, &postmaster))
            ids_add(&found, postmaster.pid);
    }
    free(all.items);
    return found;
}

bool postmaster_has_child(const struct postmaster *postmaster, int32_t inner_pid)
{
    struct ids all = all_processes();
    struct task_status status;
    bool found = false;
    for (size_t i = 0; i < all.count && !found; i++)
        found = task_read_status(all.items[i], &status) && status.parent == postmaster->pid &&
                status.inner_id == inner_pid;
    free(all.items);
    return found;
}
