/* A history's SQLite file. Rows and parameters travel as JSON values, and a blob as a string. */
#ifndef SPINSHIM_TOOLS_HISTORY_DATABASE_H
#define SPINSHIM_TOOLS_HISTORY_DATABASE_H

#include <jansson.h>
#include <sqlite3.h>
#include <stdint.h>

#include "tools/cli/errors.h"

#define HISTORY_DEFAULT "/var/lib/spinshim/history.db"

/* The order of incidents_of(), for the table of incidents. */
#define WORST_FIRST \
    " ORDER BY min(wait_ns, (longest_until_unix_us - longest_from_unix_us) * 1000 * waiters) DESC"

/* After a failure, statements do nothing and give no rows. So the caller asks once, at the end. */
struct database {
    sqlite3 *handle;
    char *path;
    int lock;     /* the recorder's descriptor, or -1 */
    int failure;  /* SQLite's code for the first one, or 0 */
    bool taken;   /* it could not be opened, because another recorder has it */
    bool damaged; /* by the last failure that was told of */
    char problem[ERROR_MAX / 2];
    json_t *rows; /* of the last statement */
};

/* To record, it is made if it is missing, and locked. Close it whether or not this fails. */
bool database_open(struct database *database, const char *path, bool to_record,
                   char error[ERROR_MAX]);
void database_close(struct database *database);

/* Commits, or else rolls back and forgets the failure, after telling of it in `error`. */
bool database_finish(struct database *database, char error[ERROR_MAX]);

/*
 * Runs a statement, and returns its rows, an array of objects that lasts until the next. The format
 * is json_pack()'s, and gives an array for parameters such as ?1, or an object for those like
 * :name.
 */
json_t *sql(struct database *database, const char *statement, const char *format, ...);

static inline uint64_t column_number(const json_t *row, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(row, name));
}

static inline const char *column_text(const json_t *row, const char *name)
{
    return json_string_value(json_object_get(row, name));
}

/* A column of the first row; 0 or NULL without one. */
static inline uint64_t first_number(const json_t *rows, const char *name)
{
    return column_number(json_array_get(rows, 0), name);
}

static inline const char *first_text(const json_t *rows, const char *name)
{
    return column_text(json_array_get(rows, 0), name);
}

#endif
