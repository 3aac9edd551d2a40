/*
 * sqlite_queries THREADS MS: each thread prepares and runs queries on a database of its own. They
 * share only SQLite's mutex around its allocator, which it takes unless it is configured not to.
 */
#include <sqlite3.h>

#include "bench/programs/crowd.h"

#define SET_UP                                                                   \
    "create table item (id integer primary key, name text);"                     \
    "with recursive n(i) as (select 1 union all select i + 1 from n limit 1000)" \
    "insert into item select i, hex(randomblob(8)) from n"
#define QUERY "select upper(name) from item where id between 500 and 509 order by name"

static void execute(sqlite3 *database, const char *sql)
{
    if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK)
        errx(1, "SQLite: %s", sqlite3_errmsg(database));
}

static void open_database(struct member *member)
{
    sqlite3 *database = NULL;
    if (sqlite3_open(":memory:", &database) != SQLITE_OK)
        errx(1, "SQLite: %s", sqlite3_errmsg(database));
    execute(database, SET_UP);
    member->own = database;
}

static void query(struct member *member)
{
    execute(member->own, QUERY);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: sqlite_queries THREADS MS");
    run_crowd(open_database, query, NULL, argv[1], argv[2]);
    return 0;
}
