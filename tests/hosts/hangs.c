/* hangs MODE [COUNT]: gets stuck in one way, or is healthy. It prints "ready" once it has begun. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, used))

enum {
    RING = 3,
    BUSY_THREADS = 4,
    SMALL_STACK = 128 << 10
};

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t catalogue = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t counter_lock;
static pthread_mutex_t *ring[RING];
static pthread_barrier_t *holding;
static int never_written[2];
static long count = 3;

static pthread_t start(void *(*function)(void *), intptr_t argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    if (pthread_create(&thread, &attributes, function, (void *)argument) != 0)
        abort();
    return thread;
}

static void *shared_memory(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void expect(unsigned threads)
{
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    holding = shared_memory(sizeof *holding);
    pthread_barrier_init(holding, &attributes, threads);
}

static void meet(const char *name)
{
    prctl(PR_SET_NAME, name);
    pthread_barrier_wait(holding);
}

static void read_for_ever(void)
{
    for (char byte; read(never_written[0], &byte, 1) < 0;)
        continue;
}

static APART void *debit(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("debit");
    pthread_mutex_lock(&ledger);
    return unused;
}

static APART void *credit(void *unused)
{
    pthread_mutex_lock(&ledger);
    meet("credit");
    pthread_mutex_lock(&accounts);
    return unused;
}

static APART void *handle(void *unused)
{
    prctl(PR_SET_NAME, "handler");
    pthread_mutex_lock(&accounts);
    pthread_mutex_unlock(&accounts);
    return unused;
}

static APART void *fetch_remote(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("fetcher");
    read_for_ever();
    return unused;
}

static APART void *compute(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("a\033[2J\n\\\xff");
    for (volatile bool going = true; going;)
        continue;
    return unused;
}

#ifdef __x86_64__
/* Stays at the point where gcc's epilogue has popped rbp, and its table still says "saved". */
void stay_in_epilogue(void);
__asm__(".pushsection .text\n .type stay_in_epilogue, @function\n stay_in_epilogue:\n"
        ".cfi_startproc\n push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset 6, -16\n"
        "pop %rbp\n .cfi_def_cfa_offset 8\n 1: jmp 1b\n .cfi_endproc\n"
        ".size stay_in_epilogue, .-stay_in_epilogue\n .popsection");

static APART void *be_returning(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("returner");
    stay_in_epilogue();
    return unused;
}
#else
#define be_returning compute
#endif

static APART void *leak(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("leaker");
    return unused;
}

static APART void *relock(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("relocker");
    pthread_mutex_lock(&accounts);
    return unused;
}

static APART void *join_handler(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("joiner");
    pthread_join(start(handle, 0), NULL);
    return unused;
}

static void behind(void *(*holder)(void *))
{
    expect(2);
    start(holder, 0);
    meet("main");
    for (long i = 0; i < count; i++)
        start(handle, 0);
}

static APART void take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
}

static APART void *dine(void *seat)
{
    take(ring[(intptr_t)seat]);
    meet("diner");
    take(ring[((intptr_t)seat + 1) % count]);
    return NULL;
}

static void make_ring(const char *mode)
{
    pthread_mutexattr_t attributes;
    bool shared = strcmp(mode, "processes") == 0 || strcmp(mode, "stopped") == 0;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, shared);
    pthread_mutexattr_setrobust(&attributes, strcmp(mode, "robust") == 0);
    pthread_mutexattr_setprotocol(
        &attributes, strcmp(mode, "inheriting") == 0 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
    pthread_mutexattr_settype(&attributes, strcmp(mode, "recursive") == 0);
    for (int i = 0; i < RING; i++) {
        ring[i] = shared ? shared_memory(sizeof(pthread_mutex_t)) : malloc(sizeof(pthread_mutex_t));
        pthread_mutex_init(ring[i], &attributes);
    }
}

static APART void *update_catalogue(void *unused)
{
    pthread_rwlock_wrlock(&catalogue);
    meet("writer");
    pthread_mutex_lock(&accounts);
    return unused;
}

static APART void *consult_catalogue(void *writes)
{
    pthread_mutex_lock(&accounts);
    meet("consulter");
    (writes ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&catalogue);
    return NULL;
}

static APART void *slow_holder(void *spins)
{
    if (spins)
        pthread_spin_lock(&counter_lock);
    else
        pthread_rwlock_rdlock(&catalogue);
    meet("slow");
    read_for_ever();
    return NULL;
}

static APART void *want_it(void *spins)
{
    meet("wanting");
    if (spins)
        pthread_spin_lock(&counter_lock);
    else
        pthread_rwlock_wrlock(&catalogue);
    return NULL;
}

static APART void *write_log(void *unused)
{
    flockfile(stderr);
    meet("logger");
    pthread_mutex_lock(&accounts);
    return unused;
}

