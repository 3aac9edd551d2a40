/* Python's and Java's own frames and locks, as py-spy and jcmd tell them. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/cli/text.h"
#include "tools/cli/units.h"
#include "tools/model/pool.h"
#include "tools/segment/runtimes.h"
#include "tools/why/clues.h"
#include "tools/why/steps.h"

/* For all the tools together. jcmd has to start a JVM of its own. */
#define TOOLS_PATIENCE_NS (5 * NS_PER_SECOND)
#define TOOL_POLL_NS (5 * NS_PER_MS)

struct interview {
    struct hang *hang;
    const struct looks *looks;
    uint64_t deadline_ns;
    int32_t pid;
    const struct interpreter *interpreter;
};

struct interpreter {
    const char *modules[2];
    const char *tool;
    const char *lacking; /* without the tool */
    void (*ask)(struct interview *interview);
};

static void note_problem(struct interview *interview, const char *problem)
{
    interview->hang->tool_problem =
        pool_take_text(interview->hang->pool,
                       format_text("%s are missing, because %s %s", interview->interpreter->lacking,
                                   interview->interpreter->tool, problem));
}

/* Its output, to close; or NULL. */
static FILE *run_tool(struct interview *interview, const char *const words[])
{
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status = 0;
    FILE *output = must(fdopen(memfd_create("tool", MFD_CLOEXEC), "r"));
    (void)signal(SIGCHLD, SIG_DFL); /* if it is inherited as ignored, the status is lost */
    (void)posix_spawn_file_actions_init(&actions);
    (void)posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    (void)posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    int error = monotonic_ns() < interview->deadline_ns
                    ? posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ)
                    : ETIMEDOUT;
    (void)posix_spawn_file_actions_destroy(&actions);
    while (!error && waitpid(child, &status, WNOHANG) == 0) {
        (void)nanosleep(&(struct timespec){0, (long)TOOL_POLL_NS}, NULL);
        if (monotonic_ns() >= interview->deadline_ns && kill(child, SIGKILL) == 0)
            error = ETIMEDOUT;
    }
    if (!error && status == 0 && fseek(output, 0, SEEK_SET) == 0)
        return output;
    note_problem(interview, error == ENOENT      ? "is not installed"
                            : error == ETIMEDOUT ? "did not answer in time"
                                                 : "failed");
    (void)fclose(output);
    return NULL;
}

static bool is_module_of(const struct interpreter *interpreter, const char *path)
{
    return path && (fnmatch(interpreter->modules[0], basename(path), 0) == 0 ||
                    fnmatch(interpreter->modules[1], basename(path), 0) == 0);
}

/* The interpreter's frames follow those of the native code that it has called. Frees `frames`. */
static void splice_frames(const struct interview *interview, struct hang_thread *thread,
                          struct frame *frames, size_t count)
{
    struct frame *stack = allocate(thread->depth + count + 1, sizeof *stack);
    size_t depth = 0;
    for (const struct frame *frame = thread->stack;
         frame < thread->stack + thread->depth && frame->module &&
         !strstr(frame->label, "PyEval_EvalFrame");
         frame++) {
        if (!is_module_of(interview->interpreter, frame->module))
            stack[depth++] = *frame;
    }
    for (size_t i = 0; i < count; i++)
        stack[depth++] = frames[i];
    (void)pool_adopt(interview->hang->pool, stack);
    if (count > 0) {
        thread->stack = stack;
        thread->depth = depth;
        thread->interpreted = true;
    }
    free(frames);
}

static void add_frame(struct pool *pool, struct frame **frames, size_t *count, const char *function,
                      const char *path, long line)
{
    const char *name = pool_text(pool, function && *function ? function : "?");
    *frames = grow(*frames, *count, sizeof **frames);
    (*frames)[(*count)++] = (struct frame){.label = name,
                                           .function = name,
                                           .file = pool_text(pool, path ? basename(path) : NULL),
                                           .line = (uint32_t)line};
}

/* By the id that it has in its own pid namespace; SIZE_MAX if there is none. */
static size_t thread_with_id(const struct interview *interview, long id)
{
    for (size_t i = 0; i < interview->looks->count; i++) {
        if (interview->hang->threads[i].pid == interview->pid &&
            interview->hang->threads[i].inner_id == id)
            return i;
    }
    return SIZE_MAX;
}

/* A waiter for the GIL wakes every 5 ms, so it is blocked if the holder never lets go. */
static bool wants_gil(const struct hang_thread *thread, const struct watched *watched)
{
    struct profile_site site = {.kind = KIND_COND};
    return thread->depth > 0 && call_is_futex_sleep(&watched->last_call) &&
           watched->last_call.arguments[3] && !lock_code_frame(thread, "*sem_*wait*") &&
           order_texts(site_set_caller(&site, thread->stack, thread->depth), "GIL") == 0;
}

