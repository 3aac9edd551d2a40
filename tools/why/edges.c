/* The kinds of wait, and how each one's holders are found. */
#include <inttypes.h>
#include <linux/futex.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/pool.h"
#include "tools/why/clues.h"
#include "tools/why/steps.h"

/* One waiter. A finder that knows its wait calls begin(), and then adds the holders. */
struct scene {
    struct hang *hang;
    const struct looks *looks;
    size_t index;
    struct hang_thread *thread;
    const struct watched *watched;
    const struct edge *edge;
    enum peer_wait peer_wait;
    uint64_t word; /* of its futex, or 0 */
};

static void begin(struct scene *scene, uint64_t object)
{
    struct profile_site site = {0};
    thread_set_edge(scene->thread, scene->edge);
    if (object)
        place_name_lock(space_place(scene->watched->space, object), object, scene->hang->pool,
                        &site);
    scene->thread->lock = site.lock;
}

static void add(struct scene *scene, size_t holder)
{
    thread_list_add(&scene->thread->holders, holder);
}

/* Steps to the next living thread of the waiter's process. Start from SIZE_MAX. */
static bool next_sibling(const struct scene *scene, size_t *index)
{
    while (++*index < scene->looks->count) {
        const struct hang_thread *other = &scene->hang->threads[*index];
        if (other->pid == scene->thread->pid && other->state != THREAD_EXITED)
            return true;
    }
    return false;
}

static bool is_alone(const struct scene *scene)
{
    size_t count = 0;
    for (size_t i = SIZE_MAX; count < 2 && next_sibling(scene, &i);)
        count++;
    return count == 1;
}

/* Only the thread that calls fork() lives on in the child, with all the others' locks. */
static void check_for_fork(struct scene *scene)
{
    struct task_stat stat;
    if (scene->thread->holders.count > 0 || !is_alone(scene) ||
        !task_read_stat(scene->thread->pid, scene->thread->pid, &stat) || !stat.forked)
        return;
    scene->thread->blocked = true;
    scene->thread->note = "It is the only thread of a forked process, so no other can wake it. "
                          "fork() may have left behind the thread that it waits for.";
}

/* A holder that has exited gets an entry of its own. */
static size_t index_of_holder(struct scene *scene, int32_t id)
{
    struct hang *hang = scene->hang;
    const struct watched *found = id > 0 ? looks_find(scene->looks, id) : NULL;
    size_t at = found ? (size_t)(found - scene->looks->threads) : scene->looks->count;
    while (!found && at < hang->thread_count && hang->threads[at].thread != abs(id))
        at++;
    if (at == hang->thread_count) {
        hang->threads = grow(hang->threads, hang->thread_count++, sizeof *hang->threads);
        hang->threads[at] = (struct hang_thread){.pid = scene->watched->pid,
                                                 .thread = abs(id),
                                                 .state = THREAD_EXITED,
                                                 .waiting_ns = UNMEASURED,
                                                 .foreign = scene->watched->foreign};
        scene->thread = &hang->threads[scene->index];
    }
    return at;
}

static void add_recorded_holders(struct scene *scene)
{
    const struct sighting *now = &scene->watched->now;
    scene->thread->holders_noted = now->holders_noted;
    for (size_t i = 0; i < now->holders.count; i++)
        add(scene, index_of_holder(scene, now->holders.items[i]));
}

static void find_lock(struct scene *scene)
{
    const struct sighting *now = &scene->watched->now;
    bool is_private =
        scene->word && (now->call.arguments[1] & FUTEX_PRIVATE_FLAG) && !now->sleep.timed;
    if (scene->thread->blocked) {
        thread_set_edge(scene->thread, &lock_edge);
        add_recorded_holders(scene);
    }
    if (is_private && scene->thread->kind)
        check_for_fork(scene);
    if (scene->thread->blocked)
        scene->thread->edge = &lock_edge;
}

static void find_join(struct scene *scene)
{
    if (scene->watched->now.sleep.use != USE_JOIN)
        return;
    begin(scene, 0);
    add_recorded_holders(scene);
}