static APART void *complain(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("complainer");
    (void)fputs("overdrawn\n", stderr);
    return unused;
}

/* glibc holds one of the loader's locks while it calls this. */
static int charge_for_object(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object;
    (void)size;
    (void)unused;
    meet("lister");
    return pthread_mutex_lock(&accounts);
}

static APART void *list_objects(void *unused)
{
    dl_iterate_phdr(charge_for_object, NULL);
    return unused;
}

static APART void *load_plugin(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&accounts);
    meet("loader");
    return dlopen("libanl.so.1", RTLD_NOW);
}

/* glibc refuses to let two threads join each other, but not three. */
static pthread_t joiners[RING];

static APART void *join_next(void *seat)
{
    joiners[(intptr_t)seat] = pthread_self();
    meet("joiner");
    pthread_join(joiners[((intptr_t)seat + 1) % RING], NULL);
    return NULL;
}

static APART void *upgrade(void *unused)
{
    prctl(PR_SET_NAME, "upgrader");
    pthread_rwlock_rdlock(&catalogue);
    pthread_rwlock_wrlock(&catalogue);
    return unused;
}

static APART void *keep_writing(void *unused)
{
    while (pthread_rwlock_wrlock(&catalogue) == 0) {
        usleep(100);
        pthread_rwlock_unlock(&catalogue);
        usleep(10);
    }
    return unused;
}

static APART void *await_work(void *unused)
{
    pthread_mutex_lock(&ledger);
    for (volatile bool idle = true; idle;)
        pthread_cond_wait(&work, &ledger);
    return unused;
}

static APART void *await_with_lock(void *unused)
{
    pthread_mutex_lock(&accounts);
    meet("awaiter");
    return await_work(unused);
}

static APART void *credit_with_patience(void *milliseconds)
{
    struct timespec until;
    pthread_mutex_lock(&ledger);
    meet("credit");
    do {
        clock_gettime(CLOCK_REALTIME, &until);
        long ns = until.tv_nsec + (intptr_t)milliseconds * 1000000;
        until = (struct timespec){until.tv_sec + ns / 1000000000, ns % 1000000000};
    } while (pthread_mutex_timedlock(&accounts, &until) != 0);
    return NULL;
}

static APART void *take_semaphore_twice(void *unused)
{
    sem_t lock;
    sem_init(&lock, 0, 1);
    sem_wait(&lock);
    sem_wait(&lock);
    return unused;
}

/* It keeps the file that HANGS_FILE names, so a second such process waits. */
static APART void *lock_file(void *by_fcntl)
{
    const char *path = getenv("HANGS_FILE");
    int file = path ? open(path, O_RDWR) : -1;
    if (file < 0 || (by_fcntl ? lockf(file, F_LOCK, 0) : flock(file, LOCK_EX)) != 0)
        abort();
    puts("locked");
    read_for_ever();
    return NULL;
}

static atomic_bool finished;
static atomic_long signals_taken;
static long balance;

static void take_signal(int number)
{
    (void)number;
    signals_taken++;
}

/* Takes the two locks in either order, but under a third: there is never a deadlock. */
static APART void *transfer(void *reversed)
{
    intptr_t done = 0;
    for (; !finished; done++) {
        pthread_mutex_t *first = reversed ? &ledger : &accounts;
        pthread_mutex_t *second = reversed ? &accounts : &ledger;
        pthread_mutex_lock(ring[0]);
        pthread_mutex_lock(first);
        pthread_mutex_lock(second);
        pthread_mutex_unlock(ring[0]);
        balance++;
        if (done % 16 == 0)
            usleep(50);
        pthread_mutex_unlock(first);
        pthread_mutex_unlock(second);
    }
    return (void *)done;
}

/* Real-time signals are queued, so each one that is sent must arrive. */
static void *send_signals(void *threads)
{
    intptr_t sent = 0;
    while (!finished) {
        sent += pthread_kill(((pthread_t *)threads)[sent % count], SIGRTMIN) == 0;
        usleep(1000);
    }
    for (int i = 0; i < 1000 && signals_taken < sent; i++)
        usleep(10000);
    return (void *)sent;
}

static void *transfer_and_stay(void *reversed)
{
    void *done = transfer(reversed);
    pthread_barrier_wait(holding);
    return done;
}

