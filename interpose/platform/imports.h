/* Redirects the program's own calls of a library function, however this library was loaded. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_IMPORTS_H
#define SPINSHIM_INTERPOSE_PLATFORM_IMPORTS_H

/* Rewrites the program's table of addresses. Returns NULL, or why it could not. At start-up only.
 */
const char *import_redirect(const char *name, void (*hook)(void));

#endif
