/* What joins the library's source, compiled as C, to the Relacy simulator, which is C++. */
#ifndef SPINSHIM_TESTS_MODELS_WEAK_MODEL_H
#define SPINSHIM_TESTS_MODELS_WEAK_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MODEL_THREADS = 3
};

/* An atomic operation in the source. `order` is one of the compiler's __ATOMIC_ constants. */
struct atomic_step {
    const volatile void *object;
    size_t size;
    int order;
    const char *file;
    unsigned line;
};

/* The simulator gives these. */
uint64_t model_load(struct atomic_step step);
void model_store(struct atomic_step step, uint64_t value);
uint64_t model_exchange(struct atomic_step step, uint64_t value);
uint64_t model_add(struct atomic_step step, uint64_t value);
bool model_compare_exchange(struct atomic_step step, void *expected, uint64_t value, int failure);
/* As futex: 0 when woken, else EAGAIN or, if it is timed, ETIMEDOUT. */
int model_sleep(const volatile void *word, uint32_t expected, uint32_t bits, bool timed);
bool model_wake(const volatile void *word, uint32_t bits);
void model_yield(void);
unsigned model_random(unsigned bound);
/* Reads and writes plain data. It is a data race unless the lock orders it after the last call. */
void model_section(void);

/* The subject gives these. */
bool subject_choose(const char *backend, const char *host);
void subject_reset(void);
void subject_run(unsigned thread);

#ifdef __cplusplus
}
#endif

#endif
