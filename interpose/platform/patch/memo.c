#include "interpose/platform/patch/memo.h"

#include <sys/auxv.h>

enum {
    START_BYTES = 64 /* more than any plan moves */
};

/* All that a plan depends on, but for the rest of its function, which is the same in each fork. */
struct message {
    uintptr_t function;
    uintptr_t hook;
    uint64_t takes_all;
    uint8_t start[START_BYTES];
    struct plan plan;
};

static uint64_t rotated(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], uint64_t word, unsigned rounds)
{
    v[3] ^= word;
    while (rounds-- > 0) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotated(v[1], 13) ^ v[0];
        v[3] = rotated(v[3], 16) ^ v[2];
        v[0] = rotated(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotated(v[1], 17) ^ v[2];
        v[3] = rotated(v[3], 21) ^ v[0];
        v[2] = rotated(v[2], 32);
    }
    v[0] ^= word;
}

/* SipHash-2-4, which gives nothing of its key away: those bytes also guard the host's stacks. */
static uint64_t sip_hash(const void *secret, const void *words, size_t size)
{
    uint64_t key[2];
    memcpy(key, secret, sizeof key);
    uint64_t v[] = {key[0] ^ UINT64_C(0x736f6d6570736575), key[1] ^ UINT64_C(0x646f72616e646f6d),
                    key[0] ^ UINT64_C(0x6c7967656e657261), key[1] ^ UINT64_C(0x7465646279746573)};
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)words + at, sizeof word);
        sip_rounds(v, word, 2);
    }
    sip_rounds(v, (uint64_t)size << 56, 2);
    v[2] ^= UINT8_MAX;
    sip_rounds(v, 0, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static uint64_t signature_of(const struct patch *patch, const struct plan *plan)
{
    struct message message = {.function = patch->target.address,
                              .hook = (uintptr_t)patch->hook,
                              .takes_all = patch->takes_all,
                              .plan = *plan};
    memcpy(message.start, (const void *)patch->target.address,
           patch->target.size < START_BYTES ? patch->target.size : START_BYTES);
    return sip_hash((const void *)getauxval(AT_RANDOM), &message, sizeof message);
}

/* There is no lock, since a memo that is half written has the wrong signature. */
bool memo_recall(const struct memo *memo, const struct patch *patch, struct plan *plan)
{
    const struct memo copy = *(const volatile struct memo *)memo;
    if (copy.plan.island.address != plan->island.address ||
        copy.signature != signature_of(patch, &copy.plan))
        return false;
    *plan = copy.plan;
    return true;
}

void memo_keep(struct memo *memo, const struct patch *patch, const struct plan *plan)
{
    *memo = (struct memo){signature_of(patch, plan), *plan};
}
