/*
 * mlockall() counts every mapping against RLIMIT_MEMLOCK, and gives each all its pages. The profile
 * alone is larger than the usual limit, so the hook locks the host's own mappings one by one.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "interpose/platform/apart.h"
#include "interpose/platform/sandbox.h"
#include "interpose/platform/state.h"
#include "interpose/platform/symbols.h"
#include "interpose/start.h"
#include "profile/writer.h"

struct request {
    int flags;
    long result;       /* 1 until there is one */
    uint64_t bytes[2]; /* the host's, and ours */
    bool unlocks_ours;
};

typedef void visitor(struct request *request, uintptr_t start, size_t size, bool ours);

/* The kernel may have merged a mapping of ours with one of the host's. */
static void divide(struct request *request, visitor *visit, uintptr_t start, uintptr_t end)
{
    for (uintptr_t next; start < end; start = next) {
        bool ours = false;
        next = end;
        for (size_t i = 0; i < SPANS_MAX; i++) {
            const struct span span = segment.spans[i];
            const bool inside = start - span.start < span.size;
            const uintptr_t edge = inside ? span.start + span.size : span.start;
            next = edge > start && edge < next ? edge : next;
            ours |= inside;
        }
        visit(request, start, next - start, ours);
    }
}

/* Each line begins with "START-END ", in hexadecimal. False if there is no /proc. */
static bool walk_mappings(struct request *request, visitor *visit)
{
    char text[1024];
    uintptr_t bounds[2] = {0};
    unsigned field = 0;
    const long file = system_call(SYS_openat, AT_FDCWD, (long)"/proc/self/maps", O_RDONLY, 0, 0, 0);
    if (file < 0)
        return false;
    for (long size; (size = system_call(SYS_read, file, (long)text, sizeof text, 0, 0, 0)) > 0;) {
        for (const char *c = text; c < text + size; c++) {
            if (*c == '\n') { /* NOLINT(clang-analyzer-core.*): the kernel wrote it */
                divide(request, visit, bounds[0], bounds[1]);
                bounds[0] = bounds[1] = field = 0;
            } else if (*c == '-' || *c == ' ') {
                field++;
            } else if (field < 2) {
                bounds[field] =
                    bounds[field] << 4 | (uintptr_t)(*c <= '9' ? *c - '0' : *c - 'a' + 10);
            }
        }
    }
    (void)system_call(SYS_close, file, 0, 0, 0, 0, 0);
    return request->bytes[0] > 0;
}

static void measure(struct request *request, uintptr_t start, size_t size, bool ours)
{
    /* The kernel does not count its own page at the top. */
    if ((intptr_t)start > 0)
        request->bytes[ours] += size;
}

/* Like mlockall(), it ignores what cannot be given pages. */
static void lock(struct request *request, uintptr_t start, size_t size, bool ours)
{
    const bool lazily = request->flags & MCL_ONFAULT;
    if (!ours || request->unlocks_ours)
        (void)system_call(ours     ? SYS_munlock
                          : lazily ? SYS_mlock2
                                   : SYS_mlock,
                          (long)start, (long)size, MLOCK_ONFAULT, 0, 0, 0);
}

static void lock_all(void *context, long thread)
{
    struct request *request = context;
    struct rlimit limit;
    (void)thread;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || !walk_mappings(request, measure))
        return;
    /* This checks the flags and the rights, and misses no mapping, but gives none its pages. */
    request->result = system_call(SYS_mlockall, request->flags | MCL_ONFAULT, 0, 0, 0, 0, 0);
    if (request->result != 0 && (request->result != -ENOMEM || request->bytes[0] > limit.rlim_cur))
        return;
    /* Where the limit applies, all of it is left to the host. */
    request->unlocks_ours =
        limit.rlim_cur != RLIM_INFINITY && request->bytes[0] + request->bytes[1] <= limit.rlim_cur;
    request->result = request->flags & MCL_FUTURE
                          ? system_call(SYS_mlockall, request->flags & ~MCL_CURRENT, 0, 0, 0, 0, 0)
                          : 0;
    (void)walk_mappings(request, lock);
}

EXPORT int mlockall(int flags)
{
    const struct symbol next = symbol_next("mlockall");
    struct request request = {.flags = flags, .result = 1};
    /* If an earlier constructor is calling, MCL_FUTURE must not apply to the profile. */
    library_start_preloaded();
    if (flags & MCL_FUTURE)
        sandbox_last_chance = NULL; /* a reserve would now count against the host's limit */
    /* A sanitizer makes it do nothing. */
    if ((flags & MCL_CURRENT) && segment.header && next.object == object_of_libc() &&
        sandbox_enter()) {
        (void)apart_run(lock_all, &request);
        sandbox_leave();
    }
    if (request.result > 0)
        return ((__typeof__(mlockall) *)next.address)(flags);
    if (request.result < 0)
        errno = (int)-request.result;
    return request.result < 0 ? -1 : 0;
}
