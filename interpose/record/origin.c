#include "interpose/record/origin.h"

#include "interpose/platform/modules.h"
#include "profile/record.h"

uint64_t origin_key(const struct origin *origin)
{
    struct module module = module_at((uintptr_t)origin->caller);
    uint64_t key =
        key_mix(module.key, ((uintptr_t)origin->caller - module.bias) << 4 | origin->kind);
    return key_mix(key, (uint64_t)origin->event << 32 | (uint32_t)origin->line);
}

static void describe(struct site *site, const void *context)
{
    const struct origin *origin = context;
    site->caller = place_of((uintptr_t)origin->caller);
    if (site->lock != 0)
        site->lock_place = place_of(site->lock);
    site->line = origin->line;
    text_copy(site->file, sizeof site->file, origin->file ? base_name(origin->file) : NULL);
    text_copy(site->function, sizeof site->function, origin->function);
    if (origin->event != 0)
        text_copy(site->lock_name, sizeof site->lock_name, origin->name_event(origin->event));
}

uint32_t origin_record(const struct origin *origin)
{
    return record_find(origin_key(origin), origin->kind, (uintptr_t)origin->lock, describe, origin);
}
