#include "tools/symbols/binary.h"

#include <ctype.h>
#include <elfutils/libdwfl.h>
#include <errno.h>
#include <gelf.h>
#include <search.h>
#include <unistd.h>

#include "tools/cli/input.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/proc/files.h"
#include "tools/proc/processes.h"
#include "tools/symbols/names.h"
#include "tools/symbols/rust.h"
#include "tools/symbols/spans.h"

enum {
    /* A resolution with its strings and its node in the tree. */
    RESOLUTION_WEIGHT = 256,
    /* A program built with -g has lines for this much, even with some libraries linked in. */
    OWN_LINES_PERCENT = 80
};

#define CALLEE_NOT_READ UINT64_MAX

struct binary {
    char *problem;
    struct elf_file main;
    char *path; /* by which `main` was opened */
    struct elf_file debug;
    struct debug_info *info;
    Dwfl *packed;
    bool has_symbol_table;
    bool is_go;
    const char **names; /* what the values of the two tables below index */
    size_t name_count;
    struct spans functions;
    struct spans variables;
    void *resolutions;
    uint64_t weight;
};

static void add_symbol(struct binary *binary, const GElf_Sym *symbol, const char *name)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    if (!name || !*name || symbol->st_shndx == SHN_UNDEF ||
        (type != STT_FUNC && type != STT_OBJECT))
        return;
    binary->is_go |= strcmp(name, "runtime.main") == 0;
    /* Of aliases, the public one is the one that people know. */
    unsigned rank = 2U * (name[0] == '_') + (GELF_ST_BIND(symbol->st_info) == STB_LOCAL);
    spans_add(type == STT_FUNC ? &binary->functions : &binary->variables,
              (struct span){symbol->st_value, symbol->st_value + symbol->st_size,
                            binary->name_count, rank});
    binary->names = grow(binary->names, binary->name_count, sizeof *binary->names);
    binary->names[binary->name_count++] = name;
}

static void read_symbol_tables(struct binary *binary, Elf *elf)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        binary->has_symbol_table |= header.sh_type == SHT_SYMTAB;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            add_symbol(binary, &symbol, elf_strptr(elf, header.sh_link, symbol.st_name));
    }
}

/* libdwfl gets another reference to the file that we opened, and so opens none itself. */
static int lend_file(Dwfl_Module *module, void **file, const char *name, Dwarf_Addr base,
                     char **path, Elf **elf)
{
    (void)module, (void)name, (void)base, (void)path;
    const struct elf_file *main = *file;
    *elf = elf_begin(main->file, ELF_C_READ, main->elf);
    return -1;
}

static int find_no_debug_file(Dwfl_Module *module, void **file, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word sum, char **found)
{
    (void)module, (void)file, (void)name, (void)base, (void)path, (void)link, (void)sum;
    (void)found;
    return -1;
}

/* MiniDebugInfo (.gnu_debugdata), or the exported symbols of a file without section headers. */
static void read_packed_symbols(struct binary *binary)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = lend_file,
                                             .find_debuginfo = find_no_debug_file};
    binary->packed = dwfl_begin(&callbacks);
    Dwfl_Module *module = binary->packed ? dwfl_report_module(binary->packed, "", 0, 0) : NULL;
    void **file = NULL;
    if (!module || dwfl_report_end(binary->packed, NULL, NULL) != 0 ||
        !dwfl_module_info(module, &file, NULL, NULL, NULL, NULL, NULL, NULL))
        return;
    *file = &binary->main;
    for (int i = dwfl_module_getsymtab(module) - 1; i > 0; i--) {
        GElf_Sym symbol;
        Elf *source = NULL;
        const char *name =
            dwfl_module_getsym_info(module, i, &symbol, &(GElf_Addr){0}, NULL, &source, NULL);
        if (!name)
            continue;
        binary->has_symbol_table |= source != binary->main.elf;
        add_symbol(binary, &symbol, name);
    }
}

static void read_file(struct binary *binary, struct elf_file *file, const char *root,
                      const char *path)
{
    if (!file->elf)
        return;
    read_symbol_tables(binary, file->elf);
    struct debug_info *info = debug_info_open(file, root, path);
    if (info) {
        debug_info_close(binary->info);
        binary->info = info;
    }
    binary->weight += (uint64_t)file->status.st_size;
}

/* In Rust, `main` is the compiler's, and calls the program's own. */
static bool is_rust_main(const char *symbol)
{
    char *name = strstr(symbol, "4main") ? rust_name(symbol) : NULL;
    const char *in_crate = name ? strstr(name, "::") : NULL;
    bool is_main = in_crate && strcmp(in_crate, "::main") == 0;
    free(name);
    return is_main;
}

