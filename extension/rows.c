#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "extension/rows.h"

struct rows rows_begin(FunctionCallInfo call)
{
    ReturnSetInfo *result = (ReturnSetInfo *)call->resultinfo;
    TupleDesc columns;
    if (!result || !IsA(result, ReturnSetInfo) || !(result->allowedModes & SFRM_Materialize))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("set-valued function called in context that cannot accept a set"));
    MemoryContext before = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
    if (get_call_result_type(call, NULL, &columns) != TYPEFUNC_COMPOSITE)
        elog(ERROR, "return type must be a row type");
    result->returnMode = SFRM_Materialize;
    result->setDesc = columns;
    result->setResult = tuplestore_begin_heap((result->allowedModes & SFRM_Materialize_Random) != 0,
                                              false, work_mem);
    MemoryContextSwitchTo(before);
    return (struct rows){.result = result};
}

static void require_declared(bool as_declared)
{
    if (!as_declared)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("the spinshim extension in this database does not match spinshim.so"),
                errhint("Drop the extension and create it again."));
}

void row_end(struct rows *rows)
{
    require_declared(rows->used == rows->result->setDesc->natts);
    tuplestore_putvalues(rows->result->setResult, rows->result->setDesc, rows->values, rows->nulls);
    rows->used = 0;
    CHECK_FOR_INTERRUPTS();
}

void put(struct rows *rows, bool known, Oid type, Datum value)
{
    TupleDesc columns = rows->result->setDesc;
    require_declared(rows->used < COLUMNS_MAX && rows->used < columns->natts &&
                     TupleDescAttr(columns, rows->used)->atttypid == type);
    rows->values[rows->used] = value;
    rows->nulls[rows->used++] = !known;
}

void put_count(struct rows *rows, uint64_t count)
{
    put(rows, true, INT8OID, Int64GetDatum(count > INT64_MAX ? INT64_MAX : (int64)count));
}

void put_ms(struct rows *rows, uint64_t ns)
{
    put(rows, true, FLOAT8OID, Float8GetDatum((double)ns / 1e6));
}

Datum text_datum(const char *string)
{
    char *valid = pstrdup(string);
    const bool is_valid = pg_verifymbstr(valid, (int)strlen(valid), true);
    for (char *c = valid; *c && !is_valid; c++) {
        if (IS_HIGHBIT_SET(*c))
            *c = '?';
    }
    return CStringGetTextDatum(valid);
}

void put_text(struct rows *rows, const char *string)
{
    put(rows, string != NULL, TEXTOID, string ? text_datum(string) : 0);
}

void put_oid(struct rows *rows, uint32_t oid)
{
    put(rows, oid != 0, OIDOID, ObjectIdGetDatum(oid));
}

void put_query_id(struct rows *rows, int64_t id)
{
    put(rows, id != 0, INT8OID, Int64GetDatum(id));
}

void put_from_one(struct rows *rows, uint64_t number)
{
    put(rows, number != 0, INT8OID, Int64GetDatum((int64)(number - 1)));
}
