/*
 * Finds and opens ELF files. Their paths come from a segment, which anyone may have written, so
 * only regular files are opened, and opening never blocks.
 */
#ifndef SPINSHIM_TOOLS_SYMBOLS_FILES_H
#define SPINSHIM_TOOLS_SYMBOLS_FILES_H

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct build_id {
    const uint8_t *bytes;
    size_t size; /* 0 if there is none */
};

/* Read, never mapped: a file that is cut short meanwhile must not raise SIGBUS. */
struct elf_file {
    Elf *elf; /* NULL when closed */
    int file;
    struct stat status;
};

/* Fails with errno set; ESTALE means that the file has another build id than `wanted`. */
bool elf_file_open(struct elf_file *elf, const char *path, struct build_id wanted);

/* Gives up the descriptor. What was read so far stays usable. */
void elf_file_detach(struct elf_file *elf);
void elf_file_close(struct elf_file *elf);

/*
 * Opens a separate debug file: by build id, by the debug link in `binary` (which may be NULL),
 * whose path is `path`, or else from debuginfod. `root` is "" or the prefix under which the program
 * sees its files.
 */
bool debug_file_open(struct elf_file *debug, struct build_id id, Elf *binary, const char *root,
                     const char *path);

/* In hexadecimal, to free. */
char *build_id_text(struct build_id id);

#endif
