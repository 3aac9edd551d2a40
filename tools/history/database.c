#include "tools/history/database.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/memory.h"

enum {
    APPLICATION_ID = 0x5370696e, /* "Spin" */
    /* New tables, columns and keys leave it alone; it changes when an old reader would misread. */
    SCHEMA_VERSION = 1,
    /* Where SQLite's header has those two, in words. */
    VERSION_WORD = 15,
    APPLICATION_WORD = 17,
    BUSY_MS = 2000
};

/* docs/history.md describes it. */
static const char schema[] =
    "PRAGMA auto_vacuum = INCREMENTAL; BEGIN;"
    "PRAGMA application_id = 0x5370696e; PRAGMA user_version = 1;"
    "CREATE TABLE recorded (from_unix_us INTEGER PRIMARY KEY, until_unix_us INTEGER NOT NULL);\n"
    "CREATE TABLE runs (\n"
    "    name TEXT NOT NULL, pid INTEGER NOT NULL, uid INTEGER NOT NULL, program TEXT NOT NULL,\n"
    "    from_unix_us INTEGER NOT NULL, until_unix_us INTEGER NOT NULL, ended INTEGER NOT NULL,\n"
    "    size INTEGER, profile BLOB,\n"
    "    UNIQUE (name, from_unix_us, pid));\n"
    "CREATE TABLE switches (\n"
    "    name TEXT NOT NULL, unix_us INTEGER NOT NULL, old_backend TEXT, new_backend TEXT);\n"
    "CREATE TABLE intervals (\n"
    "    id INTEGER PRIMARY KEY, parent INTEGER REFERENCES intervals ON DELETE SET NULL,\n"
    "    tier INTEGER NOT NULL, name TEXT NOT NULL,\n"
    "    from_unix_us INTEGER NOT NULL, until_unix_us INTEGER NOT NULL,\n"
    "    waits INTEGER NOT NULL, wait_ns INTEGER NOT NULL,\n"
    "    by_lock TEXT, by_holder TEXT, by_query TEXT, by_relation TEXT,\n"
    "    stored INTEGER NOT NULL, size INTEGER NOT NULL, profile BLOB NOT NULL);\n"
    "CREATE INDEX intervals_by_parent ON intervals (parent, name, from_unix_us, until_unix_us);\n"
    "CREATE INDEX intervals_by_tier ON intervals (tier, from_unix_us, stored);\n"
    "CREATE TABLE incidents (\n"
    "    name TEXT NOT NULL, from_unix_us INTEGER NOT NULL, until_unix_us INTEGER NOT NULL,\n"
    "    longest_from_unix_us INTEGER NOT NULL, longest_until_unix_us INTEGER NOT NULL,\n"
    "    waiters INTEGER, wait_ns INTEGER, kind TEXT NOT NULL, lock TEXT NOT NULL, relation TEXT,\n"
    "    site TEXT, holder INTEGER, holder_name TEXT, held_in TEXT, cause TEXT);\n"
    "CREATE INDEX incidents_by_end ON incidents (name, until_unix_us);\n"
    "CREATE TABLE queries (\n"
    "    id INTEGER PRIMARY KEY, text TEXT NOT NULL, seen_unix_us INTEGER NOT NULL,\n"
    "    heavy INTEGER NOT NULL DEFAULT 0);\n"
    "CREATE VIEW finest AS\n"
    "    SELECT name, from_unix_us, until_unix_us, waits, wait_ns,\n"
    "           by_lock, by_holder, by_query, by_relation\n"
    "    FROM intervals AS i WHERE NOT EXISTS (SELECT 1 FROM intervals WHERE parent = i.id);\n"
    "COMMIT";

/* A kill loses nothing that was committed, and a power cut only what the kernel had not written. */
static const char recorder_settings[] =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 0;"
    "PRAGMA wal_autocheckpoint = 500; PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST";

static void check(struct database *database, int code)
{
    if (code == SQLITE_OK || code == SQLITE_DONE || database->failure)
        return;
    const int cause = sqlite3_system_errno(database->handle);
    database->failure = code;
    (void)snprintf(database->problem, sizeof database->problem, "%s",
                   code == SQLITE_CANTOPEN && cause ? strerror(cause)
                                                    : sqlite3_errmsg(database->handle));
}

static void bind_value(sqlite3_stmt *statement, int at, const json_t *value)
{
    const char *name = sqlite3_bind_parameter_name(statement, at);
    const char *text = json_string_value(value);
    if (json_is_integer(value))
        (void)sqlite3_bind_int64(statement, at, json_integer_value(value));
    else if (text && name && strcmp(name, ":profile") == 0)
        (void)sqlite3_bind_blob64(statement, at, text, json_string_length(value), SQLITE_STATIC);
    else
        (void)sqlite3_bind_text(statement, at, text, -1, SQLITE_STATIC);
}