/* The thread that stands for a process: the one that is likeliest to be keeping the waiter. */
static size_t spokesman(const struct scene *scene, int32_t pid)
{
    size_t best = SIZE_MAX;
    unsigned best_score = 0;
    for (size_t i = 0; i < scene->looks->count; i++) {
        const struct hang_thread *thread = &scene->hang->threads[i];
        const struct watched *watched = &scene->looks->threads[i];
        if (thread->pid != pid || thread->state == THREAD_EXITED)
            continue;
        bool stuck = watched_is_stuck(scene->looks, watched);
        const bool reasons[] = {
            thread->thread == pid, stuck && watched->now.peers.wait == PEERS_CHILD, thread->blocked,
            stuck && ids_have(&watched->now.peers.pids, scene->thread->pid),
            thread->state == THREAD_RUNNING && scene->peer_wait == PEERS_FILE_LOCK};
        unsigned score = 1;
        for (unsigned k = 0; k < COUNT_OF(reasons); k++)
            score |= reasons[k] ? 2U << k : 0;
        best = score > best_score ? i : best;
        best_score = score > best_score ? score : best_score;
    }
    return best;
}

static void find_peers(struct scene *scene)
{
    const struct peers *peers = &scene->watched->now.peers;
    struct hang_thread *thread = scene->thread;
    struct descriptor file;
    if (peers->wait != scene->peer_wait)
        return;
    begin(scene, 0);
    if (peers->wait != PEERS_CHILD && descriptor_read(thread->thread, peers->descriptor, &file))
        thread->lock = pool_text(scene->hang->pool, file.path);
    for (size_t i = 0; i < peers->pids.count; i++) {
        size_t holder = peers->pids.items[i] == thread->pid
                            ? scene->index
                            : spokesman(scene, peers->pids.items[i]);
        if (holder != SIZE_MAX)
            add(scene, holder);
    }
    /* One that has ended, or that is this command, may be about to end the wait. */
    thread->confirmed &= thread->holders.count == peers->pids.count;
    thread->timed = peers->timed;
    thread->flowing =
        (scene->edge->traits & EDGE_WRITE) && (!peers->measured || scene->watched->peers_read);
    thread->blocked |= peers->left_behind;
    thread->worth_telling = thread->confirmed && peers->younger && !thread->flowing &&
                            (peers->wait == PEERS_CHILD || thread->thread == thread->pid);
    if (peers->left_behind)
        thread->note = "The process that it was reading from has ended, but left the pipe to one "
                       "that it had started.";
    else if (peers->own_end && ids_have(&peers->pids, thread->pid))
        thread->note = peers->wait == PEERS_FILE_LOCK
                           ? "Its own process has the lock, through another descriptor."
                           : "Its own process has the other end open.";
}

/* A mutex has no owner while the call that takes or gives it is half done. */
static bool was_struck_in_mutex_call(const struct hang_thread *thread)
{
    const struct hang_thread struck = {.stack = thread->stack + thread->interrupted,
                                       .depth = thread->depth - thread->interrupted};
    return thread->struck_in_hook || (lock_code_frame(&struck, "*pthread_mutex_*lock*") &&
                                      !lock_code_frame(&struck, "*lll_lock_wait*"));
}

static void find_reentry(struct scene *scene)
{
    /* In a stripped glibc, malloc and free go on in nameless functions, which lie this close. */
    const uint64_t reach = 24 << 10;
    struct hang_thread *thread = scene->thread;
    if (!thread->blocked || !thread->interrupted || thread->interrupted == thread->depth ||
        scene->watched->now.holders.count > 0)
        return;
    const bool in_libc = order_texts(thread->kind, kind_names[KIND_LIBC]) == 0;
    bool certain = in_libc && frame_with_libc_lock(thread, thread) != NULL;
    bool near =
        order_texts(thread->kind, kind_names[KIND_MUTEX]) == 0 && was_struck_in_mutex_call(thread);
    const struct frame *struck = &thread->stack[thread->interrupted];
    for (const struct frame *frame = thread->stack; in_libc && frame + 1 < struck; frame++)
        near |= !struck->function && !frame->function && frame_is_in(frame, IMAGE_GLIBC) &&
                frame->module == struck->module &&
                frame->address - struck->address + reach < 2 * reach;
    if (!certain && !near)
        return;
    thread_set_edge(thread, scene->edge);
    thread->holders_inferred = !certain;
    add(scene, scene->index);
    thread->note = "A signal handler has called into the code that the signal interrupted, which "
                   "holds the lock.";
}

