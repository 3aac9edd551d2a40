/* Rust's names, in both of its mangling schemes. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_RUST_H
#define SPINSHIM_TOOLS_SYMBOLS_RUST_H

#include <stdbool.h>

/* False in a build without libiberty. */
bool rust_names_available(void);

/*
 * A copy to free, or NULL if the symbol is not Rust's. Both schemes give one spelling, which is
 * that of C++: `<Cache as Drop>::drop` is `Cache::drop`, and `take::<u8>` is `take<u8>`.
 */
char *rust_name(const char *symbol);

#endif
