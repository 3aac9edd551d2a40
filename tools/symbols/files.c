#include "tools/symbols/files.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "tools/cli/input.h"
#include "tools/cli/memory.h"
#include "tools/symbols/rights.h"
#include "tools/symbols/server.h"

#define DEBUG_FOLDER "/usr/lib/debug"

static bool has_build_id(Elf *elf, struct build_id wanted)
{
    const void *found;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &found);
    /* A segment holds only the start of an overlong one. */
    return size >= (ssize_t)wanted.size && memcmp(found, wanted.bytes, wanted.size) == 0;
}

bool elf_file_open(struct elf_file *elf, const char *path, struct build_id wanted)
{
    *elf = (struct elf_file){.elf = NULL};
    elf->file = open_regular(path, &elf->status);
    if (elf->file < 0)
        return false;
    (void)elf_version(EV_CURRENT);
    /* Files in /proc claim to be empty, and reading some of them takes data from others. */
    if (elf->status.st_size >= (off_t)sizeof(Elf32_Ehdr))
        elf->elf = elf_begin(elf->file, ELF_C_READ, NULL);
    bool is_elf = elf->elf && elf_kind(elf->elf) == ELF_K_ELF;
    if (is_elf && (wanted.size == 0 || has_build_id(elf->elf, wanted)))
        return true;
    (void)elf_end(elf->elf);
    (void)close(elf->file);
    elf->elf = NULL;
    errno = is_elf ? ESTALE : ENOEXEC;
    return false;
}

void elf_file_detach(struct elf_file *elf)
{
    if (!elf->elf || elf->file < 0)
        return;
    (void)elf_cntl(elf->elf, ELF_C_FDDONE);
    (void)close(elf->file);
    elf->file = -1;
}

void elf_file_close(struct elf_file *elf)
{
    elf_file_detach(elf);
    (void)elf_end(elf->elf);
    elf->elf = NULL;
}

char *build_id_text(struct build_id id)
{
    char *text = allocate(id.size + 1, 2);
    for (size_t i = 0; i < id.size; i++)
        (void)snprintf(text + 2 * i, 3, "%02x", id.bytes[i]);
    return text;
}

static bool open_and_free(struct elf_file *debug, char *path, struct build_id id)
{
    bool opened = elf_file_open(debug, path, id);
    free(path);
    return opened;
}

static uint32_t checksum(const struct elf_file *elf)
{
    unsigned char block[1 << 16];
    uLong sum = crc32(0, NULL, 0);
    ssize_t got;
    for (off_t at = 0; (got = pread(elf->file, block, sizeof block, at)) > 0; at += got)
        sum = crc32(sum, block, (uInt)got);
    return (uint32_t)sum;
}

static bool open_by_link(struct elf_file *debug, struct build_id id, Elf *binary, const char *root,
                         const char *path)
{
    static const char *const places[][2] = {{"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
    GElf_Word wanted_sum;
    const char *link = dwelf_elf_gnu_debuglink(binary, &wanted_sum);
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; link && slash && i < COUNT_OF(places); i++) {
        char *candidate = format_text("%s%s%.*s%s/%s", root, places[i][0], (int)(slash - path),
                                      path, places[i][1], link);
        if (!open_and_free(debug, candidate, id))
            continue;
        bool is_binary_itself = dwelf_elf_gnu_debuglink(debug->elf, &(GElf_Word){0}) != NULL;
        if (!is_binary_itself && (id.size > 0 || checksum(debug) == wanted_sum))
            return true;
        elf_file_close(debug);
    }
    return false;
}

/* The cache belongs to whoever runs the command, and a build id names no local file. */
static bool open_from_server(struct elf_file *debug, struct build_id id)
{
    struct owner assumed = rights_suspend();
    char *path = server_fetch(id.bytes, id.size);
    bool opened = path && open_and_free(debug, path, id);
    rights_resume(assumed);
    return opened;
}

bool debug_file_open(struct elf_file *debug, struct build_id id, Elf *binary, const char *root,
                     const char *path)
{
    const char *const folders[][2] = {{"", getenv("SPINSHIM_DEBUG_DIR")},
                                      {"", DEBUG_FOLDER},
                                      {root, *root ? DEBUG_FOLDER : NULL}};
    char *digits = build_id_text(id);
    bool found = false;
    for (size_t i = 0; id.size > 0 && i < COUNT_OF(folders) && !found; i++) {
        if (folders[i][1] && folders[i][1][0])
            found = open_and_free(debug,
                                  format_text("%s%s/.build-id/%.2s/%s.debug", folders[i][0],
                                              folders[i][1], digits, digits + 2),
                                  id);
    }
    free(digits);
    return found || (binary && open_by_link(debug, id, binary, root, path)) ||
           (server_is_named() && open_from_server(debug, id));
}
