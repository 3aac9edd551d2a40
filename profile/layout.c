#include "profile/layout.h"

enum {
    MIB = 1 << 20,
    /* Stacks get this fraction of the segment, and records the rest. */
    STACK_SHARE = 5,
    /* An index names an entry in 16 bits. */
    CAPACITY_MAX = UINT16_MAX
};

static uint32_t capacity_for(size_t bytes, size_t entry_size)
{
    size_t capacity = bytes / entry_size;
    return capacity < CAPACITY_MAX ? (uint32_t)capacity : CAPACITY_MAX;
}

/* At most half full, so that probes stay short. */
static uint32_t index_slots_for(uint32_t capacity)
{
    uint32_t slots = CACHE_LINE;
    while (slots < 2 * capacity)
        slots *= 2;
    return slots;
}

bool geometry_for(uint64_t size, struct geometry *geometry)
{
    if (size % MIB != 0 || size / MIB < SEGMENT_MIB_MIN || size / MIB > SEGMENT_MIB_MAX)
        return false;
    *geometry = (struct geometry){.size = size};
    struct table_geometry *tables = geometry->tables;
    tables[TABLE_MODULES].entry_size = sizeof(struct module_entry);
    tables[TABLE_MODULES].capacity = MODULES_MAX;
    tables[TABLE_STACKS].entry_size = sizeof(struct stack_entry);
    tables[TABLE_STACKS].capacity = capacity_for(size / STACK_SHARE, sizeof(struct stack_entry));
    tables[TABLE_RECORDS].entry_size = sizeof(struct record);
    tables[TABLE_RECORDS].capacity = capacity_for(size, sizeof(struct record)); /* cut below */

    size_t offset = sizeof(struct header);
    for (unsigned i = 0; i < TABLE_COUNT; i++) {
        tables[i].index_offset = offset;
        tables[i].index_slots = index_slots_for(tables[i].capacity);
        offset += tables[i].index_slots * sizeof(uint32_t);
    }
    geometry->fixed_size = geometry->waiters_offset = offset;
    offset += WAITERS_MAX * sizeof(struct waiter_entry);
    for (unsigned i = 0; i < TABLE_COUNT; i++) {
        tables[i].offset = offset;
        if (i == TABLE_RECORDS)
            tables[i].capacity = capacity_for(size - offset, sizeof(struct record));
        offset += tables[i].capacity * tables[i].entry_size;
    }
    return true;
}
