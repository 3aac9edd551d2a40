#include "backends/waiter.h"

#define BACKEND_ADDRESS(name, spins, summary) &name##_backend,
const struct backend *const backends[BACKEND_COUNT] = {BACKEND_TABLE(BACKEND_ADDRESS)};