static bool has_not_moved(const struct looks *looks, size_t index)
{
    const struct watched *watched = &looks->threads[index];
    return watched_is_stuck(looks, watched) || watched->now.status.naps == watched->first.naps;
}

static void ask_python(struct interview *interview)
{
    struct hang *hang = interview->hang;
    char pid[16];
    (void)snprintf(pid, sizeof pid, "%d", interview->pid);
    FILE *output = run_tool(interview, (const char *[]){"py-spy", "dump", "--nonblocking", "--json",
                                                        "--pid", pid, NULL});
    json_t *dump = output ? json_loadf(output, 0, NULL) : NULL;
    if (output && fclose(output) == 0 && !dump)
        note_problem(interview, "gave no JSON");
    struct thread_list waiters = {0};
    size_t owner = SIZE_MAX;
    for (size_t i = 0; i < interview->looks->count; i++) {
        if (hang->threads[i].pid == interview->pid &&
            wants_gil(&hang->threads[i], &interview->looks->threads[i]))
            thread_list_add(&waiters, i);
    }
    for (size_t t = 0; t < json_array_size(dump); t++) {
        const json_t *told = json_array_get(dump, t);
        const json_t *list = json_object_get(told, "frames");
        /* Python before 3.11 knows a thread only by its pthread_t. */
        int32_t id = id_in_descriptor(
            interview->pid, (uint64_t)json_integer_value(json_object_get(told, "thread_id")));
        size_t index = thread_with_id(interview, id);
        struct frame *frames = NULL;
        size_t count = 0;
        if (index == SIZE_MAX)
            continue;
        owner = json_is_true(json_object_get(told, "owns_gil")) ? index : owner;
        for (size_t i = 0; i < json_array_size(list); i++) {
            const json_t *frame = json_array_get(list, i);
            add_frame(hang->pool, &frames, &count,
                      json_string_value(json_object_get(frame, "name")),
                      json_string_value(json_object_get(frame, "filename")),
                      (long)json_integer_value(json_object_get(frame, "line")));
        }
        splice_frames(interview, &hang->threads[index], frames, count);
    }
    for (size_t i = 0; i < waiters.count; i++) {
        struct hang_thread *waiter = &hang->threads[waiters.items[i]];
        waiter->in_doubt |= !dump;
        if (owner != SIZE_MAX && owner != waiters.items[i] &&
            has_not_moved(interview->looks, owner)) {
            thread_add_known_holder(waiter, "gil", "GIL", owner);
            waiter->timed = false;
        }
    }
    free(waiters.items);
    json_decref(dump);
}

struct java_thread {
    size_t index;
    struct frame *frames;
    size_t depth;
    const char *wants; /* an object's address, or the name of a class to initialise */
    const char *lock;  /* as it is shown */
    const char *kind;
    const char *released; /* by Object.wait() */
};

struct java_dump {
    struct java_thread *threads;
    size_t count;
    struct java_hold {
        const char *object;
        size_t index;
    } * holds;
    size_t hold_count;
};

static void add_hold(struct java_dump *dump, const char *object, size_t index)
{
    dump->holds = grow(dump->holds, dump->hold_count, sizeof *dump->holds);
    dump->holds[dump->hold_count++] = (struct java_hold){object, index};
}

/* A line is "at Class.method(module/File.java:12)" or "- verb <0x1f> (a Class)". */
static void read_java_line(struct pool *pool, struct java_dump *dump, char *line)
{
    struct java_thread *thread = &dump->threads[dump->count - 1];
    static const char class_wait[] = "- waiting on the Class initialization monitor for ";
    char address[32] = "";
    char class[256] = "";
    char *place = strchr(line, '(');
    if (strncmp(line, "at ", 3) == 0 && place) {
        *place++ = '\0';
        char *number = strchr(place, ':');
        char *initialiser = strstr(line, ".<clinit>");
        place[strcspn(place, ":)")] = '\0';
        add_frame(pool, &thread->frames, &thread->depth, line + 3, place,
                  number ? strtol(number + 1, NULL, 10) : 0);
        thread->frames[thread->depth - 1].wrapper =
            strncmp(line, "at jdk.internal.misc.", 21) == 0 ||
            strncmp(line, "at java.util.concurrent.locks.", 30) == 0;
        if (initialiser)
            add_hold(
                dump,
                pool_take_text(pool, format_text("%.*s", (int)(initialiser - line - 3), line + 3)),
                thread->index);
    } else if (strncmp(line, class_wait, strlen(class_wait)) == 0) {
        thread->wants = thread->lock = pool_text(pool, line + strlen(class_wait));
        thread->kind = "class";
    } else if (line[0] == '-' && sscanf(line, "%*[^<]<%31[^>]> (a %255[^)]", address, class) == 2) {
        const char *object = pool_text(pool, address);
        bool parks = strstr(line, "- parking") != NULL;
        if (strstr(line, "- waiting"))
            thread->released = object;
        if (strstr(line, "- waiting to") || (parks && strstr(class, "Lock$"))) {
            thread->wants = object;
            thread->kind = parks ? "lock" : "monitor";
            thread->lock = pool_take_text(pool, format_text("%s (a %s)", address, class));
        } else if ((strstr(line, "- locked") || strstr(line, "- <")) &&
                   object != thread->released) {
            add_hold(dump, object, thread->index);
        }
    }
}

