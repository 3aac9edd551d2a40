/*
 * holders LOCK threads|forks SCENE: planted holders, on every sort of lock.
 *
 * In the scene `turns`, slow_holder and quick_holder take turns while three clients queue behind
 * each. The program prints how long the clients waited for each one's releases.
 */
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))

enum {
    CLIENTS = 3,
    ROUNDS = 6
};

// clang-format off
#define LOCKS(ROW) \
    ROW(mutex) ROW(robust) ROW(rwlock) ROW(c11) ROW(sem) ROW(cond) ROW(futex) ROW(wake_op) \
    ROW(parking) ROW(stdio) ROW(spin)
// clang-format on
#define ID(name) LOCK_##name,
#define NAME(name) #name,
static enum {
    LOCKS(ID) LOCK_COUNT
} sort;
static const char *const sort_names[] = {LOCKS(NAME)};

static struct world {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    mtx_t c11;
    sem_t sem;
    pthread_cond_t cond;
    pthread_spinlock_t spin;
    bool taken;
    _Atomic uint32_t word;
    _Atomic uint32_t tickets;
    _Atomic uint32_t serving;
    _Atomic uint32_t own_words[64];
    _Atomic uint64_t asked_ns[CLIENTS];
} * world;

static bool forks;
static FILE *stream;
static int starts[CLIENTS][2];
static int ends[2];

