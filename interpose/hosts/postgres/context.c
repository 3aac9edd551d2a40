#include "interpose/hosts/postgres/context.h"

#include <string.h>

enum {
    PADDED_LOCK_SIZE = 128,
    /* No tranche has more partitions than an SLRU can have banks. */
    PARTITIONS_MAX = 8192,
    HEAT_CELLS = 2048,
    /* A block is hot once it has been waited for this often... */
    FIRST_THRESHOLD = 2,
    /* ...and that doubles whenever so many have been admitted lately. */
    BLOCKS_PER_DOUBLING = 16,
    DOUBLINGS_MAX = 24,
    FORGETTING_SECONDS = 10 /* for each that was admitted */
};

/* The start of BufferDescPadded. The tag stays the same while the buffer is pinned. */
struct buffer {
    alignas(64) uint32_t tablespace;
    uint32_t database;
    uint32_t relation;
    uint32_t fork;
    uint32_t block;
    int32_t number;
};

/* Relaxed, and not even exact: a lost update only admits a block a little sooner or later. */
static struct heat {
    _Atomic uint64_t forgotten_ns; /* when the last of the admissions so far will be */
    struct cell {
        _Atomic uint64_t key; /* the low bit is clear once the block is admitted */
        _Atomic uint32_t waits;
    } cells[HEAT_CELLS];
} * heat;

unsigned advisory_credit;

void context_start(void)
{
    heat = common_memory("postgres blocks", sizeof *heat);
}

uint8_t backend_type_of(int own_number)
{
    static int known_for = -1;
    static uint8_t type;
    if (known_for == own_number)
        return type;
    known_for = own_number;
    const char *name = server.backend_type_name(known_for);
    for (type = 1; name && pg_backend_name(type); type++) {
        if (strcmp(name, pg_backend_name(type)) == 0)
            return type;
    }
    return type = 0;
}

uint64_t *context_of_session(uint64_t context[CONTEXT_COUNT])
{
    uint32_t user;
    int security_context;
    server.user(&user, &security_context);
    memset(context, 0, CONTEXT_COUNT * sizeof *context);
    context[CONTEXT_QUERY] = server.query_id();
    context[CONTEXT_DATABASE] = *server.database;
    context[CONTEXT_USER] = user;
    context[CONTEXT_BACKEND_TYPE] = backend_type_of(*server.backend_type);
    return context;
}

/* Blocks that share a cell wear down each other's count, so the one with most waits keeps it. */
static bool is_hot(uint64_t key)
{
    struct cell *cell = &heat->cells[(key >> 1) % HEAT_CELLS];
    const uint64_t present = RELAXED_LOAD(&cell->key);
    const uint32_t waits = RELAXED_LOAD(&cell->waits);
    if ((present | 1) != key) {
        if (waits <= 1)
            RELAXED_STORE(&cell->key, key);
        RELAXED_STORE(&cell->waits, waits > 1 ? waits / 2 : 1);
        return false;
    }
    RELAXED_STORE(&cell->waits, waits + (waits < UINT32_MAX));
    if (present != key)
        return true;
    const uint64_t now = system_now();
    const uint64_t forgotten_ns = RELAXED_LOAD(&heat->forgotten_ns);
    const uint64_t left_ns = forgotten_ns > now ? forgotten_ns - now : 0;
    const uint64_t doublings = left_ns / (FORGETTING_SECONDS * SECOND) / BLOCKS_PER_DOUBLING;
    if (doublings > DOUBLINGS_MAX || waits < (uint32_t)FIRST_THRESHOLD << doublings)
        return false;
    RELAXED_STORE(&heat->forgotten_ns, now + left_ns + FORGETTING_SECONDS * SECOND);
    RELAXED_STORE(&cell->key, key - 1);
    return true;
}

void context_add_block(uint64_t context[CONTEXT_COUNT], uint32_t fork, uint32_t block)
{
    const uint64_t word = pg_block_word(fork, block);
    const bool hot =
        heat && segment.header && is_hot(key_mix(key_mix(0, context[CONTEXT_RELATION]), word));
    context[CONTEXT_BLOCK] = hot ? word : word >> 32 << 32;
}

