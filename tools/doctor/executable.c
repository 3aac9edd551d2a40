#include "tools/doctor/executable.h"

#include <elfutils/libdwelf.h>
#include <elfutils/version.h>
#include <fnmatch.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/input.h"
#include "tools/cli/memory.h"
#include "tools/symbols/files.h"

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
                                      {"GOMP_*", TRAIT_OPENMP},
                                      {"__kmpc_*", TRAIT_OPENMP},
                                      {NULL, 0}};

static const struct clue imports[] = {{"pthread_mutex_*lock", TRAIT_PTHREAD_LOCKS},
                                      {"pthread_spin_*lock", TRAIT_PTHREAD_LOCKS},
                                      {"pthread_rwlock_*lock", TRAIT_PTHREAD_LOCKS},
                                      {"mtx_*lock", TRAIT_PTHREAD_LOCKS},
                                      {"sem_*wait", TRAIT_PTHREAD_LOCKS},
                                      {"syscall", TRAIT_SYSCALL},
                                      {"pthread_create", TRAIT_THREADS},
                                      {"thrd_create", TRAIT_THREADS},
                                      {"GOMP_*", TRAIT_OPENMP},
                                      {"__kmpc_*", TRAIT_OPENMP},
                                      {NULL, 0}};

static const struct clue sections[] = {{".go.buildinfo", TRAIT_GO}, {NULL, 0}};

enum {
    /* In bytes. Compilers set the number before a loop, and the arguments inside it. */
    CALL_REACH = 160
};

static const struct futex_call {
    unsigned machine;
    unsigned char number[4];
    unsigned char opcode_mask; /* these two are for the byte before `number` */
    unsigned char opcode;
    unsigned char call[4];
    size_t call_size;
} futex_calls[] = {
    {EM_X86_64, {0xca, 0, 0, 0}, 0xf8, 0xb8, {0x0f, 0x05}, 2},        /* mov $202, REG; syscall */
    {EM_X86_64, {0xca, 0, 0, 0}, 0xff, 0xc0, {0x0f, 0x05}, 2},        /* mov $202, %rax; syscall */
    {EM_AARCH64, {0x48, 0x0c, 0x80, 0xd2}, 0, 0, {1, 0, 0, 0xd4}, 4}, /* mov x8, #98; svc #0 */
    {EM_AARCH64, {0x48, 0x0c, 0x80, 0x52}, 0, 0, {1, 0, 0, 0xd4}, 4}, /* mov w8, #98; svc #0 */
    {EM_PPC64, {0xdd, 0, 0, 0x38}, 0, 0, {2, 0, 0, 0x44}, 4},         /* li r0, 221; sc */
};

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

static unsigned dynamic_traits(Elf_Scn *section)
{
    unsigned traits = 0;
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
        /* A static position-independent program differs from a library only by this flag. */
        if (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE))
            traits |= TRAIT_PROGRAM;
        if (entry.d_tag == DT_AUDIT || entry.d_tag == DT_DEPAUDIT)
            traits |= TRAIT_AUDITED;
    }
    return traits;
}

/* A register is given futex's number near the instruction for a system call. */
static bool has_raw_futex(const unsigned char *code, size_t size, const struct futex_call *shape)
{
    const unsigned char *end = code + size;
    for (const unsigned char *at = code + 1;
         at < end && (at = memmem(at, (size_t)(end - at), shape->number, sizeof shape->number));
         at++) {
        size_t rest = (size_t)(end - at);
        if ((at[-1] & shape->opcode_mask) == shape->opcode &&
            memmem(at, rest < CALL_REACH ? rest : CALL_REACH, shape->call, shape->call_size))
            return true;
    }
    return false;
}

static unsigned code_traits(Elf_Scn *section, unsigned machine)
{
    const Elf_Data *data = elf_rawdata(section, NULL);
    for (size_t i = 0; data && data->d_buf && i < COUNT_OF(futex_calls); i++) {
        if (futex_calls[i].machine == machine &&
            has_raw_futex(data->d_buf, data->d_size, &futex_calls[i]))
            return TRAIT_RAW_FUTEX;
    }
    return 0;
}

static unsigned section_traits(Elf *elf, unsigned machine)
{
    /* Without section headers nothing rules an auditor out. */
    unsigned traits = elf_nextscn(elf, NULL) ? 0 : TRAIT_AUDITED;
    size_t names = 0;
    (void)elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section && gelf_getshdr(section, &header);
         section = elf_nextscn(elf, section)) {
        traits |= trait_of(sections, elf_strptr(elf, names, header.sh_name));
        if (header.sh_type == SHT_DYNSYM)
            traits |= symbol_traits(elf, section, header.sh_link);
        if (header.sh_type == SHT_DYNAMIC)
            traits |= dynamic_traits(section);
        if (header.sh_flags & SHF_EXECINSTR)
            traits |= code_traits(section, machine);
    }
    return traits;
}

static void read_build_id(Elf *elf, struct module_entry *module)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    if (size <= 0)
        return;
    module->build_id_size = size < BUILD_ID_MAX ? (uint32_t)size : BUILD_ID_MAX;
    memcpy(module->build_id, bytes, module->build_id_size);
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
        executable->traits = section_traits(elf, header.e_machine);
        if (header.e_type == ET_EXEC || executable->loader[0])
            executable->traits |= TRAIT_PROGRAM;
        read_build_id(elf, &executable->module);
    }
    (void)elf_end(elf);
    return valid;
}

bool executable_read_path(const char *path, struct executable *executable)
{
    int file = open_regular(path, &(struct stat){0});
    bool whole = file >= 0 && executable_read(file, executable);
    if (file >= 0)
        (void)close(file);
    return whole;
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
