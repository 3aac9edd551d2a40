#include "tools/doctor/executable.h"

#include <elfutils/libdwelf.h>
#include <elfutils/version.h>
#include <fnmatch.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

static void read_symbols(Elf *elf, Elf_Scn *section, size_t strings, struct executable *executable)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, strings, symbol.st_name);
        executable->traits |= trait_of(symbol.st_shndx == SHN_UNDEF ? imports : exports, name);
        /* Each version that a library defines is a symbol too. */
        const char *version =
            name && fnmatch("GLIBC_[0-9]*", name, 0) == 0 ? name + strlen("GLIBC_") : "";
        if (strverscmp(version, executable->glibc) > 0)
            (void)snprintf(executable->glibc, sizeof executable->glibc, "%s", version);
    }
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

static void read_sections(Elf *elf, struct executable *executable)
{
    /* Without section headers nothing rules an auditor out. */
    executable->traits = elf_nextscn(elf, NULL) ? 0 : TRAIT_AUDITED;
    size_t names = 0;
    (void)elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section && gelf_getshdr(section, &header);
         section = elf_nextscn(elf, section)) {
        executable->traits |= trait_of(sections, elf_strptr(elf, names, header.sh_name));
        if (header.sh_type == SHT_DYNSYM)
            read_symbols(elf, section, header.sh_link, executable);
        if (header.sh_type == SHT_DYNAMIC)
            executable->traits |= dynamic_traits(section);
        if (header.sh_flags & SHF_EXECINSTR)
            executable->traits |= code_traits(section, executable->machine);
    }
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
static bool read_segments(const struct elf_file *file, size_t count, char loader[PATH_MAX])
{
    const uint64_t size = (uint64_t)file->status.st_size;
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr segment;
        if (!gelf_getphdr(file->elf, (int)i, &segment))
            return false;
        if (segment.p_type == PT_LOAD && segment.p_filesz > 0 &&
            (segment.p_offset > size || segment.p_filesz > size - segment.p_offset))
            return false;
        if (segment.p_type == PT_INTERP &&
            (segment.p_filesz >= PATH_MAX ||
             pread(file->file, loader, segment.p_filesz, (off_t)segment.p_offset) <= 0))
            return false;
    }
    return true;
}

bool executable_read(const char *path, struct executable *executable)
{
    struct elf_file file;
    GElf_Ehdr header;
    memset(executable, 0, sizeof *executable);
    const bool valid = elf_file_open(&file, path, (struct build_id){0}) &&
                       gelf_getehdr(file.elf, &header) &&
                       read_segments(&file, header.e_phnum, executable->loader);
    if (valid) {
        executable->status = file.status;
        executable->machine = header.e_machine;
        executable->bits = header.e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32;
        executable->big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
        read_sections(file.elf, executable);
        if (header.e_type == ET_EXEC || executable->loader[0])
            executable->traits |= TRAIT_PROGRAM;
        read_build_id(file.elf, &executable->module);
    }
    elf_file_close(&file);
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
