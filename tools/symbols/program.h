/* What a program's file says about preloading into it. */
#ifndef SPINSHIM_TOOLS_SYMBOLS_PROGRAM_H
#define SPINSHIM_TOOLS_SYMBOLS_PROGRAM_H

/* The file, to free, that execvp() would run; NULL if there is none. */
char *program_path(const char *program);

/* Why LD_PRELOAD cannot reach the program, such as "is statically linked"; else NULL. */
const char *preload_obstacle(const char *program);

#endif