/* Until its input ends. The status says whether all its sums came out right. */
static int be_healthy(void)
{
    pthread_t threads[BUSY_THREADS];
    void *result;
    count = BUSY_THREADS;
    expect(BUSY_THREADS + 1);
    for (int i = 0; i < BUSY_THREADS; i++)
        threads[i] = start(transfer_and_stay, i % 2);
    pthread_t sender = start(send_signals, (intptr_t)threads);
    puts("ready");
    while (getchar() != EOF)
        continue;
    finished = true;
    pthread_join(sender, &result);
    long lost = (intptr_t)result - signals_taken;
    pthread_barrier_wait(holding);
    for (int i = 0; i < BUSY_THREADS; i++) {
        pthread_join(threads[i], &result);
        balance -= (intptr_t)result;
    }
    printf("%ld signals lost, and a balance of %ld\n", lost, balance);
    return lost != 0 || balance != 0;
}

static void start_two(void *(*one)(void *), void *(*other)(void *), intptr_t argument,
                      pthread_t threads[2])
{
    expect(3);
    threads[0] = start(one, argument);
    threads[1] = start(other, argument);
    meet("main");
}

static void get_stuck(const char *mode, pthread_t pair[2])
{
    static const struct {
        const char *mode;
        void *(*holder)(void *);
    } holders[] = {{"syscall", fetch_remote}, {"running", compute},        {"exited", leak},
                   {"self", relock},          {"nested", await_with_lock}, {"join", join_handler},
                   {"epilogue", be_returning}};
    for (size_t i = 0; i < sizeof holders / sizeof *holders; i++) {
        if (strcmp(mode, holders[i].mode) == 0) {
            behind(holders[i].holder);
            return;
        }
    }
    if (strcmp(mode, "abba") == 0 || strcmp(mode, "signalled") == 0) {
        start_two(debit, credit, 0, pair);
    } else if (strcmp(mode, "rwlock_read") == 0 || strcmp(mode, "rwlock_write") == 0) {
        start_two(update_catalogue, consult_catalogue, strcmp(mode, "rwlock_write") == 0, pair);
    } else if (strcmp(mode, "readers") == 0 || strcmp(mode, "spin") == 0) {
        start_two(slow_holder, want_it, strcmp(mode, "spin") == 0, pair);
    } else if (strcmp(mode, "timed") == 0) {
        start_two(debit, credit_with_patience, count, pair);
    } else if (strcmp(mode, "stdio") == 0) {
        start_two(write_log, complain, 0, pair);
    } else if (strcmp(mode, "loader") == 0) {
        start_two(list_objects, load_plugin, 0, pair);
    } else if (strcmp(mode, "joins") == 0) {
        expect(RING);
        for (intptr_t seat = 0; seat < RING; seat++)
            start(join_next, seat);
    } else if (strcmp(mode, "writers") == 0) {
        for (long i = 0; i < count; i++)
            pair[0] = start(keep_writing, 0);
    } else if (strcmp(mode, "upgrade") == 0) {
        start(upgrade, 0);
        puts("ready");
        pause();
    } else if (strcmp(mode, "semaphore") == 0) {
        pair[0] = start(take_semaphore_twice, 0);
    } else if (strcmp(mode, "flock") == 0 || strcmp(mode, "fcntl") == 0) {
        puts("ready");
        lock_file((void *)(intptr_t)(strcmp(mode, "fcntl") == 0));
    } else if (strcmp(mode, "idle") == 0) {
        pair[0] = start(await_work, 0);
    } else if (strcmp(mode, "processes") == 0 || strcmp(mode, "stopped") == 0) {
        count = 2;
        expect(2);
        intptr_t is_child = fork() == 0;
        if (is_child && strcmp(mode, "stopped") == 0) {
            take(ring[1]);
            meet("stopper");
            raise(SIGSTOP);
        }
        if (!is_child)
            puts("ready");
        dine((void *)is_child);
    } else {
        expect((unsigned)count);
        for (intptr_t seat = 0; seat < count; seat++)
            pair[0] = start(dine, seat);
    }
}

int main(int argc, char **argv)
{
    pthread_t pair[2] = {0};
    if (argc < 2 || pipe(never_written) != 0)
        return 2;
    count = argc > 2 ? strtol(argv[2], NULL, 10) : count;
    setvbuf(stdout, NULL, _IONBF, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (getenv("HANGS_UNDUMPABLE"))
        prctl(PR_SET_DUMPABLE, 0);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = take_signal, .sa_flags = SA_RESTART},
              NULL);
    pthread_spin_init(&counter_lock, PTHREAD_PROCESS_PRIVATE);
    make_ring(argv[1]);
    if (strcmp(argv[1], "healthy") == 0)
        return be_healthy();
    get_stuck(argv[1], pair);
    puts("ready");
    while (strcmp(argv[1], "signalled") == 0) {
        pthread_kill(pair[0], SIGRTMIN);
        pthread_kill(pair[1], SIGRTMIN);
        usleep(30000);
    }
    if (pair[0])
        pthread_join(pair[0], NULL);
    pthread_exit(NULL);
}
