#include <jansson.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/cli/memory.h"
#include "tools/show/formats.h"

int memory_file(const void *data, size_t size)
{
    int file = memfd_create("fuzz", MFD_CLOEXEC);
    REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size);
    return file;
}

static void check_format(const struct profile *profile, format_writer *writer, bool binary)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    REQUIRE(out && writer(out, profile, &(struct format_options){.top = SIZE_MAX}));
    REQUIRE(fclose(out) == 0);
    if (!binary) {
        json_t *valid_utf8 = json_stringn(text, size);
        REQUIRE(valid_utf8 && strlen(text) == size && !strchr(text, '\033'));
        json_decref(valid_utf8);
    }
    if (writer == json_write || writer == trace_write) {
        /* As reals, because a total may be too large for jansson's integers. */
        json_t *document =
            json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
        REQUIRE(document &&
                (writer == trace_write ||
                 json_array_size(json_object_get(document, "sites")) == profile->site_count));
        json_decref(document);
    }
    free(text);
}

void exercise(struct profile *profile, size_t choice)
{
#define FORMAT_ROW(name, binary) {name##_write, binary},
    static const struct {
        format_writer *write;
        bool binary;
    } formats[] = {FORMAT_TABLE(FORMAT_ROW)};
    choice %= COUNT_OF(formats);
    check_format(profile, formats[choice].write, formats[choice].binary);
    profile_free(profile);
}
