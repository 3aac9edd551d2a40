/* The result of a set-returning function, written one column after another. */
#ifndef SPINSHIM_EXTENSION_ROWS_H
#define SPINSHIM_EXTENSION_ROWS_H

#include "funcapi.h"

enum {
    COLUMNS_MAX = 24
};

struct rows {
    ReturnSetInfo *result;
    Datum values[COLUMNS_MAX];
    bool nulls[COLUMNS_MAX];
    int used;
};

struct rows rows_begin(FunctionCallInfo call);

/* Raises an error if the function was declared with other columns than were put. */
void row_end(struct rows *rows);

void put(struct rows *rows, bool known, Oid type, Datum value);
void put_count(struct rows *rows, uint64_t count);
void put_ms(struct rows *rows, uint64_t ns);

/* These put NULL for NULL or 0. */
void put_text(struct rows *rows, const char *string);
void put_oid(struct rows *rows, uint32_t oid);
void put_query_id(struct rows *rows, int64_t id);
void put_from_one(struct rows *rows, uint64_t number); /* stored as 1 + its value */

/* With a question mark for each byte that is not valid in the database's encoding. */
Datum text_datum(const char *string);

#endif
