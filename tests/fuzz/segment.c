/*
 * The smallest segment is a mebibyte, mostly empty, so the input is not a segment but a list of
 * scribbles on a valid one. Its length picks whether the program runs, whether to
 * report the window since before the scribbles, and the format.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/catalogue.h"
#include "profile/control.h"
#include "tests/fuzz/fuzz.h"
#include "tools/cli/memory.h"
#include "tools/read/snapshot.h"

enum {
    SIZE = 1 << 20,
    ENTRIES = 4,
    /* An area, two bytes of offset, and a length. */
    SCRIBBLE_HEAD = 4,
    SCRIBBLE_MAX = 16
};

struct parts {
    struct header *header;
    struct waiter_entry *waiters;
    struct module_entry *modules;
    struct stack_entry *stacks;
    struct record *records;
};

extern const char __executable_start[];

static place_t place_in_fuzzer(unsigned offset)
{
    return place_make(1,
                      (uintptr_t)LLVMFuzzerTestOneInput - (uintptr_t)__executable_start + offset);
}

static void fill_entry(const struct parts *parts, unsigned i)
{
    struct record *record = &parts->records[i];
    record->key = 1;
    record->parent = i == ENTRIES - 1;
    record->site = (struct site){
        .caller = place_in_fuzzer(1 + i), .lock = 64, .kind = (uint16_t)(i * 5 % KIND_COUNT)};
    if (i == 0)
        memcpy(record->site.function, "uv_mutex_lock", sizeof "uv_mutex_lock");
    for (unsigned figure = 0; figure < FIGURE_COUNT; figure++)
        record->figures[figure] = 3 + figure;
    for (unsigned histogram = 0; histogram < HISTOGRAM_COUNT; histogram++)
        record->histograms[histogram][10 + i] = 9 - histogram;
    parts->stacks[i] = (struct stack_entry){.key = 1,
                                            .record = 1,
                                            .role = i % 2,
                                            .depth = 2,
                                            .samples = 2,
                                            .sampled_ns = 50,
                                            .frames = {place_make(2, i + 1), place_in_fuzzer(1)}};
    parts->waiters[i].thread = 1;
    parts->waiters[i].state = WAITER_WAITING + i % 2;
    parts->waiters[i].record = 1 + i;
}

static struct parts fill(char *bytes)
{
    struct geometry geometry;
    REQUIRE(geometry_for(SIZE, &geometry));
    struct parts parts = {(void *)bytes, (void *)(bytes + geometry.waiters_offset),
                          (void *)(bytes + geometry.tables[TABLE_MODULES].offset),
                          (void *)(bytes + geometry.tables[TABLE_STACKS].offset),
                          (void *)(bytes + geometry.tables[TABLE_RECORDS].offset)};
    parts.header->summary = (struct summary){.magic = SEGMENT_MAGIC,
                                             .version = SEGMENT_VERSION,
                                             .flags = HEADER_FULL,
                                             .size = SIZE,
                                             .name = "name",
                                             .used = {2, ENTRIES, ENTRIES}};
    parts.header->hooks[0] = (struct note){NOTE_FAILED, "s_lock", "reason"};
    parts.header->counters[0] = (struct note){NOTE_ON, "task-clock", ""};
    parts.header->stacks_used = 1;
    control_add(&parts.header->control, spec_pack(&(struct backend_spec){0}), KINDS_SWITCHABLE, "");
    parts.modules[0].key = parts.modules[1].key = 1;
    for (unsigned i = 0; i < ENTRIES; i++)
        fill_entry(&parts, i);
    return parts;
}

static void scribble(const struct parts *parts, const uint8_t *data, size_t size)
{
    struct record *record = &parts->records[0];
    const struct {
        void *start;
        size_t size;
    } areas[] = {{parts->header, sizeof(struct summary)},
                 {parts->header, offsetof(struct header, site_locks)},
                 {&parts->header->control, sizeof(struct rule)},
                 {parts->waiters, ENTRIES * sizeof *parts->waiters},
                 {parts->modules, 2 * sizeof *parts->modules},
                 {parts->stacks, ENTRIES * sizeof *parts->stacks},
                 {parts->stacks, offsetof(struct stack_entry, frames[2])},
                 {record, ENTRIES * sizeof *record},
                 {record, offsetof(struct record, shards)},
                 {record + 1, offsetof(struct record, shards)},
                 {record->figures, sizeof record->figures},
                 {record[1].figures, sizeof record->figures}};
    for (size_t at = 0; at + SCRIBBLE_HEAD < size;) {
        size_t area = data[at] % COUNT_OF(areas);
        size_t offset = ((size_t)data[at + 1] << 8 | data[at + 2]) % areas[area].size;
        size_t length = 1U + data[at + 3] % SCRIBBLE_MAX;
        at += SCRIBBLE_HEAD;
        length = length < size - at ? length : size - at;
        memcpy((char *)areas[area].start + offset, data + at, length);
        at += length;
    }
}

/* The reader follows paths and pids; here they lead only to the fuzzer itself, or nowhere. */
static void confine(const struct parts *parts)
{
    static const char nowhere[] = "/proc/self/none/";
    parts->header->summary.pid = getpid();
    parts->header->summary.pid_namespace = 0;
    parts->header->summary.started_unix_ns = INT64_MAX;
    memcpy(parts->modules[0].path, "/proc/self/exe", sizeof "/proc/self/exe");
    parts->modules[0].build_id_size = 0;
    memcpy(parts->modules[1].path, nowhere, strlen(nowhere));
    parts->modules[2].key = 0;
    for (unsigned i = 0; i <= ENTRIES; i++)
        parts->waiters[i].thread = parts->waiters[i].thread ? (uint32_t)getpid() : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char error[ERROR_MAX] = "";
    int file = memory_file("", 0);
    REQUIRE(ftruncate(file, SIZE) == 0);
    char *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(bytes != MAP_FAILED);
    struct parts parts = fill(bytes);
    parts.header->summary.flags |= size % 2 ? HEADER_ALIVE_BY_PID : 0;
    confine(&parts);
    struct snapshot *earlier = size & 2 ? snapshot_take(file, error) : NULL;
    REQUIRE(!error[0]);
    scribble(&parts, data, size);
    confine(&parts);
    struct snapshot *later = snapshot_take(file, error);
    REQUIRE(later || error[0]);
    if (later)
        exercise(profile_between(earlier, later, 0), size / 4);
    snapshot_free(earlier);
    snapshot_free(later);
    (void)munmap(bytes, SIZE);
    (void)close(file);
    return 0;
}
