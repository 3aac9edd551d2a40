/* Finds a function's unwind table. Tables can be wrong, so no offset in them is taken on trust. */
#include "interpose/record/stacks/unwind.h"

/* .eh_frame_hdr. The rows hold offsets from its start. */
struct index {
    uint32_t signature;
    int32_t tables;
    uint32_t row_count;
    struct row {
        int32_t function;
        int32_t description;
    } rows[];
};

static bool is_mapped(const struct module *module, const void *start, size_t size)
{
    for (size_t i = 0; i < module->header_count; i++) {
        const ElfW(Phdr) *part = &module->headers[i];
        const uintptr_t offset = (uintptr_t)start - module->bias - part->p_vaddr;
        if (part->p_type == PT_LOAD && (part->p_flags & PF_R) && offset < part->p_filesz)
            return size <= part->p_filesz - offset;
    }
    return false;
}

/* An FDE and a CIE both begin with the length of what follows. */
static bool is_whole(const struct module *module, const uint32_t *length)
{
    return (uintptr_t)length % sizeof *length == 0 &&
           is_mapped(module, length, sizeof(struct description)) &&
           is_mapped(module, length, sizeof *length + *length);
}

const struct description *unwind_description(uintptr_t address)
{
    const struct module module = module_at(address);
    const struct index *index = NULL;
    for (size_t i = 0; i < module.header_count; i++) {
        if (module.headers[i].p_type == PT_GNU_EH_FRAME)
            index = (const void *)(module.bias + module.headers[i].p_vaddr);
    }
    if (!index || !is_mapped(&module, index, sizeof *index) ||
        index->signature != UNWIND_TABLE_SIGNATURE || index->row_count == 0 ||
        !is_mapped(&module, index->rows, index->row_count * sizeof *index->rows))
        return NULL;
    const char *base = (const char *)index;
    const struct row *row = index->rows;
    for (uint32_t rows = index->row_count; rows > 1; rows -= rows / 2) {
        if ((uintptr_t)(base + row[rows / 2].function) <= address)
            row += rows / 2;
    }
    const struct description *found = (const void *)(base + row->description);
    const uintptr_t function = (uintptr_t)(base + row->function);
    /* The second test fails for any other encoding of addresses. */
    return is_whole(&module, (const void *)found) && described_start(found) == function &&
                   address - function < found->function_size &&
                   is_whole(&module, common_part_of(found))
               ? found
               : NULL;
}

bool frames_add(struct frames *frames, uintptr_t address)
{
    if (address == 0)
        return false;
    if (is_own_code(address))
        return ++frames->skipped < OWN_FRAMES_MAX;
    frames->addresses[frames->depth++] = address;
    return frames->depth < frames->capacity;
}