/* The buffer whose content lock this is, if the descriptor there says what the row expects. */
static const struct buffer *buffer_of(const void *lock)
{
    const uintptr_t offset = (uintptr_t)lock - (uintptr_t)*server.buffers;
    const uintptr_t number = offset / sizeof(struct buffer);
    if (!*server.buffers || number >= (uintptr_t)*server.buffer_count ||
        offset % sizeof(struct buffer) != server.version->content_lock)
        return NULL;
    const struct buffer *buffer = (const struct buffer *)*server.buffers + number;
    return (uintptr_t)buffer->number == number ? buffer : NULL;
}

/* 1 + the lock's place in an array of its tranche's locks; 0 if it has no such neighbour. */
static uint64_t instance_of(const struct lwlock *lock)
{
    const size_t step = PADDED_LOCK_SIZE / sizeof *lock;
    if ((uintptr_t)lock % PADDED_LOCK_SIZE != 0 || !server.is_shared(lock) ||
        !server.is_shared(lock + step))
        return 0;
    /* A neighbour is a cache miss on another hot lock, so each process remembers the answer. */
    static struct {
        const struct lwlock *lock;
        uint64_t instance;
    } known[256], *entry;
    entry = &known[(uintptr_t)lock / PADDED_LOCK_SIZE % 256];
    if (entry->lock == lock)
        return entry->instance;
    const struct lwlock *first = lock;
    uint64_t place = 0;
    while (place < PARTITIONS_MAX && server.is_shared(first - step) &&
           (first - step)->tranche == lock->tranche) {
        first -= step;
        place++;
    }
    entry->lock = lock;
    entry->instance = place > 0 || lock[step].tranche == lock->tranche ? place + 1 : 0;
    return entry->instance;
}

/* From version 19 extensions' names are in shared memory, where they are only ever added. */
static const char *extension_name(uint32_t number)
{
    static const struct tranches {
        struct {
            char name[64];
            int32_t first_lock;
        } all[256];
        volatile uint32_t count;
    } * tranches;
    static const void *found_for; /* shared memory is made anew after a crash */
    if (found_for != *server.buffers) {
        size_t size;
        found_for = *server.buffers;
        tranches = shared_memory_find("LWLock tranches", &size);
        tranches = size - sizeof *tranches <= sizeof(uint64_t) ? tranches : NULL;
    }
    return tranches && number < 256 && number < tranches->count && !tranches->all[number].name[63]
               ? tranches->all[number].name
               : "extension";
}

const char *tranche_name(uint32_t tranche)
{
    return tranche < server.version->named_tranches
               ? server.event_name(EVENT_LWLOCK | tranche)
               : extension_name(tranche - server.version->named_tranches);
}

struct origin origin_of_lock(const struct request *request)
{
    struct origin origin = {.kind = KIND_LWLOCK, .caller = request->caller, .lock = request->lock};
    if (server.version->content_lock == 0 && buffer_of(request->lock)) {
        origin.event = EVENT_BUFFER;
        origin.lock_name = "BufferContent";
    } else {
        const uint16_t tranche = ((const struct lwlock *)request->lock)->tranche;
        origin.event = EVENT_LWLOCK | tranche;
        origin.lock_name = tranche_name(tranche);
    }
    return origin;
}

struct origin origin_of_request(const struct request *request, enum stack_role role,
                                uint64_t context[CONTEXT_COUNT])
{
    struct origin origin = origin_of_lock(request);
    const struct buffer *buffer = buffer_of(request->lock);
    origin.context = context_of_session(context);
    context[CONTEXT_MODE] = request->mode;
    if (!buffer) {
        context[CONTEXT_INSTANCE] = instance_of(request->lock);
        if (advisory_credit > 0 && origin.lock_name && strcmp(origin.lock_name, "LockManager") == 0)
            context[CONTEXT_STATEMENT] = STATEMENT_ADVISORY;
        return origin;
    }
    context[CONTEXT_RELATION] = pg_relation_word(buffer->database, buffer->relation);
    if (role == STACK_WAITER)
        context_add_block(context, buffer->fork, buffer->block);
    else
        context[CONTEXT_BLOCK] = pg_block_word(buffer->fork, UINT32_MAX);
    return origin;
}
