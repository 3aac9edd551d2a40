#include "interpose/record/acquisitions.h"

#include "interpose/record/hold_sampling.h"
#include "interpose/record/origin.h"

enum {
    /* After this many, the count moves to the record, and the thread asks again what to time. */
    RECENT_USES = 256
};

PER_THREAD struct recent recents[SLOT_COUNTS];

void recent_renew(struct recent *recent, enum lock_kind kind, const volatile void *lock,
                  const void *caller)
{
    const unsigned index = (unsigned)(recent - OWN(recents));
    const bool is_busy = recent->caller == caller && recent->lock == lock;
    struct slot *slot = is_busy ? thread_claim_slot(kind, system_now()) : thread_slot();
    struct record *record =
        origin_record(&(struct origin){.kind = kind, .caller = caller, .lock = lock});
    if (slot) {
        slot_flush_count(slot, index);
        RELAXED_STORE(&slot->counts[index].record, entry_ref(record));
    }
    *recent = (struct recent){.caller = caller,
                              .lock = lock,
                              .record = entry_ref(record),
                              .uses_left = RECENT_USES,
                              .sampled = record && timing_is_sampled(record)};
}
