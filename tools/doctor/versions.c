#include "tools/doctor/versions.h"

#include <ctype.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>

#include "tools/symbols/files.h"

#define PREFIX "GLIBC_"

static void keep_newest(struct glibc_version *newest, const char *name)
{
    if (!name || strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return;
    const char *number = name + strlen(PREFIX);
    if (isdigit((unsigned char)*number) && strverscmp(number, newest->text) > 0)
        (void)snprintf(newest->text, sizeof newest->text, "%s", number);
}

/* Each list is a chain of offsets that ends with 0. libelf refuses one that leaves the section. */
static void read_needed(Elf *elf, Elf_Data *data, size_t strings, struct glibc_version *newest)
{
    GElf_Verneed file;
    GElf_Vernaux version;
    for (size_t at = 0; gelf_getverneed(data, (int)at, &file); at += file.vn_next) {
        size_t inner = at + file.vn_aux;
        for (unsigned i = 0; i < file.vn_cnt && gelf_getvernaux(data, (int)inner, &version); i++) {
            keep_newest(newest, elf_strptr(elf, strings, version.vna_name));
            inner += version.vna_next;
        }
        if (file.vn_next == 0 || file.vn_next > data->d_size)
            break;
    }
}

static void read_offered(Elf *elf, Elf_Data *data, size_t strings, struct glibc_version *newest)
{
    GElf_Verdef version;
    GElf_Verdaux name;
    for (size_t at = 0; gelf_getverdef(data, (int)at, &version); at += version.vd_next) {
        if (gelf_getverdaux(data, (int)(at + version.vd_aux), &name))
            keep_newest(newest, elf_strptr(elf, strings, name.vda_name));
        if (version.vd_next == 0 || version.vd_next > data->d_size)
            break;
    }
}

static struct glibc_version newest_in(const char *path, unsigned type)
{
    struct glibc_version newest = {""};
    struct elf_file file;
    if (!elf_file_open(&file, path, (struct build_id){0}))
        return newest;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file.elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            (type == SHT_GNU_verneed ? read_needed : read_offered)(
                file.elf, elf_getdata(section, NULL), header.sh_link, &newest);
    }
    elf_file_close(&file);
    return newest;
}

struct glibc_version glibc_needed_by(const char *library)
{
    return newest_in(library, SHT_GNU_verneed);
}

struct glibc_version glibc_offered_by(const char *libc)
{
    return newest_in(libc, SHT_GNU_verdef);
}
