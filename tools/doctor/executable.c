#include "tools/doctor/executable.h"

#include <elfutils/libdwelf.h>
#include <elfutils/version.h>
#include <fnmatch.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "profile/entries.h"

struct clue {
    const char *pattern;
    enum trait trait;
};

static const struct clue exports[] = {{"s_lock", TRAIT_S_LOCK},
                                      {"perform_spin_delay", TRAIT_PERFORM_SPIN_DELAY},
                                      {"finish_spin_delay", TRAIT_FINISH_SPIN_DELAY},
                                      {"my_wait_event_info", TRAIT_WAIT_EVENT_INFO},
                                      {"pgstat_get_wait_event", TRAIT_WAIT_EVENT_NAME},
                                      {"PostmasterMain", TRAIT_POSTMASTER},
                                      {NULL, 0}};

static const struct clue imports[] = {{"pthread_mutex_*lock", TRAIT_PTHREAD_LOCKS},
                                      {"pthread_spin_*lock", TRAIT_PTHREAD_LOCKS},
                                      {"pthread_rwlock_*lock", TRAIT_PTHREAD_LOCKS},
                                      {"mtx_*lock", TRAIT_PTHREAD_LOCKS},
                                      {NULL, 0}};

static const struct clue sections[] = {{".symtab", TRAIT_SYMBOL_TABLE},
                                       {".*debug_line", TRAIT_LINE_NUMBERS},
                                       {".go.buildinfo", TRAIT_GO},
                                       {NULL, 0}};

static unsigned trait_of(const struct clue *clues, const char *name)
{
    for (; name && clues->pattern; clues++)
        if (fnmatch(clues->pattern, name, 0) == 0)
            return clues->trait;
    return 0;
}

static unsigned symbol_traits(Elf *elf, Elf_Scn *section, size_t strings)
{
    unsigned traits = 0;
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
        traits |= trait_of(symbol.st_shndx == SHN_UNDEF ? imports : exports,
                           elf_strptr(elf, strings, symbol.st_name));
    return traits;
}

/* A static position-independent program differs from a shared library only by this flag. */
static bool has_program_flag(Elf_Scn *section)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
        if (entry.d_tag == DT_FLAGS_1)
            return (entry.d_un.d_val & DF_1_PIE) != 0;
    return false;
}

static unsigned section_traits(Elf *elf)
{
    unsigned traits = 0;
    size_t names = 0;
    (void)elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section && gelf_getshdr(section, &header);
         section = elf_nextscn(elf, section)) {
        traits |= trait_of(sections, elf_strptr(elf, names, header.sh_name));
        if (header.sh_type == SHT_DYNSYM)
            traits |= symbol_traits(elf, section, header.sh_link);
        if (header.sh_type == SHT_DYNAMIC && has_program_flag(section))
            traits |= TRAIT_PROGRAM;
    }
    return traits;
}

static bool has_debug_file(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    if (size < 2 || size > BUILD_ID_MAX)
        return false;
    char digits[2 * BUILD_ID_MAX + 1];
    for (ssize_t i = 0; i < size; i++)
        (void)snprintf(digits + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%s.debug", digits, digits + 2);
    return access(path, R_OK) == 0;
}

/* Also makes sure that the file holds all that the kernel would load. */
static bool read_segments(Elf *elf, int file, size_t count, char loader[PATH_MAX])
{
    uint64_t size = (uint64_t)lseek(file, 0, SEEK_END);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr segment;
        if (!gelf_getphdr(elf, (int)i, &segment))
            return false;
        if (segment.p_type == PT_LOAD && segment.p_filesz > 0 &&
            (segment.p_offset > size || segment.p_filesz > size - segment.p_offset))
            return false;
        if (segment.p_type == PT_INTERP &&
            (segment.p_filesz >= PATH_MAX ||
             pread(file, loader, segment.p_filesz, (off_t)segment.p_offset) <= 0))
            return false;
    }
    return true;
}

bool executable_read(int file, struct executable *executable)
{
    (void)elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    GElf_Ehdr header;
    memset(executable, 0, sizeof *executable);
    bool valid = elf && gelf_getehdr(elf, &header) &&
                 read_segments(elf, file, header.e_phnum, executable->loader);
    if (valid) {
        executable->machine = header.e_machine;
        executable->bits = header.e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32;
        executable->big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
        executable->traits = section_traits(elf);
        if (header.e_type == ET_EXEC || executable->loader[0])
            executable->traits |= TRAIT_PROGRAM;
        if (has_debug_file(elf))
            executable->traits |= TRAIT_SYMBOL_TABLE | TRAIT_LINE_NUMBERS;
    }
    (void)elf_end(elf);
    return valid;
}

const char *executable_cpu(const struct executable *executable)
{
#if _ELFUTILS_PREREQ(0, 177)
    const char *name = dwelf_elf_e_machine_string((int)executable->machine);
    return name ? name : "an unknown CPU";
#else
    (void)executable;
    return "another CPU";
#endif
}
