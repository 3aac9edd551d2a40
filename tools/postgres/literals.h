/*
 * Takes the data out of a statement. pg_stat_statements does so only for some: it keeps passwords
 * in utility statements, the bodies of DO blocks, comments, and whole texts after an eviction.
 */
#ifndef SPINSHIM_TOOLS_POSTGRES_LITERALS_H
#define SPINSHIM_TOOLS_POSTGRES_LITERALS_H

/* The statement on one line, with ? for each string and number, and no comments. To free. */
char *without_literals(const char *sql);

#endif
