#include "interpose/platform/function_name.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "backends/system.h"
#include "interpose/platform/apart.h"
#include "interpose/platform/sandbox.h"
#include "profile/writer.h"

struct image {
    const char *path;
    const char *bytes;
    size_t size; /* 0 if it is not mapped */
};

static struct image program;

static const void *range(const struct image *image, uint64_t offset, uint64_t size)
{
    return offset <= image->size && size <= image->size - offset ? image->bytes + offset : NULL;
}

static const char *search_table(const struct image *image, const ElfW(Shdr) * table,
                                const ElfW(Shdr) * names, uint64_t address)
{
    const ElfW(Sym) *symbols = range(image, table->sh_offset, table->sh_size);
    const char *text = range(image, names->sh_offset, names->sh_size);
    if (!symbols || !text || names->sh_size == 0 || text[names->sh_size - 1] != '\0')
        return NULL;
    for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
        if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            address - symbols[i].st_value < symbols[i].st_size &&
            symbols[i].st_name < names->sh_size)
            return text + symbols[i].st_name;
    }
    return NULL;
}

static const char *search(const struct image *image, const struct module *module, uint64_t address)
{
    const ElfW(Ehdr) *header = range(image, 0, sizeof *header);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    const ElfW(Shdr) *sections = range(image, header->e_shoff, header->e_shnum * sizeof *sections);
    const char *found = NULL;
    bool same_build = !module->build_id;
    for (size_t i = 0; sections && i < header->e_shnum; i++) {
        const ElfW(Shdr) *section = &sections[i];
        const void *body = range(image, section->sh_offset, section->sh_size);
        if (section->sh_type == SHT_NOTE && body && !same_build)
            same_build = memmem(body, section->sh_size, module->build_id, module->build_id_size);
        if ((section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM) && !found &&
            section->sh_link < header->e_shnum)
            found = search_table(image, section, &sections[section->sh_link], address);
    }
    return same_build ? found : NULL;
}

static void map_image(void *context, long thread)
{
    struct image *image = context;
    const long file = system_call(SYS_openat, AT_FDCWD, (long)image->path,
                                  O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0, 0, 0);
    (void)thread;
    if (file < 0)
        return;
    const long length = system_call(SYS_lseek, file, 0, SEEK_END, 0, 0, 0);
    const long mapping =
        length > 0 ? system_call(SYS_mmap, 0, length, PROT_READ, MAP_PRIVATE, file, 0) : -1;
    (void)system_call(SYS_close, file, 0, 0, 0, 0, 0);
    if (mapping >= 0)
        *image = (struct image){image->path, (const char *)mapping, (size_t)length};
}

void function_names_start(void)
{
    program.path = module_at(getauxval(AT_ENTRY)).path;
    map_image(&program, 0);
    segment_add_span(program.bytes, program.size);
}

bool function_name(const struct module *module, uintptr_t address, char *name, size_t size)
{
    const bool kept = program.size > 0 && module->path == program.path;
    struct image image = kept ? program : (struct image){.path = module->path};
    bool tried = kept;
    if (!kept && sandbox_enter()) {
        tried = apart_run(map_image, &image);
        sandbox_leave();
    }
    text_copy(name, size, search(&image, module, address - module->bias));
    name[strcspn(name, ".")] = '\0'; /* the compiler's suffixes: .cold, .part.0, .constprop.0 */
    if (!kept && image.size > 0)
        (void)system_call(SYS_munmap, (long)image.bytes, (long)image.size, 0, 0, 0, 0);
    return tried;
}
