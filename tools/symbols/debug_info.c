#include "tools/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/symbols/names.h"
#include "tools/symbols/spans.h"

enum {
    /* A definition leads to its declaration in two steps; a damaged file may lead in circles. */
    REFERENCES_MAX = 8
};

struct unit {
    Dwarf_Die die;     /* it has the addresses and the lines */
    Dwarf_Die entries; /* the same, or with split DWARF the unit in the .dwo file */
};

struct debug_info {
    Dwarf *dwarf;
    Dwarf *supplement;
    struct elf_file supplement_file;
    struct unit *units;
    size_t unit_count;
    struct outlines outlines;
    struct spans unit_spans; /* our own, because clang writes no .debug_aranges */
};

/* Left alone, libdw would open whatever path the file names, and might block on it. */
static bool open_supplement(struct debug_info *info, const char *root, const char *path)
{
    const char *name;
    const void *bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &name, &bytes);
    if (size <= 0)
        return size == 0;
    struct build_id id = {bytes, (size_t)size};
    int folder_length = name[0] == '/' ? 0 : (int)(basename(path) - path);
    char *named = format_text("%s%.*s%s", root, folder_length, path, name);
    if (elf_file_open(&info->supplement_file, named, id) ||
        debug_file_open(&info->supplement_file, id, NULL, root, path))
        info->supplement = dwarf_begin_elf(info->supplement_file.elf, DWARF_C_READ, NULL);
    free(named);
    elf_file_detach(&info->supplement_file);
    if (!info->supplement || dwelf_dwarf_gnu_debugaltlink(info->supplement, &name, &bytes) != 0)
        return false;
    dwarf_setalt(info->dwarf, info->supplement);
    return true;
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool is_special_file(char *path)
{
    struct stat status;
    bool special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    free(path);
    return special;
}

/*
 * Only libdw can join a skeleton to its .dwo file, and it opens and maps whatever path the skeleton
 * names. So another user's file is not followed, nor is a name that leads to a pipe or a device.
 */
static void join_split_unit(struct unit *unit, const struct elf_file *file)
{
    const char *name = text_attribute(&unit->die, DW_AT_dwo_name);
    name = name ? name : text_attribute(&unit->die, DW_AT_GNU_dwo_name);
    if (!name || (file->status.st_uid != 0 && file->status.st_uid != geteuid()))
        return;
    char *link = format_text("/proc/self/fd/%d", file->file);
    char *home = realpath(link, NULL);
    free(link);
    home = home ? home : copy_text("/");
    bool special = is_special_file(format_text("%s.dwp", home));
    *strrchr(home, '/') = '\0';
    const char *built_in = text_attribute(&unit->die, DW_AT_comp_dir);
    built_in = built_in ? built_in : "";
    if (name[0] == '/')
        special |= is_special_file(copy_text(name));
    else
        special |= is_special_file(format_text("%s/%s", home, name)) ||
                   is_special_file(
                       format_text("%s/%s/%s", built_in[0] == '/' ? "" : home, built_in, name));
    free(home);
    Dwarf_Die split = {0};
    if (!special && dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) == 0 &&
        split.addr)
        unit->entries = split;
}

struct debug_info *debug_info_open(const struct elf_file *file, const char *root, const char *path)
{
    struct debug_info *info = allocate(1, sizeof *info);
    info->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    bool usable = info->dwarf && open_supplement(info, root, path);
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         usable && dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        if (!die.addr)
            continue;
        (void)spans_add_entry(&info->unit_spans, &die, info->unit_count);
        info->units = grow(info->units, info->unit_count, sizeof *info->units);
        info->units[info->unit_count] = (struct unit){.die = die, .entries = die};
        join_split_unit(&info->units[info->unit_count++], file);
    }
    spans_sort(&info->unit_spans);
    if (info->unit_spans.count > 0)
        return info;
    debug_info_close(info);
    return NULL;
}

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    outlines_free(&info->outlines);
    free(info->units);
    free(info->unit_spans.items);
    (void)dwarf_end(info->dwarf);
    (void)dwarf_end(info->supplement);
    elf_file_close(&info->supplement_file);
    free(info);
}

bool debug_info_covers(const struct debug_info *info, uint64_t address)
{
    return info && spans_find(&info->unit_spans, address);
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

/* gcc gives no linkage name to a C++ function that is private to its file. */
static char *qualified_name(struct outlines *outlines, Dwarf_Die die, const char *name)
{
    Dwarf_Attribute link;
    for (unsigned step = 0; step < REFERENCES_MAX; step++) {
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
             !dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &die))
            break;
    }
    char *qualified = copy_text(name);
    while (outlines_parent(outlines, &die)) {
        const char *scope = dwarf_diename(&die);
        int tag = dwarf_tag(&die);
        if (!scope && tag == DW_TAG_lexical_block)
            continue;
        const char *unnamed = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{lambda}";
        char *longer = format_text("%s::%s", scope ? scope : unnamed, qualified);
        free(qualified);
        qualified = longer;
    }
    return qualified;
}

static char *function_name(struct outlines *outlines, Dwarf_Die *die, Dwarf_Die *unit)
{
    const char *symbol = text_attribute(die, DW_AT_linkage_name);
    const char *name = text_attribute(die, DW_AT_name);
    if (!symbol)
        symbol = text_attribute(die, DW_AT_MIPS_linkage_name);
    if (symbol && (!name || strncmp(symbol, "_Z", 2) == 0 || strncmp(symbol, "_R", 2) == 0))
        return name_readable(symbol);
    if (!name)
        return NULL;
    int language = dwarf_srclang(unit);
    bool is_c = language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
    return is_c ? copy_text(name) : qualified_name(outlines, *die, name);
}

static struct source_place place_at(const char *file, uint64_t line)
{
    return (struct source_place){.file = file ? copy_text(basename(file)) : NULL,
                                 .line = file && line <= INT32_MAX ? (uint32_t)line : 0};
}

size_t debug_info_find(struct debug_info *info, uint64_t address,
                       struct source_place places[INLINE_DEPTH_MAX])
{
    const struct span *span = spans_find(&info->unit_spans, address);
    if (!span)
        return 0;
    struct unit *unit = &info->units[span->value];
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line = 0;
    (void)dwarf_lineno(row, &line);
    places[0] = place_at(row ? dwarf_linesrc(row, NULL, NULL) : NULL, (uint64_t)line);

    Dwarf_Die calls[INLINE_DEPTH_MAX];
    Dwarf_Files *files = NULL;
    size_t count = outlines_calls(&info->outlines, &unit->entries, address, calls);
    (void)dwarf_getsrcfiles(&unit->die, &files, NULL);
    for (size_t i = 0; i < count; i++) {
        Dwarf_Die *call = &calls[i];
        places[i].function = function_name(&info->outlines, call, &unit->entries);
        if (i + 1 < count)
            places[i + 1] =
                place_at(dwarf_filesrc(files, number_attribute(call, DW_AT_call_file), NULL, NULL),
                         number_attribute(call, DW_AT_call_line));
    }
    return count ? count : 1;
}