/* While the function runs, its thread's stack has a cleanup handler of glibc's with the flag. */
static void find_once(struct scene *scene)
{
    enum {
        IN_PROGRESS = 1,
        STATE_BITS = 3,
        HANDLER_REACH = 4096
    };
    const struct task_call *call = &scene->watched->now.call;
    uint64_t words[LIVE_WORDS_MAX];
    if (!scene->word || (call->arguments[2] & STATE_BITS) != IN_PROGRESS ||
        call->arguments[1] != FUTEX_WAIT_PRIVATE ||
        !place_may_be_glibcs_lock(scene->watched->space, call->pc + 1, scene->hang->pool))
        return;
    for (size_t i = SIZE_MAX; next_sibling(scene, &i);) {
        /* Another waiter may have left such a pair, but only an outer call lies this deep. */
        bool only_waits = watched_word(&scene->looks->threads[i]) == scene->word;
        for (size_t k = 1; only_waits && k < scene->hang->threads[i].depth; k++) {
            const struct frame *stack = scene->hang->threads[i].stack;
            only_waits =
                !(frame_is_runtime(&stack[k]) && !frame_is_runtime(&stack[k - 1]) &&
                  frame_with_libc_lock(&scene->hang->threads[i], &scene->hang->threads[i]));
        }
        for (size_t k = only_waits ? 0 : read_live_stack(&scene->looks->threads[i], words);
             k-- > 1;) {
            if (words[k] == scene->word &&
                words[k - 1] - call->pc + HANDLER_REACH < 2 * HANDLER_REACH) {
                begin(scene, scene->word);
                add(scene, i);
                return;
            }
        }
    }
}

/* A static is initialised by the function that has it, just after the call that waiters are in. */
static void find_static(struct scene *scene)
{
    const struct frame *guard = lock_code_frame(scene->thread, "__cxa_guard_acquire");
    if (!guard || guard + 1 == scene->thread->stack + scene->thread->depth)
        return;
    begin(scene, scene->word);
    for (size_t i = SIZE_MAX; next_sibling(scene, &i);) {
        const struct hang_thread *other = &scene->hang->threads[i];
        bool initialises = false;
        for (const struct frame *frame = other->stack; frame < other->stack + other->depth;
             frame++) {
            bool waits_here = frame > other->stack && frame[-1].function == guard->function;
            initialises |= in_one_function(frame, guard + 1) &&
                           !(waits_here && watched_word(&scene->looks->threads[i]) == scene->word);
        }
        if (initialises)
            add(scene, i);
    }
    check_for_fork(scene);
}

static void find_cond_destroy(struct scene *scene)
{
    if (!scene->word || !lock_code_frame(scene->thread, "*pthread_cond_destroy*"))
        return;
    begin(scene, scene->word);
    for (size_t i = SIZE_MAX; next_sibling(scene, &i);) {
        /* It sleeps on the count of waiters, and they on one of the next two words. */
        if (watched_word(&scene->looks->threads[i]) - scene->word - 1 < 2 * sizeof(uint32_t))
            add(scene, i);
    }
    check_for_fork(scene);
}

/* A barrier counts its threads. They are named only if just so many can be told from the rest. */
static void find_barrier(struct scene *scene)
{
    struct {
        uint32_t entered;
        uint32_t released; /* the futex word */
        uint32_t count;
        uint32_t shared;
    } barrier;
    uint64_t address = scene->word - sizeof barrier.entered;
    if (!scene->word || !lock_code_frame(scene->thread, "*pthread_barrier_wait*") ||
        task_read_memory(scene->thread->thread, address, &barrier, sizeof barrier) !=
            sizeof barrier ||
        barrier.shared)
        return;
    uint32_t arrived = barrier.entered - barrier.released;
    size_t missing = barrier.count - arrived;
    struct thread_list others = {0};
    struct thread_list alike = {0};
    for (size_t i = SIZE_MAX; next_sibling(scene, &i);) {
        const struct hang_thread *other = &scene->hang->threads[i];
        const struct watched *watched = &scene->looks->threads[i];
        if (watched_word(watched) == scene->word || watched_joins(scene->looks, watched))
            continue;
        thread_list_add(&others, i);
        if (other->blocked ||
            (thread_function(other) && thread_function(other) == thread_function(scene->thread)))
            thread_list_add(&alike, i);
    }
    const struct thread_list *awaited = others.count <= missing ? &others : &alike;
    if (arrived < barrier.count && (awaited == &others || alike.count == missing)) {
        begin(scene, address);
        for (size_t i = 0; i < awaited->count; i++)
            add(scene, awaited->items[i]);
        scene->thread->blocked = others.count == 0;
        scene->thread->note = pool_take_text(
            scene->hang->pool,
            format_text(
                "%" PRIu32 " of its %" PRIu32 " threads have arrived%s.", arrived, barrier.count,
                others.count == 0 ? ", and any others have ended or wait for a thread to end"
                                  : ""));
    }
    free(others.items);
    free(alike.items);
}

static bool has_frame_in(const struct hang_thread *thread, enum image_role role)
{
    for (size_t i = 0; i < thread->depth; i++) {
        if (frame_is_in(&thread->stack[i], role))
            return true;
    }
    return false;
}