struct coverage binary_coverage(const struct binary *binary)
{
    double bytes = 0;
    double covered = 0;
    bool has_main = false;
    bool main_has_lines = false;
    for (size_t i = 0; i < binary->functions.count; i++) {
        const struct span *function = &binary->functions.items[i];
        const char *name = binary->names[function->value];
        bool has_lines = debug_info_covers(binary->info, function->start);
        /* The start-up code that the linker adds never has lines, and never locks. */
        double size = strcmp(name, "_start") == 0 ? 0 : (double)(function->end - function->start);
        bytes += size;
        covered += has_lines ? size : 0;
        if (strcmp(name, "main") == 0 || is_rust_main(name)) {
            has_main = true;
            main_has_lines |= has_lines;
        }
    }
    unsigned percent = bytes > 0 ? (unsigned)(100 * covered / bytes) : 0;
    return (struct coverage){binary->has_symbol_table, percent,
                             percent >= OWN_LINES_PERCENT && (!has_main || main_has_lines)};
}

/* Without a build id, only a file that has not changed since the program began is trusted. */
static bool open_candidate(struct binary *binary, const char *path, struct build_id id,
                           const struct module_origin *origin)
{
    if (!elf_file_open(&binary->main, path, id))
        return false;
    struct timespec changed = binary->main.status.st_ctim;
    if (id.size > 0 || (uint64_t)changed.tv_sec * NS_PER_SECOND + (uint64_t)changed.tv_nsec <=
                           origin->started_unix_ns) {
        binary->path = copy_text(path);
        return true;
    }
    elf_file_close(&binary->main);
    errno = ESTALE;
    return false;
}

/* A running program may see other files than we do, and keeps replaced ones open. */
static void open_through_process(struct binary *binary, int32_t pid, const char *path,
                                 struct build_id id, const struct module_origin *origin)
{
    char *candidates[] = {format_text("%s%s", proc_path(pid, "root").text, path),
                          id.size > 0 ? copy_text(proc_path(pid, "exe").text) : NULL,
                          id.size > 0 ? process_mapped_file(pid, path) : NULL};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (!binary->main.elf && candidates[i])
            (void)open_candidate(binary, candidates[i], id, origin);
        free(candidates[i]);
    }
}

static char *describe_problem(int error, struct build_id id)
{
    if (error == ESTALE)
        return copy_text(id.size > 0
                             ? "the file is now another build (its build id differs)"
                             : "it has no build id, and has changed since the program began");
    if (error == EINVAL || error == ENOEXEC)
        return copy_text("it is not an ELF file");
    return error == ENOENT ? copy_text("the file is gone")
                           : format_text("it cannot be read (%s)", strerror(error));
}

static void load(struct binary *binary, const struct module_entry *module,
                 const struct module_origin *origin)
{
    struct build_id id = {module->build_id, module->build_id_size};
    const char *path = module->path;
    int error = open_candidate(binary, path, id, origin) ? 0 : errno;
    int32_t pid = error && origin->segment ? process_with_segment(origin->segment) : 0;
    char *root = copy_text(pid ? proc_path(pid, "root").text : "");
    if (pid)
        open_through_process(binary, pid, path, id, origin);

    read_file(binary, &binary->main, root, path);
    if (!binary_coverage(binary).own_lines &&
        debug_file_open(&binary->debug, id, binary->main.elf, root, path))
        read_file(binary, &binary->debug, root, path);
    if (binary->main.elf && !binary->has_symbol_table)
        read_packed_symbols(binary);
    if (!binary->main.elf && !binary->debug.elf)
        binary->problem = describe_problem(error, id);
    spans_sort(&binary->functions);
    spans_sort(&binary->variables);
    (void)gelf_getphdr(binary->main.elf, 0, &(GElf_Phdr){0}); /* reads them all, for later */
    elf_file_detach(&binary->main);
    elf_file_detach(&binary->debug);
    free(root);
}

struct binary *binary_open(const struct module_entry *module, const struct module_origin *origin,
                           struct owner owner)
{
    struct binary *binary = allocate(1, sizeof *binary);
    struct own_rights own;
    if (rights_assume(owner, &own))
        load(binary, module, origin);
    else
        binary->problem = copy_text("root cannot take on the rights of the profile's owner here");
    rights_restore(&own);
    return binary;
}

static void free_resolution(void *item)
{
    struct resolution *resolution = item;
    for (size_t i = 0; i < resolution->count; i++) {
        free(resolution->places[i].function);
        free(resolution->places[i].file);
    }
    free(resolution);
}

void binary_close(struct binary *binary)
{
    tdestroy(binary->resolutions, free_resolution);
    debug_info_close(binary->info);
    dwfl_end(binary->packed);
    elf_file_close(&binary->main);
    elf_file_close(&binary->debug);
    free(binary->path);
    free(binary->functions.items);
    free(binary->variables.items);
    free(binary->names);
    free(binary->problem);
    free(binary);
}

const char *binary_problem(const struct binary *binary)
{
    return binary->problem;
}

uint64_t binary_weight(const struct binary *binary)
{
    return binary->weight;
}

