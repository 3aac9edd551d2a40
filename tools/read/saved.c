#include "tools/read/saved.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tools/read/assembly.h"
#include "tools/read/fields.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    /* Room for a byte order mark and stray blank lines. */
    SNIFFED_BYTES = 256
};

struct source {
    int file;
    off_t offset;
    int error;
};

static bool check_version(const json_t *root, char error[ERROR_MAX])
{
    const char *type = json_string_value(json_object_get(root, "type"));
    json_int_t format = json_integer_value(json_object_get(root, "format"));
    if (format > SAVED_FORMAT && (!type || strcmp(type, SAVED_TYPE) == 0))
        return set_error(error,
                         "it has format version %lld, from a newer spinshim; this one reads %d",
                         (long long)format, SAVED_FORMAT);
    if (!type || strcmp(type, SAVED_TYPE) != 0)
        return set_error(error, "it is JSON, but not a spinshim profile");
    if (format != SAVED_FORMAT)
        return set_error(error, "the saved profile is damaged: \"format\" is not a version");
    if (json_integer_value(json_object_get(root, "sites_omitted")) != 0)
        return set_error(error, "it was written with --top and lacks sites; use 'spinshim save'");
    return true;
}

static struct profile *profile_from(const json_t *root, char error[ERROR_MAX])
{
    if (!check_version(root, error))
        return NULL;
    struct profile *profile = profile_new();
    struct fields fields = {.pool = profile->pool};
    fields_read_profile(&fields, root, profile);
    if (fields.problem[0]) {
        set_error(error, "the saved profile is damaged: %s", fields.problem);
        profile_free(profile);
        return NULL;
    }
    profile_finish(profile);
    return profile;
}

/* Where the text starts, or -1 if it does not start as a JSON object. */
static off_t text_start(int file, bool *wide)
{
    char start[SNIFFED_BYTES] = "";
    if (pread(file, start, sizeof start - 1, 0) < 0)
        return -1;
    /* Windows PowerShell writes redirected output as UTF-16. */
    *wide = memcmp(start, "\xff\xfe{", 3) == 0 || memcmp(start, "\xfe\xff\0{", 4) == 0;
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t at = strncmp(start, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    return *wide || start[at + strspn(start + at, " \t\r\n")] == '{' ? (off_t)at : -1;
}

bool saved_recognise(int file)
{
    bool wide;
    return text_start(file, &wide) >= 0;
}

static size_t read_more(void *buffer, size_t size, void *context)
{
    struct source *source = context;
    ssize_t got = pread(source->file, buffer, size, source->offset);
    source->error = got < 0 ? errno : 0;
    source->offset += got > 0 ? got : 0;
    return got > 0 && source->offset >> 20 <= SAVED_MIB_MAX ? (size_t)got : 0;
}

static bool check_file(struct source *source, char error[ERROR_MAX])
{
    struct stat status;
    bool wide = false;
    source->offset = text_start(source->file, &wide);
    if (source->offset < 0 || fstat(source->file, &status) != 0)
        return set_error(error, "not a spinshim profile");
    if (wide)
        return set_error(error, "it is in UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'");
    if (status.st_size > (off_t)SAVED_MIB_MAX << 20)
        return set_error(error, "the file is oversized: a saved profile has at most %d MiB",
                         SAVED_MIB_MAX);
    return true;
}

struct profile *saved_read(int file, char error[ERROR_MAX])
{
    struct source source = {.file = file};
    json_error_t problem;
    if (!check_file(&source, error))
        return NULL;
    json_t *root = json_load_callback(read_more, &source, JSON_REJECT_DUPLICATES, &problem);
    struct profile *profile = root ? profile_from(root, error) : NULL;
    if (!root && source.error)
        set_error(error, "cannot read it: %s", strerror(source.error));
    else if (!root &&
             pread(file, &(char){0}, 1, problem.position + text_start(file, &(bool){0})) == 0)
        set_error(error, "the file is truncated: its JSON breaks off in line %d", problem.line);
    else if (!root)
        set_error(error, "the file is damaged, or not a spinshim profile: line %d: %s",
                  problem.line, problem.text);
    json_decref(root);
    return profile;
}