static uint64_t now_ns(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

INLINE long futex(_Atomic uint32_t *word, int operation, long value, long fourth,
                  _Atomic uint32_t *second, long last)
{
    return syscall(SYS_futex, word, operation | (forks ? 0 : FUTEX_PRIVATE_FLAG), value, fourth,
                   second, last);
}

/* A ticket lock in which each waiter sleeps on a word of its own. */
APART void park(void)
{
    const uint32_t ticket = world->tickets++;
    while (world->serving != ticket)
        (void)futex(&world->own_words[ticket % 64], FUTEX_WAIT, 0, 0, NULL, 0);
    world->own_words[(ticket + 32) % 64] = 0;
}

INLINE void take(bool reads)
{
    uint32_t free_word = 0;
    if (sort == LOCK_mutex || sort == LOCK_robust) {
        (void)pthread_mutex_lock(&world->mutex);
    } else if (sort == LOCK_rwlock) {
        (void)(reads ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&world->rwlock);
    } else if (sort == LOCK_c11) {
        (void)mtx_lock(&world->c11);
    } else if (sort == LOCK_sem) {
        (void)sem_wait(&world->sem);
    } else if (sort == LOCK_cond) {
        (void)pthread_mutex_lock(&world->mutex);
        while (world->taken)
            (void)pthread_cond_wait(&world->cond, &world->mutex);
        world->taken = true;
        (void)pthread_mutex_unlock(&world->mutex);
    } else if (sort == LOCK_parking) {
        park();
    } else if (sort == LOCK_stdio) {
        flockfile(stream);
    } else if (sort == LOCK_spin) {
        (void)pthread_spin_lock(&world->spin);
    } else if (!atomic_compare_exchange_strong(&world->word, &free_word, 1)) {
        while (atomic_exchange(&world->word, 2) != 0)
            (void)futex(&world->word, FUTEX_WAIT, 2, 0, NULL, 0);
    }
}

INLINE void give(void)
{
    if (sort == LOCK_mutex || sort == LOCK_robust) {
        (void)pthread_mutex_unlock(&world->mutex);
    } else if (sort == LOCK_rwlock) {
        (void)pthread_rwlock_unlock(&world->rwlock);
    } else if (sort == LOCK_c11) {
        (void)mtx_unlock(&world->c11);
    } else if (sort == LOCK_sem) {
        (void)sem_post(&world->sem);
    } else if (sort == LOCK_cond) {
        (void)pthread_mutex_lock(&world->mutex);
        world->taken = false;
        (void)pthread_mutex_unlock(&world->mutex);
        (void)pthread_cond_signal(&world->cond);
    } else if (sort == LOCK_parking) {
        _Atomic uint32_t *word = &world->own_words[++world->serving % 64];
        *word = 1;
        (void)futex(word, FUTEX_WAKE, 1, 0, NULL, 0);
    } else if (sort == LOCK_stdio) {
        funlockfile(stream);
    } else if (sort == LOCK_spin) {
        (void)pthread_spin_unlock(&world->spin);
    } else if (sort == LOCK_wake_op) {
        (void)futex(&world->tickets, FUTEX_WAKE_OP, 1, 1, &world->word,
                    FUTEX_OP(FUTEX_OP_SET, 0, FUTEX_OP_CMP_GT, 1));
    } else if (atomic_exchange(&world->word, 0) == 2) {
        (void)futex(&world->word, FUTEX_WAKE, 1, 0, NULL, 0);
    }
    __asm__ volatile(""); /* no tail call */
}

static void pass(int file)
{
    if (write(file, "", 1) != 1)
        exit(2);
}

static bool await(int file)
{
    return read(file, &(char){0}, 1) == 1;
}

static _Thread_local sigjmp_buf way_out;

static void jump_out(int signal)
{
    siglongjmp(way_out, signal);
}

APART void *client(void *argument)
{
    const intptr_t number = (intptr_t)argument;
    (void)prctl(PR_SET_NAME, "client");
    if (sigsetjmp(way_out, 1) != 0) {
        pass(ends[1]);
        for (;;)
            (void)pause();
    }
    while (await(starts[number][0])) {
        world->asked_ns[number] = now_ns();
        take(true);
        give();
        pass(ends[1]);
    }
    return NULL;
}

static void send_clients(int first, int end)
{
    for (int i = first; i < end; i++) {
        world->asked_ns[i] = 0;
        pass(starts[i][1]);
        while (world->asked_ns[i] == 0)
            (void)usleep(100);
    }
}

static void collect_clients(int count)
{
    while (count-- > 0)
        (void)await(ends[0]);
}

/* With no `milliseconds`, it goes on until a line comes. Returns the waiting so far. */
static uint64_t dawdle(const char *name, int first_client, unsigned milliseconds)
{
    uint64_t caused_ns = 0;
    (void)prctl(PR_SET_NAME, name);
    send_clients(first_client, CLIENTS);
    if (milliseconds == 0) {
        (void)dprintf(STDOUT_FILENO, "%s holds\n", name);
        (void)await(STDIN_FILENO);
    }
    (void)usleep(milliseconds * 1000);
    for (int i = first_client; i < CLIENTS; i++)
        caused_ns += now_ns() - world->asked_ns[i];
    return caused_ns;
}

APART uint64_t slow_holder(int first_client, unsigned milliseconds)
{
    take(false);
    const uint64_t caused_ns = dawdle("slow", first_client, milliseconds);
    give();
    collect_clients(CLIENTS - first_client);
    return caused_ns;
}

APART uint64_t quick_holder(int first_client, unsigned milliseconds)
{
    take(false);
    const uint64_t caused_ns = dawdle("quick", first_client, milliseconds);
    give();
    collect_clients(CLIENTS - first_client);
    return caused_ns;
}

/* Its unlock is a jump, so it has no frame by then. */
APART void leaving_holder(void)
{
    (void)pthread_mutex_lock(&world->mutex);
    (void)dawdle("leaving", 0, 30);
    (void)pthread_mutex_unlock(&world->mutex);
}

APART void bystander(void)
{
    take(false);
    (void)usleep(10000);
    give();
}

/* Holds the lock while the first client's wait ends without it. */
APART void lose_a_client(pid_t process, pthread_t thread)
{
    take(false);
    send_clients(0, 1);
    (void)usleep(30000);
    if (forks) {
        (void)kill(process, SIGKILL);
        (void)waitpid(process, NULL, 0);
    } else {
        (void)pthread_kill(thread, SIGUSR1);
        collect_clients(1);
    }
    give();
}

static void make_locks(void)
{
    pthread_mutexattr_t mutex;
    pthread_rwlockattr_t rwlock;
    pthread_condattr_t cond;
    world = mmap(NULL, sizeof *world, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    stream = fopen("/dev/null", "we");
    if (world == MAP_FAILED || !stream || pthread_mutexattr_init(&mutex) ||
        pthread_mutexattr_setpshared(&mutex, forks) ||
        pthread_mutexattr_setrobust(&mutex, sort == LOCK_robust) ||
        pthread_mutex_init(&world->mutex, &mutex) || pthread_rwlockattr_init(&rwlock) ||
        pthread_rwlockattr_setpshared(&rwlock, forks) ||
        pthread_rwlock_init(&world->rwlock, &rwlock) || pthread_condattr_init(&cond) ||
        pthread_condattr_setpshared(&cond, forks) || pthread_cond_init(&world->cond, &cond) ||
        sem_init(&world->sem, forks, 1) || pthread_spin_init(&world->spin, forks) ||
        mtx_init(&world->c11, mtx_plain) != thrd_success || pipe(ends))
        exit(2);
}

int main(int argc, char **argv)
{
    pid_t processes[CLIENTS] = {0};
    pthread_t threads[CLIENTS] = {0};
    uint64_t slow_ns = 0;
    uint64_t quick_ns = 0;
    if (argc != 4)
        return 2;
    while (sort < LOCK_COUNT && strcmp(argv[1], sort_names[sort]) != 0)
        sort++;
    forks = strcmp(argv[2], "forks") == 0;
    make_locks();
    (void)signal(SIGUSR1, jump_out);
    for (intptr_t i = 0; i < CLIENTS; i++) {
        if (pipe(starts[i]) || (!forks && pthread_create(&threads[i], NULL, client, (void *)i)))
            return 2;
        if (forks && (processes[i] = fork()) == 0) {
            (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
            _exit(client((void *)i) != NULL);
        }
    }
    const bool loses = strcmp(argv[3], "loss") == 0;
    const bool is_prompted = strcmp(argv[3], "prompted") == 0;
    if (loses)
        lose_a_client(processes[0], threads[0]);
    for (int i = 0; loses && i < 15; i++)
        bystander();
    if (strcmp(argv[3], "jump") == 0) {
        leaving_holder();
        collect_clients(CLIENTS);
    }
    for (int i = 0; i < ROUNDS; i++) {
        slow_ns += slow_holder(loses, is_prompted ? 0 : 30);
        quick_ns += quick_holder(loses, is_prompted ? 0 : 10);
    }
    (void)printf("{\"slow_holder\": %lu, \"quick_holder\": %lu}\n", slow_ns, quick_ns);
    return 0;
}
