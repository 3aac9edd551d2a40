/*
 * Stands in for the compiler's header, so that every atomic operation of the real source goes to
 * the simulator with its own ordering. The objects themselves keep their first values.
 */
#ifndef SPINSHIM_TESTS_MODELS_WEAK_STDATOMIC_H
#define SPINSHIM_TESTS_MODELS_WEAK_STDATOMIC_H

#include "tests/models/weak/model.h"

#define memory_order_relaxed __ATOMIC_RELAXED
#define memory_order_acquire __ATOMIC_ACQUIRE
#define memory_order_release __ATOMIC_RELEASE
#define memory_order_acq_rel __ATOMIC_ACQ_REL
#define memory_order_seq_cst __ATOMIC_SEQ_CST

#define ACCESS(object, order) \
    ((struct atomic_step){object, sizeof *(object), order, __FILE__, __LINE__})
#define TYPED(object, value) ((__typeof__(((void)0, *(object))))(value))

#define atomic_signal_fence(order) ((void)0)
#define atomic_load_explicit(object, order) TYPED(object, model_load(ACCESS(object, order)))
#define atomic_store_explicit(object, value, order) \
    model_store(ACCESS(object, order), (uint64_t)(value))
#define atomic_exchange_explicit(object, value, order) \
    TYPED(object, model_exchange(ACCESS(object, order), (uint64_t)(value)))
#define atomic_fetch_add_explicit(object, value, order) \
    TYPED(object, model_add(ACCESS(object, order), (uint64_t)(value)))
#define atomic_fetch_sub_explicit(object, value, order) \
    atomic_fetch_add_explicit(object, 0 - (uint64_t)(value), order)
#define atomic_compare_exchange_strong_explicit(object, expected, value, order, failure) \
    model_compare_exchange(ACCESS(object, order), expected, (uint64_t)(value), failure)
#define atomic_compare_exchange_weak_explicit atomic_compare_exchange_strong_explicit

#endif
