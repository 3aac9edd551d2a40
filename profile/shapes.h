/*
 * The members of a slot and of its parts. The library writes this table into the segment's schema,
 * so that a reader of another release finds each member by name, and takes the rest for zeroes.
 */
#ifndef SPINSHIM_PROFILE_SHAPES_H
#define SPINSHIM_PROFILE_SHAPES_H

#include "profile/entries.h"

/* Each struct lists all of its members, padding included, or shapes.c does not compile. */
/* clang-format off */
#define MEMBERS_OF_slot(VALUE, PARTS, s) \
    VALUE(s, entry) VALUE(s, thread) VALUE(s, pid) VALUE(s, name) VALUE(s, active_ns) \
    VALUE(s, seen_ns) VALUE(s, batched) VALUE(s, unused) PARTS(s, waits, slot_wait) \
    PARTS(s, batch, finished_wait) PARTS(s, counts, slot_count) PARTS(s, holds, slot_hold) \
    PARTS(s, stall, stall)
#define MEMBERS_OF_slot_wait(VALUE, PARTS, s) \
    VALUE(s, state) VALUE(s, kind) VALUE(s, lock) VALUE(s, started_ns) VALUE(s, caller) \
    VALUE(s, holder) VALUE(s, timed) VALUE(s, earlier_ns) PARTS(s, so_far, finished_wait)
#define MEMBERS_OF_finished_wait(VALUE, PARTS, s) \
    VALUE(s, record) VALUE(s, detail) VALUE(s, ns) VALUE(s, spins) VALUE(s, sleeps) \
    VALUE(s, cpu_share) VALUE(s, policy) VALUE(s, kind)
#define MEMBERS_OF_slot_count(VALUE, PARTS, s) \
    VALUE(s, record) VALUE(s, acquisitions)
#define MEMBERS_OF_slot_hold(VALUE, PARTS, s) \
    VALUE(s, lock) VALUE(s, caller) VALUE(s, query) VALUE(s, kind) VALUE(s, shared)
#define MEMBERS_OF_stall(VALUE, PARTS, s) \
    VALUE(s, check) VALUE(s, pid) VALUE(s, record) VALUE(s, detail) VALUE(s, thread) \
    VALUE(s, holder) VALUE(s, lock) VALUE(s, started_ns) VALUE(s, ns) VALUE(s, holder_record) \
    VALUE(s, blamed_ns) VALUE(s, blamed_at_ns) VALUE(s, shared)
/* clang-format on */

/* The schema holds these numbers, so a new shape goes last. */
#define SHAPE_TABLE(ROW) \
    ROW(slot) ROW(slot_wait) ROW(finished_wait) ROW(slot_count) ROW(slot_hold) ROW(stall)

#define SHAPE_ID(name) SHAPE_##name,
enum shape {
    SHAPE_TABLE(SHAPE_ID) SHAPE_COUNT,
    SHAPE_VALUE = SHAPE_COUNT /* it has no parts */
};

#define MEMBER_ID(of, name, ...) MEMBER_##of##_##name,
#define VALUE_ID(of, name) MEMBER_ID(of, name, )
#define MEMBER_IDS(of) MEMBERS_OF_##of(VALUE_ID, MEMBER_ID, of)
enum {
    SHAPE_TABLE(MEMBER_IDS) MEMBER_COUNT
};

struct member {
    const char *name;
    enum shape of;
    enum shape shape;
    uint32_t offset;
    uint32_t size; /* of each of `count` */
    uint32_t count;
};

extern const struct member members[MEMBER_COUNT];

#endif
