#include <string.h>

#include "interpose/platform/patch/patch.h"

enum {
    ENTRY_SPAN = 16 /* on POWER a call from the same module skips a function's first instructions */
};

/* Where a direct call at that address would lead; 0 if the bytes there are not one. */
static uintptr_t call_target(uintptr_t at)
{
    uint32_t word;
#if defined(__x86_64__)
    memcpy(&word, (const void *)(at + 1), sizeof word);
    return *(const uint8_t *)at == 0xe8 ? at + 1 + sizeof word + (uintptr_t)(int32_t)word : 0;
#elif defined(__aarch64__)
    memcpy(&word, (const void *)at, sizeof word);
    return word >> 26 == 0x25 ? at + (uintptr_t)((int32_t)(word << 6) >> 4) : 0;
#else
    memcpy(&word, (const void *)at, sizeof word);
    return (word & 0xfc000003) == 0x48000001 ? at + (uintptr_t)((int32_t)(word << 6) >> 6) - 1 : 0;
#endif
}

/* Bytes that only look like a call are all but certain to lead elsewhere, so none are decoded. */
bool function_calls(const struct symbol *caller, const struct symbol *callee)
{
    for (size_t offset = 0; offset + 1 + sizeof(uint32_t) <= caller->size; offset++) {
        if (call_target(caller->address + offset) - callee->address < ENTRY_SPAN)
            return true;
    }
    return false;
}