static int compare_resolutions(const void *a, const void *b)
{
    return order_numbers(((const struct resolution *)a)->address,
                         ((const struct resolution *)b)->address);
}

static struct resolution *resolve(struct binary *binary, uint64_t return_address)
{
    struct resolution key = {.address = return_address};
    struct resolution **known = tfind(&key, &binary->resolutions, compare_resolutions);
    if (known)
        return *known;

    /* What follows a call may belong to another line, or to another function. */
    uint64_t call = return_address - 1;
    struct source_place places[INLINE_DEPTH_MAX] = {{0}};
    size_t count = binary->info ? debug_info_find(binary->info, call, places) : 0;
    count = count ? count : 1;
    const struct span *symbol = spans_find(&binary->functions, call);
    char **function = &places[count - 1].function;
    /* glibc's DWARF has inner names, such as __GI_mprotect, for functions that people know. */
    if (symbol && (!*function ||
                   (strncmp(*function, "__", 2) == 0 && binary->names[symbol->value][0] != '_'))) {
        free(*function);
        *function = name_readable(binary->names[symbol->value]);
    }
    for (size_t i = 0; i < count; i++)
        places[i].wrapper = places[i].function && name_is_wrapper(places[i].function);

    struct resolution *resolution = allocate(1, sizeof *resolution + count * sizeof *places);
    resolution->address = return_address;
    resolution->count = count;
    resolution->callee = CALLEE_NOT_READ;
    memcpy(resolution->places, places, count * sizeof *places);
    must(tsearch(resolution, &binary->resolutions, compare_resolutions));
    binary->weight += count * RESOLUTION_WEIGHT;
    return resolution;
}

const struct resolution *binary_resolve(struct binary *binary, uint64_t return_address)
{
    return resolve(binary, return_address);
}

/* `call` on x86-64, and `bl` on the other two. `code` is the five bytes before `next`. */
static uint64_t call_target(unsigned machine, const uint8_t *code, uint64_t next)
{
    uint32_t word;
    memcpy(&word, code + 1, sizeof word);
    const int64_t offset = (int32_t)(word << 6) / 64;
    if (machine == EM_X86_64 && code[0] == 0xe8)
        return next + (uint64_t)(int64_t)(int32_t)word;
    if (machine == EM_AARCH64 && word >> 26 == 0x25)
        return next - 4 + (uint64_t)(offset * 4);
    return machine == EM_PPC64 && (word & 0xfc000003) == 0x48000001 ? next - 4 + (uint64_t)offset
                                                                    : 0;
}

/* A binary keeps no descriptor, and is read again only if its path leads to the same file. */
static bool read_code(const struct binary *binary, uint8_t *code, size_t size, uint64_t offset)
{
    struct stat status;
    const int file = open_regular(binary->path, &status);
    if (file < 0)
        return false;
    const bool read = status.st_dev == binary->main.status.st_dev &&
                      status.st_ino == binary->main.status.st_ino &&
                      status.st_uid == binary->main.status.st_uid &&
                      pread(file, code, size, (off_t)offset) == (ssize_t)size;
    (void)close(file);
    return read;
}

static uint64_t read_callee(const struct binary *binary, uint64_t return_address)
{
    enum {
        CALL_BYTES = 5,
        LOCAL_ENTRY_MAX = 8
    };
    Elf *elf = binary->main.elf;
    GElf_Ehdr file;
    GElf_Phdr part;
    uint8_t code[CALL_BYTES];
    for (int i = 0; elf && gelf_getehdr(elf, &file) && gelf_getphdr(elf, i, &part); i++) {
        const uint64_t within = return_address - CALL_BYTES - part.p_vaddr;
        if (part.p_type != PT_LOAD || within >= part.p_filesz ||
            !read_code(binary, code, sizeof code, part.p_offset + within))
            continue;
        const uint64_t target = call_target(file.e_machine, code, return_address);
        const struct span *function = target ? spans_find(&binary->functions, target) : NULL;
        return function && target - function->start <= LOCAL_ENTRY_MAX ? function->start : 0;
    }
    return 0;
}

uint64_t binary_callee(struct binary *binary, uint64_t return_address)
{
    struct resolution *resolution = resolve(binary, return_address);
    if (resolution->callee == CALLEE_NOT_READ)
        resolution->callee = read_callee(binary, return_address);
    return resolution->callee;
}

char *binary_variable(const struct binary *binary, uint64_t address, uint64_t *offset)
{
    const struct span *symbol = spans_find(&binary->variables, address);
    if (!symbol)
        return NULL;
    *offset = address - symbol->start;
    char *name = name_readable(binary->names[symbol->value]);
    /* clang calls a static variable "function.name", and gcc "name.1". Go's dots are packages. */
    const char *dot = strchr(name, '.');
    if (dot && dot > name && isalpha((unsigned char)dot[1]) && !strpbrk(name, ":<") &&
        !binary->is_go)
        memmove(name, dot + 1, strlen(dot + 1) + 1);
    return name;
}
