/*
 * The smallest segment is a mebibyte, mostly empty, so the input is not a segment but a list of
 * scribbles on a valid one, which the library's own writer makes. The input's length picks whether
 * the program runs, whether to report the window since before the scribbles, and the format.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/catalogue.h"
#include "profile/control.h"
#include "profile/folder.h"
#include "profile/slots.h"
#include "tests/fuzz/fuzz.h"
#include "tools/cli/memory.h"
#include "tools/segment/snapshot.h"

enum {
    SIZE = 1 << 20,
    ENTRIES = 4,
    AREAS_MAX = 64,
    /* An area, two bytes of offset, and a length. */
    SCRIBBLE_HEAD = 4,
    SCRIBBLE_MAX = 16
};

static struct {
    size_t offset;
    size_t size;
} areas[AREAS_MAX];
static size_t area_count;
static size_t used_size;
static const struct slot *slots[ENTRIES];

extern const char __executable_start[];

static void add_area(const void *start, size_t size)
{
    REQUIRE(start && area_count < AREAS_MAX);
    areas[area_count].offset = (size_t)((const char *)start - (const char *)segment.header);
    areas[area_count++].size = size;
}

static place_t place_in_fuzzer(unsigned offset)
{
    return place_make(1,
                      (uintptr_t)LLVMFuzzerTestOneInput - (uintptr_t)__executable_start + offset);
}

static void describe(struct site *site, const void *index)
{
    site->caller = place_in_fuzzer(1 + *(const unsigned *)index);
    site->callers[0] = *(const unsigned *)index % 2 ? place_in_fuzzer(9) : 0;
    if (*(const unsigned *)index == 0)
        memcpy(site->function, "uv_mutex_lock", sizeof "uv_mutex_lock");
}

/* The reader follows paths, so no scribble may reach a module. */
static void fill_module(struct module_entry *module, const void *path)
{
    text_copy(module->path, sizeof module->path, path);
}

static void add_entries(unsigned i)
{
    struct record_key key = {
        .site = i + 1, .callers = i % 2, .lock = 64, .kind = (enum lock_kind)(i * 5 % KIND_COUNT)};
    struct record *record = record_find(&key, describe, &i);
    REQUIRE(record && record_prepare(record, HISTOGRAM_WAIT) &&
            record_prepare(record, HISTOGRAM_SPIN));
    const uint64_t context[CONTEXT_COUNT] = {'a', [CONTEXT_QUERY] = i, [CONTEXT_RELATION] = 7};
    const place_t frames[] = {place_make(2, i + 1), place_in_fuzzer(1)};
    struct detail *detail = detail_find(record, i % 2, context);
    struct stack_entry *stack = stack_find(record, i % 2, frames, 2);
    struct slot *slot = slot_claim(&(struct slot_request){.thread = i + 1});
    const struct finished_wait wait = {entry_ref(record), entry_ref(detail), 900, 3, 1, 99, 1,
                                       (uint8_t)key.kind};
    for (unsigned figure = 0; figure < FIGURE_COUNT; figure++)
        record_add(record, (enum figure)figure, 3 + figure);
    record_waits(&wait, 1);
    stack_add(stack, 50);
    slot->batch[slot->batched++] = slot->waits[0].so_far = wait;
    slot->waits[0].state = WAIT_WAITING + i % 2;
    slots[i] = slot;
    add_area(record, offsetof(struct record, figures));
    add_area(record->figures, sizeof record->figures);
    add_area(entry_at(record->histograms[HISTOGRAM_WAIT], 1), sizeof(struct histogram_entry));
    add_area(detail, sizeof *detail);
    add_area(stack, offsetof(struct stack_entry, frames[2]));
    add_area(slot, offsetof(struct slot, waits[1]));
    add_area(slot, sizeof *slot);
}

static uint64_t no_time(void)
{
    return 1;
}

static bool no_call(long number)
{
    return number < 0;
}

static long succeed(long number, long a, long b, long c, long d, long e, long f)
{
    return 0 & (number | a | b | c | d | e | f);
}

static void remove_file(const struct folder_entry *entry, void *unused)
{
    (void)unused;
    REQUIRE(unlinkat(entry->folder, entry->file_name, 0) == 0);
}

static void make_original(void)
{
    char folder[] = "/tmp/spinshim-fuzz-XXXXXX";
    segment = (struct segment){.now = no_time, .may_call = no_call, .call = succeed};
    REQUIRE(mkdtemp(folder) && segment_create(folder, 1) == 0);
    REQUIRE(folder_walk(folder, remove_file, NULL) == 0 && rmdir(folder) == 0);
    struct header *header = segment.header;
    header->summary.flags = HEADER_FULL;
    header->stacks_used = 1;
    note_hook("s_lock", NOTE_FAILED, "reason");
    note_counter(0, "task-clock", NOTE_ON, NULL);
    control_add(&header->control, spec_pack(&(struct backend_spec){0}), KINDS_SWITCHABLE, "");
    REQUIRE(module_number(1, fill_module, "/proc/self/exe") == 1 &&
            module_number(2, fill_module, "/proc/self/none/") == 2);
    for (unsigned i = 0; i < ENTRIES; i++)
        add_entries(i);
    segment_publish();
    add_area(header, sizeof(struct summary));
    add_area(&header->geometry, offsetof(struct header, notes[64]) - sizeof(struct summary));
    add_area(&header->control, sizeof(struct rule));
    add_area((char *)header + header->geometry.schema,
             header->geometry.schema_rows * sizeof(struct schema_row));
    used_size = header->geometry.arena + (size_t)header->arena_used * CACHE_LINE;
}

static void scribble(char *bytes, const uint8_t *data, size_t size)
{
    for (size_t at = 0; at + SCRIBBLE_HEAD < size;) {
        size_t area = data[at] % area_count;
        size_t offset = ((size_t)data[at + 1] << 8 | data[at + 2]) % areas[area].size;
        size_t length = 1U + data[at + 3] % SCRIBBLE_MAX;
        at += SCRIBBLE_HEAD;
        length = length < size - at ? length : size - at;
        memcpy(bytes + areas[area].offset + offset, data + at, length);
        at += length;
    }
}

/* The reader follows pids too; here they lead only to the fuzzer itself. */
static void confine(char *bytes)
{
    struct summary *summary = (void *)bytes;
    summary->pid = getpid();
    summary->pid_namespace = 0;
    summary->started_unix_ns = INT64_MAX;
    for (unsigned i = 0; i < ENTRIES; i++) {
        struct slot *slot = (void *)(bytes + (size_t)ref_line(entry_ref(slots[i])) * CACHE_LINE);
        slot->thread = slot->thread ? (uint32_t)getpid() : 0;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char error[ERROR_MAX] = "";
    if (!segment.header)
        make_original();
    int file = memory_file("", 0);
    REQUIRE(ftruncate(file, SIZE) == 0);
    char *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(bytes != MAP_FAILED);
    struct summary *summary = memcpy(bytes, segment.header, used_size);
    summary->flags |= size % 2 ? HEADER_ALIVE_BY_PID : 0;
    confine(bytes);
    struct snapshot *earlier = size & 2 ? snapshot_take(file, error) : NULL;
    REQUIRE(!error[0]);
    scribble(bytes, data, size);
    confine(bytes);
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