/* Returns whether a thread is stuck on a lock of java.util.concurrent, whose holder is not told. */
static bool read_java_dump(struct interview *interview, FILE *output, bool last)
{
    struct hang *hang = interview->hang;
    struct java_dump dump = {0};
    char line[LINE_MAX];
    bool known = false;
    bool needs_more = false;
    while (fgets(line, sizeof line, output)) {
        const char *id = strstr(line, " nid=");
        size_t index = line[0] == '"' && id
                           ? thread_with_id(interview, strtol(id + strlen(" nid="), NULL, 0))
                           : SIZE_MAX;
        line[strcspn(line, "\n")] = '\0';
        known = line[0] == '"' ? index != SIZE_MAX : known;
        if (index != SIZE_MAX) {
            dump.threads = grow(dump.threads, dump.count, sizeof *dump.threads);
            dump.threads[dump.count++].index = index;
        } else if (known) {
            read_java_line(hang->pool, &dump, line + strspn(line, "\t "));
        }
    }
    for (size_t t = 0; !last && t < dump.count; t++)
        needs_more |= order_texts(dump.threads[t].kind, "lock") == 0 &&
                      has_not_moved(interview->looks, dump.threads[t].index);
    for (const struct java_thread *told = dump.threads; told < dump.threads + dump.count; told++) {
        struct hang_thread *thread = &hang->threads[told->index];
        splice_frames(interview, thread, told->frames, needs_more ? 0 : told->depth);
        /* One of a monitor's waiters keeps waking to look, so the holder's stillness counts too. */
        for (const struct java_hold *hold = dump.holds;
             !needs_more && hold < dump.holds + dump.hold_count; hold++) {
            if (hold->object == told->wants &&
                (has_not_moved(interview->looks, told->index) ||
                 has_not_moved(interview->looks, hold->index) || thread->blocked)) {
                thread_add_known_holder(thread, told->kind, told->lock, hold->index);
                thread->timed = false;
                break;
            }
        }
    }
    free(dump.threads);
    free(dump.holds);
    (void)fclose(output);
    return needs_more;
}

/* jcmd calls with SIGQUIT, which would end a JVM that has no handler. Its -l walks the heap. */
static void ask_java(struct interview *interview)
{
    struct task_status status;
    char pid[16];
    (void)snprintf(pid, sizeof pid, "%d", interview->pid);
    if (!task_read_status(interview->pid, &status) || status.state == 'T' ||
        !(status.handled >> (SIGQUIT - 1) & 1)) {
        note_problem(interview, "cannot ask a JVM that is stopped or does not handle SIGQUIT");
        return;
    }
    FILE *output = run_tool(interview, (const char *[]){"jcmd", pid, "Thread.print", NULL});
    if (output && read_java_dump(interview, output, false) &&
        (output = run_tool(interview, (const char *[]){"jcmd", pid, "Thread.print", "-l", NULL})))
        (void)read_java_dump(interview, output, true);
}

static const struct interpreter interpreters[] = {
    {{"python[0-9]*", "libpython*"},
     "py-spy",
     "Python's frames and the holder of its GIL",
     ask_python},
    {{"libjvm.so", ""}, "jcmd", "Java's frames and the holders of its locks", ask_java}};

static const struct interpreter *interpreter_in(const struct space *space)
{
    for (size_t i = 0; space && i < space->count; i++) {
        for (size_t k = 0; k < COUNT_OF(interpreters); k++) {
            if (is_module_of(&interpreters[k], space->images[i].image->path))
                return &interpreters[k];
        }
    }
    return NULL;
}

void hang_ask_interpreters(struct hang *hang, const struct looks *looks, bool all)
{
    struct interview interview = {hang, looks, .deadline_ns = monotonic_ns() + TOOLS_PATIENCE_NS};
    struct ids asked = {0};
    for (size_t i = 0; i < looks->count; i++) {
        const struct hang_thread *thread = &hang->threads[i];
        if (thread->foreign || ids_have(&asked, thread->pid) ||
            !(interview.interpreter = interpreter_in(looks->threads[i].space)) ||
            !(all || thread->edge || thread->in_doubt || wants_gil(thread, &looks->threads[i])))
            continue;
        ids_append(&asked, interview.pid = thread->pid);
        interview.interpreter->ask(&interview);
    }
    free(asked.items);
}