static json_t *row_of(sqlite3_stmt *statement)
{
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        const int type = sqlite3_column_type(statement, i);
        const char *bytes = type == SQLITE_INTEGER ? NULL : sqlite3_column_blob(statement, i);
        if (bytes || type == SQLITE_INTEGER)
            json_object_set_new_nocheck(
                row, sqlite3_column_name(statement, i),
                bytes ? json_stringn_nocheck(bytes, (size_t)sqlite3_column_bytes(statement, i))
                      : json_integer(sqlite3_column_int64(statement, i)));
    }
    return row;
}

json_t *sql(struct database *database, const char *text, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    json_t *parameters = format ? json_vpack_ex(NULL, 0, format, values) : NULL;
    va_end(values);
    json_decref(database->rows);
    database->rows = json_array();
    /* The connection keeps each statement that it has prepared. */
    sqlite3_stmt *statement = sqlite3_next_stmt(database->handle, NULL);
    while (statement && strcmp(sqlite3_sql(statement), text) != 0)
        statement = sqlite3_next_stmt(database->handle, statement);
    if (!statement && !database->failure)
        check(database, sqlite3_prepare_v2(database->handle, text, -1, &statement, NULL));
    if (!database->failure) {
        for (int at = 1; at <= sqlite3_bind_parameter_count(statement); at++)
            bind_value(
                statement, at,
                json_is_array(parameters)
                    ? json_array_get(parameters, (size_t)at - 1)
                    : json_object_get(parameters, sqlite3_bind_parameter_name(statement, at) + 1));
        int code;
        while ((code = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(database->rows, row_of(statement));
        check(database, code);
        (void)sqlite3_reset(statement);
    }
    json_decref(parameters);
    return database->rows;
}

bool database_finish(struct database *database, char error[ERROR_MAX])
{
    if (!sqlite3_get_autocommit(database->handle))
        (void)sql(database, "COMMIT", NULL);
    if (!database->failure)
        return true;
    (void)sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    database->damaged = database->failure == SQLITE_CORRUPT || database->failure == SQLITE_NOTADB;
    database->failure = 0;
    return set_error(error, "cannot %s the history %s: %s", database->lock < 0 ? "read" : "write",
                     database->path, database->problem);
}

static bool check_version(const char *path, uint64_t application, uint64_t version,
                          char error[ERROR_MAX])
{
    if (application != APPLICATION_ID)
        return set_error(error, "%s is not a spinshim history", path);
    return version <= SCHEMA_VERSION ||
           set_error(error,
                     "the history %s has version %u, from a newer spinshim; this one knows %d",
                     path, (unsigned)version, SCHEMA_VERSION);
}

/* SQLite may change a file as it opens it, so somebody else's is turned away before that. */
static bool claim(struct database *database, char error[ERROR_MAX])
{
    const char *path = database->path;
    struct stat status;
    uint32_t header[APPLICATION_WORD + 1] = {0};
    database->lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (database->lock < 0 || fstat(database->lock, &status) != 0)
        return set_error(error, "cannot write the history %s: %s", path,
                         errno == ELOOP ? "it is a symbolic link" : strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return set_error(error, "the history %s must be a plain file of your own", path);
    if (pread(database->lock, header, sizeof header, 0) != 0 &&
        !check_version(path, ntohl(header[APPLICATION_WORD]), ntohl(header[VERSION_WORD]), error))
        return false;
    database->taken = flock(database->lock, LOCK_EX | LOCK_NB) != 0;
    if (database->taken)
        return set_error(error, "another 'spinshim serve' is writing the history %s", path);
    (void)fchmod(database->lock, S_IRUSR | S_IWUSR);
    return true;
}

bool database_open(struct database *database, const char *path, bool to_record,
                   char error[ERROR_MAX])
{
    *database = (struct database){.path = copy_text(path), .lock = -1};
    if (to_record && !claim(database, error))
        return false;
    /* Some names mean more to SQLite than a file. */
    char *plain = format_text("%s%s", *path == '/' ? "" : "./", path);
    const int mode = to_record ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
    check(database, sqlite3_open_v2(plain, &database->handle, mode, NULL));
    free(plain);
    (void)sqlite3_busy_timeout(database->handle, BUSY_MS);
    (void)sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    const bool empty = first_number(sql(database, "PRAGMA page_count", NULL), "page_count") == 0;
    if (to_record && empty && !database->failure)
        check(database, sqlite3_exec(database->handle, schema, NULL, NULL, NULL));
    const json_t *rows =
        sql(database, "SELECT * FROM pragma_application_id, pragma_user_version", NULL);
    if ((!database->failure || (database->failure == SQLITE_NOTADB && !to_record)) &&
        !check_version(path, first_number(rows, "application_id"),
                       first_number(rows, "user_version"), error))
        return false;
    if (to_record && !database->failure) {
        check(database, sqlite3_exec(database->handle, recorder_settings, NULL, NULL, NULL));
        (void)sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    }
    return database_finish(database, error);
}

void database_close(struct database *database)
{
    for (sqlite3_stmt *statement;
         database->handle && (statement = sqlite3_next_stmt(database->handle, NULL));)
        (void)sqlite3_finalize(statement);
    (void)sqlite3_close(database->handle);
    if (database->lock >= 0) /* only now, since this lets go of SQLite's own locks too */
        (void)close(database->lock);
    json_decref(database->rows);
    free(database->path);
}
