#include "tools/symbols/program.h"

#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/symbols/files.h"

char *program_path(const char *program)
{
    const char *folders = getenv("PATH");
    if (strchr(program, '/'))
        return copy_text(program);
    for (folders = folders ? folders : "/bin:/usr/bin";; folders++) {
        struct stat status;
        int length = (int)strcspn(folders, ":");
        char *path = format_text("%.*s%s%s", length, folders, length ? "/" : "", program);
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
        folders += length;
        if (!*folders)
            return NULL;
    }
}

static bool has_interpreter(Elf *elf)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type == PT_INTERP)
            return true;
    }
    return false;
}

const char *preload_obstacle(const char *program)
{
    struct elf_file file;
    char *path = program_path(program);
    bool opened = path && elf_file_open(&file, path, (struct build_id){0});
    const char *obstacle = NULL;
    free(path);
    if (!opened)
        return NULL;
    /* The dynamic loader has no interpreter either, but it preloads into what it is told to run. */
    if (!has_interpreter(file.elf) && strncmp(basename(program), "ld", strlen("ld")) != 0)
        obstacle = "is statically linked";
    else if (((file.status.st_mode & S_ISUID) && file.status.st_uid != getuid()) ||
             ((file.status.st_mode & S_ISGID) && file.status.st_gid != getgid()))
        obstacle = "is set-uid or set-gid";
    elf_file_close(&file);
    return obstacle;
}
