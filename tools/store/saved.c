#include "tools/store/saved.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/model/assembly.h"
#include "tools/store/keys.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    /* Room for a byte order mark and stray blank lines. */
    SNIFFED_BYTES = 256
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

/* Readers of "sites" do not expect a row for every place that merely released a lock. */
static bool only_released(const struct profile_site *site)
{
    return !site_waited(site) && site->kind != KIND_LWLOCK && site->stack_count == 0 &&
           site->figures[FIGURE_ACQUISITIONS] == 0 && site->figures[FIGURE_HOLD_NS] == 0;
}

json_t *saved_to_json(const struct profile *profile)
{
    json_t *root = mapping_write(json_pack("{si ss}", "format", SAVED_FORMAT, "type", SAVED_TYPE),
                                 profile_keys, profile, profile);
    json_t *lists[2] = {json_array(), json_array()};
    for (size_t i = 0; i < profile->site_count; i++)
        json_array_append(lists[only_released(&profile->sites[i])],
                          json_array_get(json_object_get(root, "sites"), i));
    json_object_set_new(root, "sites", lists[0]);
    json_object_set_new(root, "release_sites", lists[1]);
    return root;
}

struct profile *saved_from_json(const json_t *root, char error[ERROR_MAX])
{
    if (!check_version(root, error))
        return NULL;
    struct profile *profile = profile_new();
    struct loading loading = {.profile = profile};
    profile->saved = true;
    json_t *whole = json_copy((json_t *)root);
    json_t *sites = json_copy(json_object_get(root, "sites"));
    (void)json_array_extend(sites, json_object_get(root, "release_sites"));
    (void)json_object_set_new(whole, "sites", sites);
    mapping_read(&loading, whole, profile_keys, profile);
    json_decref(whole);
    if (loading.problem[0]) {
        set_error(error, "the saved profile is damaged: %s", loading.problem);
        profile_free(profile);
        return NULL;
    }
    if (loading.passed_over > 0)
        profile_warn(profile, "unknown_role",
                     "%zu stacks or details of the saved profile were left out, because their "
                     "\"role\" is neither \"waiter\" nor \"holder\".",
                     loading.passed_over);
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

/* The file's text, to free; NULL on failure. */
static char *read_text(int file, size_t *length, char error[ERROR_MAX])
{
    struct stat status;
    bool wide = false;
    off_t start = text_start(file, &wide);
    if (start < 0 || fstat(file, &status) != 0 || status.st_size < start) {
        set_error(error, "not a spinshim profile");
        return NULL;
    }
    if (wide) {
        set_error(error, "it is in UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'");
        return NULL;
    }
    if (status.st_size > (off_t)SAVED_MIB_MAX << 20) {
        set_error(error, "the file is oversized: a saved profile has at most %d MiB",
                  SAVED_MIB_MAX);
        return NULL;
    }
    size_t size = (size_t)(status.st_size - start);
    char *text = allocate(size + 1, 1);
    ssize_t got = 1;
    for (*length = 0; *length < size && got > 0; *length += got > 0 ? (size_t)got : 0)
        got = pread(file, text + *length, size - *length, start + (off_t)*length);
    if (got >= 0)
        return text;
    set_error(error, "cannot read it: %s", strerror(errno));
    free(text);
    return NULL;
}

/* Of the string, number, line break with its indentation, or character that `text` starts with. */
static size_t token_length(const char *text, size_t left)
{
    size_t length = 1;
    if (*text == '-' || isdigit((unsigned char)*text))
        return strspn(text, "0123456789+-.eE");
    while (*text == '\n' && text[length] == ' ')
        length++;
    while (*text == '"' && length < left && text[length] != '"')
        length += text[length] == '\\' ? 2 : 1;
    length += *text == '"';
    return length < left ? length : left;
}

/*
 * jansson refuses whole numbers beyond 63 bits, so they are put in quotes first. It reads slowly,
 * so the indentation, a third of a file, is dropped. Frees `text`.
 */
static char *prepare_text(char *text, size_t *length)
{
    char *prepared = allocate(*length + 2 * (*length / LONG_NUMBER_DIGITS) + 1, 1);
    char *end = prepared;
    for (size_t at = 0, size; at < *length; at += size) {
        size = token_length(text + at, *length - at);
        if (size == 1 || text[at] == '\n')
            *end++ = text[at];
        else if (size < LONG_NUMBER_DIGITS || strspn(text + at, "-0123456789") != size)
            end = mempcpy(end, text + at, size);
        else
            end += sprintf(end, "\"%.*s\"", (int)size, text + at);
    }
    *length = (size_t)(end - prepared);
    free(text);
    return prepared;
}

struct profile *saved_read(int file, char error[ERROR_MAX])
{
    size_t length;
    json_error_t problem;
    char *text = read_text(file, &length, error);
    if (!text)
        return NULL;
    text = prepare_text(text, &length);
    json_t *root = json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem);
    free(text);
    struct profile *profile = root ? saved_from_json(root, error) : NULL;
    if (!root && (size_t)problem.position >= length)
        set_error(error, "the file is truncated: its JSON breaks off in line %d", problem.line);
    else if (!root)
        set_error(error, "the file is damaged, or not a spinshim profile: line %d: %s",
                  problem.line, problem.text);
    json_decref(root);
    return profile;
}
