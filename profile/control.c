#include "profile/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    /* A writer holds the lock for microseconds, so two seconds of trying is plenty. */
    LOCK_TRIES = 2000,
    LOCK_RETRY_NS = 1000000
};

struct rule *control_add(struct control *control, uint64_t spec, uint32_t kinds,
                         const char *pattern)
{
    size_t pattern_size = strlen(pattern) + 1;
    uint32_t kept = 0;
    if (pattern_size > RULE_PATTERN_MAX)
        return NULL;
    /* A backend alone replaces every rule, and so gives the opt-in kinds back to the host. */
    const uint32_t covered = kinds == KINDS_BY_DEFAULT && !pattern[0] ? KINDS_SWITCHABLE : kinds;
    for (uint32_t i = 0; i < control->rule_count; i++) {
        const struct rule *old = &control->rules[i];
        bool hidden = (old->kinds & ~covered) == 0 &&
                      (pattern[0] == '\0' || strcmp(pattern, old->pattern) == 0);
        if (!hidden)
            memmove(&control->rules[kept++], old, sizeof *old);
    }
    if (kept == RULES_MAX)
        return NULL;
    struct rule *rule = &control->rules[kept];
    memset(rule, 0, sizeof *rule);
    rule->spec = spec;
    rule->kinds = kinds;
    memcpy(rule->pattern, pattern, pattern_size);
    control->rule_count = kept + 1;
    return rule;
}

void control_check(struct control *control)
{
    if (control->rule_count > RULES_MAX)
        control->rule_count = RULES_MAX;
    for (struct rule *rule = control->rules; rule < control->rules + RULES_MAX; rule++) {
        rule->kinds &= KINDS_SWITCHABLE;
        rule->pattern[RULE_PATTERN_MAX - 1] = '\0';
        if (rule->place_count > RULE_PLACES_MAX)
            rule->place_count = RULE_PLACES_MAX;
    }
}

bool pattern_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == '?' || *pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static int error_of(ssize_t done, size_t wanted)
{
    if (done < 0)
        return errno;
    return (size_t)done == wanted ? 0 : EIO;
}

/* Where the rules are, or 0 if the header makes no sense or is of another release. */
static off_t control_offset(int file)
{
    struct header header;
    if (pread(file, &header, offsetof(struct header, switchable_kinds), 0) !=
            offsetof(struct header, switchable_kinds) ||
        header.summary.version != SEGMENT_VERSION)
        return 0;
    const size_t offset = header.geometry.control;
    return offset >= offsetof(struct header, notes) && offset + sizeof header.control < 1 << 20
               ? (off_t)offset
               : 0;
}

static int load(int file, struct control *control)
{
    const off_t offset = control_offset(file);
    int error =
        offset ? error_of(pread(file, control, sizeof *control, offset), sizeof *control) : EBADMSG;
    if (error == 0)
        control_check(control);
    return error;
}

uint32_t control_switchable_kinds(int file)
{
    uint32_t kinds;
    if (control_offset(file) == 0 ||
        pread(file, &kinds, sizeof kinds, offsetof(struct header, switchable_kinds)) !=
            sizeof kinds)
        return 0;
    return kinds;
}

int segment_open_for_writing(int file)
{
    char path[sizeof "/proc/self/fd/" + 3 * sizeof file];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return open(path, O_RDWR | O_CLOEXEC);
}

int control_begin(int file, struct control *control)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    for (unsigned tries = 1; fcntl(file, F_OFD_SETLK, &lock) != 0; tries++) {
        if (errno != EAGAIN || tries == LOCK_TRIES)
            return errno;
        (void)nanosleep(&(struct timespec){.tv_nsec = LOCK_RETRY_NS}, NULL);
    }
    return load(file, control);
}

static int store(int file, const void *data, size_t size, off_t offset)
{
    /* Keeps the writes of a commit in order, as the library's acquire loads expect. */
    atomic_thread_fence(memory_order_seq_cst);
    return error_of(pwrite(file, data, size, offset), size);
}

static size_t size_in_use(const struct control *control)
{
    return offsetof(struct control, rules) + control->rule_count * sizeof(struct rule);
}

bool control_rules_differ(const struct control *a, const struct control *b)
{
    bool differ = a->rule_count != b->rule_count;
    for (uint32_t i = 0; i < a->rule_count && !differ; i++)
        differ = a->rules[i].spec != b->rules[i].spec || a->rules[i].kinds != b->rules[i].kinds ||
                 strcmp(a->rules[i].pattern, b->rules[i].pattern) != 0;
    return differ;
}

static int log_switch(int file, const struct control *before)
{
    const off_t offset = offsetof(struct header, switches);
    struct switch_log log;
    struct timespec now;
    int error = error_of(pread(file, &log, sizeof log, offset), sizeof log);
    if (error != 0)
        return error;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    log.latest[log.count % SWITCHES_KEPT].unix_ns =
        (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    log.latest[log.count++ % SWITCHES_KEPT].spec_before = before->rules[0].spec;
    return store(file, &log, sizeof log, offset);
}

int control_commit(int file, const struct control *control)
{
    const size_t body = offsetof(struct control, rule_count);
    const size_t rules = offsetof(struct control, rules);
    const off_t offset = control_offset(file);
    uint32_t generation = control->generation | 1;
    char head[offsetof(struct control, rules)];
    memcpy(head, control, sizeof head);
    struct control before;
    int error = load(file, &before);
    if (error == 0)
        error = store(file, &generation, sizeof generation, offset);
    /* The count last: in a full folder, the library must not be sent to a page that is not there.
     */
    if (error == 0)
        error = store(file, control->rules, size_in_use(control) - rules, offset + (off_t)rules);
    if (error == 0)
        error = store(file, head + body, rules - body, offset + (off_t)body);
    generation++;
    if (error == 0)
        error = store(file, &generation, sizeof generation, offset);
    if (error == 0 && control_rules_differ(&before, control))
        error = log_switch(file, &before);
    return error;
}