/* A resting worker has no frame of the program's. Whoever else sleeps there awaits its team. */
static void find_team(struct scene *scene)
{
    struct hang_thread *thread = scene->thread;
    if (!scene->word || thread->blocked || thread->depth == 0 ||
        !frame_is_in(thread->stack, IMAGE_OPENMP) || !has_frame_in(thread, IMAGE_OTHER))
        return;
    begin(scene, 0);
    bool has_team = false;
    for (size_t i = SIZE_MAX; next_sibling(scene, &i);) {
        const struct hang_thread *other = &scene->hang->threads[i];
        bool member = i != scene->index && has_frame_in(other, IMAGE_OPENMP);
        has_team |= member || other->depth == 0;
        if (member && (other->blocked || !frame_is_in(other->stack, IMAGE_OPENMP)))
            add(scene, i);
    }
    thread->blocked = !has_team;
    if (!has_team)
        thread->note = "The team's other threads do not exist. fork() does not copy them, and "
                       "GCC's OpenMP runtime does not start them again.";
}

#define WRITES (EDGE_BLOCKS | EDGE_PROCESSES | EDGE_WRITE)

/* The first row whose finder knows the wait gives the edge. */
static const struct row {
    struct edge edge;
    void (*find)(struct scene *scene);
    enum peer_wait peer_wait;
} rows[] = {
    {{"child", "for the end of", " ", EDGE_PROCESSES}, find_peers, PEERS_CHILD},
    {{"pipe", "to read from", ", held open by ", EDGE_PROCESSES}, find_peers, PEERS_PIPE_READ},
    {{"pipe", "to write to the full", ", to be read by ", WRITES}, find_peers, PEERS_PIPE_WRITE},
    {{"socket", "to read from", ", connected to ", EDGE_PROCESSES}, find_peers, PEERS_SOCKET_READ},
    {{"socket", "to write to the full", ", to be read by ", WRITES},
     find_peers,
     PEERS_SOCKET_WRITE},
    {{"file", "for file", ", held by ", EDGE_BLOCKS | EDGE_PROCESSES}, find_peers, PEERS_FILE_LOCK},
    {{"join", "for the end of", " ", EDGE_JOIN}, find_join, PEERS_NONE},
    {{"once", "for the once flag", ", whose function is run by ", EDGE_BLOCKS},
     find_once,
     PEERS_NONE},
    {{"static", "for the static", ", being initialised by ", EDGE_BLOCKS | EDGE_INFERRED},
     find_static,
     PEERS_NONE},
    {{"cond_destroy", "to destroy cond", ", still awaited by ", EDGE_BLOCKS},
     find_cond_destroy,
     PEERS_NONE},
    {{"barrier", "at barrier", " for ", EDGE_INFERRED}, find_barrier, PEERS_NONE},
    {{"openmp", "for its OpenMP team", ", which lacks ", EDGE_INFERRED}, find_team, PEERS_NONE},
    {{NULL, NULL, ", held by ", EDGE_BLOCKS}, find_reentry, PEERS_NONE},
    {{0}, find_lock, PEERS_NONE}};

/* Some finders read every stack, so a crowd at one word shares the answer of its first. */
static void copy_edge(struct hang_thread *thread, const struct hang_thread *like)
{
    thread_set_edge(thread, like->edge);
    thread->lock = like->lock;
    thread->note = like->note;
    thread->blocked = like->blocked;
    for (size_t i = 0; i < like->holders.count; i++)
        thread_list_add(&thread->holders, like->holders.items[i]);
}

void hang_find_edges(struct hang *hang, const struct looks *looks)
{
    size_t last = 0; /* the latest thread with an edge */
    for (size_t i = 0; i < looks->count; i++) {
        const struct watched *watched = &looks->threads[i];
        struct scene scene = {hang,    looks,
                              i,       &hang->threads[i],
                              watched, .word = watched->space ? watched_word(watched) : 0};
        if (!watched_is_stuck(looks, watched))
            continue;
        scene.thread->timed = watched->now.sleep.timed;
        scene.thread->confirmed = watched->same_holders;
        const struct hang_thread *like = &hang->threads[last];
        if (like->edge && like->edge->kind && scene.word &&
            scene.word == watched_word(&looks->threads[last]) && like->pid == watched->pid &&
            like->stack == scene.thread->stack)
            copy_edge(scene.thread, like);
        for (const struct row *row = rows; row < rows + COUNT_OF(rows) && !scene.thread->edge;
             row++) {
            scene.edge = &row->edge;
            scene.peer_wait = row->peer_wait;
            row->find(&scene);
        }
        last = scene.thread->edge ? i : last;
    }
}
