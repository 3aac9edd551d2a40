#include "tools/read/symbols/binary.h"

#include <errno.h>
#include <gelf.h>
#include <search.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/units.h"
#include "tools/read/symbols/names.h"
#include "tools/read/symbols/processes.h"
#include "tools/read/symbols/spans.h"

enum {
    /* A resolution with its strings and its node in the tree. */
    RESOLUTION_WEIGHT = 256
};

struct binary {
    char *problem;
    struct elf_file main;
    struct elf_file debug;
    struct debug_info *info;
    const char **names; /* what the values of the two tables below index */
    size_t name_count;
    struct spans functions;
    struct spans variables;
    void *resolutions;
    uint64_t weight;
};

static void read_symbol_table(struct binary *binary, Elf *elf, Elf_Scn *section, size_t strings)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        unsigned type = GELF_ST_TYPE(symbol.st_info);
        const char *name = elf_strptr(elf, strings, symbol.st_name);
        if (!name || !*name || symbol.st_shndx == SHN_UNDEF ||
            (type != STT_FUNC && type != STT_OBJECT))
            continue;
        /* Of aliases, the public one is the one that people know. */
        unsigned rank = 2U * (name[0] == '_') + (GELF_ST_BIND(symbol.st_info) == STB_LOCAL);
        spans_add(type == STT_FUNC ? &binary->functions : &binary->variables,
                  (struct span){symbol.st_value, symbol.st_value + symbol.st_size,
                                binary->name_count, rank});
        binary->names = grow(binary->names, binary->name_count, sizeof *binary->names);
        binary->names[binary->name_count++] = name;
    }
}

static void read_file(struct binary *binary, struct elf_file *file, const char *root,
                      const char *path)
{
    GElf_Shdr header;
    if (!file->elf)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            read_symbol_table(binary, file->elf, section, header.sh_link);
    }
    if (!binary->info)
        binary->info = debug_info_open(file->elf, root, path);
    binary->weight += (uint64_t)file->status.st_size;
}

/* Without a build id, only a file that has not changed since the program began is trusted. */
static bool open_candidate(struct binary *binary, const char *path, struct build_id id,
                           const struct module_origin *origin)
{
    if (!elf_file_open(&binary->main, path, id))
        return false;
    struct timespec changed = binary->main.status.st_ctim;
    if (id.size > 0 || (uint64_t)changed.tv_sec * NS_PER_SECOND + (uint64_t)changed.tv_nsec <=
                           origin->started_unix_ns)
        return true;
    elf_file_close(&binary->main);
    errno = ESTALE;
    return false;
}

/* A running program may see other files than we do, and keeps replaced ones open. */
static void open_through_process(struct binary *binary, int32_t pid, const char *path,
                                 struct build_id id, const struct module_origin *origin)
{
    char *candidates[] = {format_text("/proc/%d/root%s", pid, path),
                          id.size > 0 ? format_text("/proc/%d/exe", pid) : NULL,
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
    char *root = pid ? format_text("/proc/%d/root", pid) : copy_text("");
    if (pid)
        open_through_process(binary, pid, path, id, origin);

    read_file(binary, &binary->main, root, path);
    if (!binary->info && debug_file_open(&binary->debug, id, binary->main.elf, root, path))
        read_file(binary, &binary->debug, root, path);
    if (!binary->main.elf && !binary->debug.elf)
        binary->problem = describe_problem(error, id);
    spans_sort(&binary->functions);
    spans_sort(&binary->variables);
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
    elf_file_close(&binary->main);
    elf_file_close(&binary->debug);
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

const struct resolution *binary_resolve(struct binary *binary, uint64_t return_address)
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
    if (!places[count - 1].function && symbol)
        places[count - 1].function = name_readable(binary->names[symbol->value]);
    for (size_t i = 0; i < count; i++)
        places[i].wrapper = places[i].function && name_is_wrapper(places[i].function);

    struct resolution *resolution = allocate(1, sizeof *resolution + count * sizeof *places);
    resolution->address = return_address;
    resolution->count = count;
    memcpy(resolution->places, places, count * sizeof *places);
    must(tsearch(resolution, &binary->resolutions, compare_resolutions));
    binary->weight += count * RESOLUTION_WEIGHT;
    return resolution;
}

char *binary_variable(const struct binary *binary, uint64_t address, uint64_t *offset)
{
    const struct span *symbol = spans_find(&binary->variables, address);
    if (!symbol)
        return NULL;
    *offset = address - symbol->start;
    return name_readable(binary->names[symbol->value]);
}
