#include "tools/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/errors.h"
#include "tools/cli/memory.h"

static bool is_stdout(const char *path)
{
    return !path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

/* Renaming over these would replace a device, or a file that the shell has already opened. */
static bool is_written_in_place(const char *path)
{
    struct stat status;
    if (strcmp(path, "/dev/stderr") == 0 || strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0)
        return true;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static FILE *open_temporary(struct output *output)
{
    struct stat status;
    mode_t mask = umask(0);
    (void)umask(mask);
    mode_t mode = DEFFILEMODE & ~mask;
    bool replaces = stat(output->path, &status) == 0;
    if (replaces) {
        errno = EISDIR;
        if (S_ISDIR(status.st_mode) || access(output->path, W_OK) != 0)
            return NULL;
        mode = status.st_mode & ACCESSPERMS;
        char *behind_links = realpath(output->path, NULL);
        if (!behind_links)
            return NULL;
        free(output->path);
        output->path = behind_links;
    }
    const char *slash = strrchr(output->path, '/');
    int folder_length = slash ? (int)(slash + 1 - output->path) : 0;
    char *temporary = format_text("%.*s.spinshim-XXXXXX", folder_length, output->path);
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0) {
        free(temporary);
        return NULL;
    }
    output->temporary = temporary;
    /* Only root may keep another's file theirs; a member of its group may still keep that. */
    if (replaces && fchown(file, status.st_uid, status.st_gid) != 0)
        (void)!fchown(file, (uid_t)-1, status.st_gid);
    (void)fchmod(file, mode);
    return must(fdopen(file, "w"));
}

bool output_open(struct output *output, const char *path)
{
    if (is_stdout(path)) {
        *output = (struct output){.stream = stdout, .path = copy_text("the output")};
        return true;
    }
    *output = (struct output){.path = copy_text(path)};
    errno = ENOENT;
    if (*path)
        output->stream = is_written_in_place(path) ? fopen(path, "ae") : open_temporary(output);
    if (output->stream)
        return true;
    complain("cannot write '%s': %s", path, strerror(errno));
    output_discard(output);
    return false;
}

bool output_close(struct output *output)
{
    bool written = fflush(output->stream) == 0 && !ferror(output->stream);
    if (written && output->temporary)
        written =
            fsync(fileno(output->stream)) == 0 && rename(output->temporary, output->path) == 0;
    if (written) {
        free(output->temporary);
        output->temporary = NULL;
    } else {
        complain("cannot write %s: %s", output->path, strerror(errno));
        clearerr(output->stream);
    }
    output_discard(output);
    return written;
}

bool output_possible(const char *path)
{
    struct output output;
    /* Opening and closing a pipe would tell its reader that the output has ended. */
    if (is_stdout(path) || is_written_in_place(path))
        return true;
    if (!output_open(&output, path))
        return false;
    output_discard(&output);
    return true;
}

void output_discard(struct output *output)
{
    if (output->stream && output->stream != stdout)
        (void)fclose(output->stream);
    if (output->temporary)
        (void)unlink(output->temporary);
    free(output->temporary);
    free(output->path);
    *output = (struct output){0};
}
