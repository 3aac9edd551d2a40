#include "profile/control.h"

#include <errno.h>
#include <fcntl.h>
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
    for (uint32_t i = 0; i < control->rule_count; i++) {
        const struct rule *old = &control->rules[i];
        bool hidden = (old->kinds & ~kinds) == 0 &&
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

int control_begin(int file, struct control *control)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    for (unsigned tries = 1; fcntl(file, F_OFD_SETLK, &lock) != 0; tries++) {
        if (errno != EAGAIN || tries == LOCK_TRIES)
            return errno;
        (void)nanosleep(&(struct timespec){.tv_nsec = LOCK_RETRY_NS}, NULL);
    }
    int error = error_of(pread(file, control, sizeof *control, offsetof(struct header, control)),
                         sizeof *control);
    if (error == 0)
        control_check(control);
    return error;
}

static int store(int file, const void *data, size_t size, size_t offset)
{
    /* Keeps the three writes of a commit in order, as the library's acquire loads expect. */
    atomic_thread_fence(memory_order_seq_cst);
    return error_of(pwrite(file, data, size, (off_t)(offsetof(struct header, control) + offset)),
                    size);
}

int control_commit(int file, const struct control *control)
{
    const size_t body = offsetof(struct control, rule_count);
    uint32_t generation = control->generation | 1;
    int error = store(file, &generation, sizeof generation, 0);
    if (error == 0)
        error = store(file, (const char *)control + body, sizeof *control - body, body);
    generation++;
    return error ? error : store(file, &generation, sizeof generation, 0);
}
