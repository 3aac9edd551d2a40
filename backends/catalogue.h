/* The list of backends, and the text and packed forms of a backend with its options. */
#ifndef SPINSHIM_BACKENDS_CATALOGUE_H
#define SPINSHIM_BACKENDS_CATALOGUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * One row per backend: its name, its default for `spins`, and how it waits. backends/NAME.c
 * defines NAME_backend. Running programs hold row numbers, so a new row goes at the end.
 */
#define BACKEND_TABLE(ROW)                                                          \
    ROW(native, 0, "calls the host's own code")                                     \
    ROW(tas, 1000, "retries the atomic operation")                                  \
    ROW(ttas, 1000, "reads until the lock is free, then tries")                     \
    ROW(backoff, 2047, "ttas with randomised exponential back-off")                 \
    ROW(futex, 0, "sleeps at once, as a pthread mutex does")                        \
    ROW(ticket, 500, "queues by number")                                            \
    ROW(mcs, 500, "queues by linked node; each waiter spins on its own cache line") \
    ROW(cna, 500, "mcs that serves waiters on the same NUMA node first")            \
    ROW(adaptive, 20000, "learns for each lock whether to spin, back off or sleep")

#define BACKEND_ID(name, spins, summary) BACKEND_##name,
enum backend_id {
    BACKEND_TABLE(BACKEND_ID) BACKEND_COUNT
};
#undef BACKEND_ID

struct backend_info {
    const char *name;
    uint32_t default_spins;
    const char *summary;
};

extern const struct backend_info backend_catalogue[BACKEND_COUNT];

/* Options with named values. Value 0 of each means "not given". */
enum option_id {
    OPTION_ACQUIRE,
    OPTION_DELAY,
    OPTION_HINT,
    OPTION_BARRIER,
    OPTION_UNLOCK,
    OPTION_COUNT
};

enum {
    ACQUIRE_AS_HOST,
    ACQUIRE_SWAP,
    ACQUIRE_CAS
};

enum {
    DELAY_DEFAULT,
    DELAY_PAUSE,
    DELAY_NONE,
    DELAY_YIELD,
    DELAY_ISB
};

enum {
    HINT_DEFAULT,
    HINT_ON,
    HINT_OFF
};

enum {
    BARRIER_DEFAULT,
    BARRIER_LWSYNC,
    BARRIER_ISYNC,
    BARRIER_SYNC
};

enum {
    UNLOCK_DEFAULT,
    UNLOCK_SWAP,
    UNLOCK_STORE
};

enum {
    OPTION_VALUES_MAX = 5,
    /* About 30 ms of spinning: past that, a waiter only keeps the holder off the CPU. */
    SPINS_MAX = 1000000,
    SPEC_TEXT_MAX = 96,
    SPEC_ERROR_MAX = 320
};

struct option_info {
    const char *name;
    const char *values[OPTION_VALUES_MAX]; /* [0] is NULL, as are unused entries */
    const char *summary;
    uint8_t shift; /* of its place in a packed spec, which running programs rely on */
    uint8_t bits;
};

extern const struct option_info option_catalogue[OPTION_COUNT];

/* Why this CPU cannot honour the value, or NULL if it can. */
const char *option_obstacle(enum option_id option, unsigned value);

/* A backend with its options. All zeroes is `native`. */
struct backend_spec {
    uint8_t backend;
    uint8_t option[OPTION_COUNT];
    uint32_t spins;
};

/*
 * Reads "NAME[:key=value,...]". Letter case and spaces around words are ignored, and empty text
 * means `native`. On failure `error` names the cause and the valid choices. Allocates nothing.
 */
bool spec_parse(const char *text, struct backend_spec *spec, char error[SPEC_ERROR_MAX]);

/* The same for a rule or a live switch, which can use no option that holds for a whole program. */
bool spec_parse_rule(const char *text, struct backend_spec *spec, char error[SPEC_ERROR_MAX]);

/* The canonical text, which spec_parse() reads back. */
void spec_format(const struct backend_spec *spec, char text[SPEC_TEXT_MAX]);

/*
 * One word with check bits, so that it can be switched atomically in shared memory and a torn or
 * scribbled value is refused. spec_unpack() leaves `spec` alone when it refuses.
 */
uint64_t spec_pack(const struct backend_spec *spec);
bool spec_unpack(uint64_t word, struct backend_spec *spec);

#endif
