// entangled MODE [healthy]: hangs in a way that is no ring of mutexes, or does the same work
// soundly. It prints "ready" once it has begun. Files go in the current folder.
#include <arpa/inet.h>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <dlfcn.h>
#include <fcntl.h>
#include <functional>
#include <map>
#include <mutex>
#include <poll.h>
#include <pthread.h>
#include <string>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#define APART __attribute__((noinline))

static bool healthy;
static std::mutex registry;
static pthread_barrier_t meeting;
static char block[1 << 22];
static int ends[2];

[[noreturn]] static void rest()
{
    for (;;)
        sleep(600);
}

static std::thread start(const char *name, std::function<void()> work)
{
    return std::thread([=] {
        prctl(PR_SET_NAME, name);
        work();
    });
}

static pid_t start_child(const char *name, std::function<void()> work)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_NAME, name);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        work();
        _exit(0);
    }
    return child;
}

static void start_bystander()
{
    start("bystander", [] {
        for (;;)
            usleep(50000);
    }).detach();
}

static void meet()
{
    pthread_barrier_wait(&meeting);
}

static void need(bool done)
{
    if (!done)
        abort();
}

static void flood(int end)
{
    while (write(end, block, sizeof block) > 0)
        continue;
}

static void sip(int end, size_t size)
{
    while (read(end, block, size) > 0)
        usleep(200000);
}

/* The parent waits for its child first, and means to read the output afterwards. */
static void wait_before_reading(size_t sip_size)
{
    start_child("child", [] {
        close(ends[0]);
        flood(ends[1]);
    });
    close(ends[1]);
    if (healthy)
        start("reader", [=] { sip(ends[0], sip_size); }).detach();
    wait(nullptr);
}

static void full_pipe()
{
    need(pipe(ends) == 0);
    wait_before_reading(1);
}

static void full_fifo()
{
    need(mkfifo("fifo", 0600) == 0);
    ends[0] = open("fifo", O_RDONLY | O_NONBLOCK);
    ends[1] = open("fifo", O_WRONLY);
    fcntl(ends[0], F_SETFL, 0);
    wait_before_reading(1);
}

static void full_socket()
{
    need(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    wait_before_reading(40000);
}

/* Each side waits for the other to speak first. */
static void both_listen()
{
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    auto *named = reinterpret_cast<sockaddr *>(&address);
    int door = socket(AF_INET, SOCK_STREAM, 0);
    need(bind(door, named, size) == 0 && listen(door, 1) == 0 &&
         getsockname(door, named, &size) == 0);
    start_child("child", [=] {
        int line = socket(AF_INET, SOCK_STREAM, 0);
        need(connect(line, named, size) == 0);
        healthy ? rest() : sip(line, 1);
    });
    sip(accept(door, nullptr, nullptr), 1);
}

/* A parent collects its child's output, until every copy of the writing end is closed. */
static void collect(std::function<void()> child, bool keeps_end)
{
    need(pipe(ends) == 0);
    start_child("child", healthy ? rest : child);
    if (!keeps_end)
        close(ends[1]);
    pollfd output = {ends[0], POLLIN, 0};
    keeps_end ? sip(ends[0], 1) : (void)poll(&output, 1, -1);
}

/* An idle server waits for its signal handler, and has run a command before. */
static void await_signal()
{
    need(pipe(ends) == 0);
    waitpid(start_child("child", [] {}), nullptr, 0);
    if (healthy)
        (void)signal(SIGTERM, [](int) { need(write(ends[1], "", 1) == 1); });
    sip(ends[0], 1);
}

static void lock_file(const std::string &how, int file, off_t start)
{
    struct flock range = {F_WRLCK, SEEK_SET, start, 10, 0};
    need((how == "flock" ? flock(file, LOCK_EX)
                         : fcntl(file, how == "ofd" ? F_OFD_SETLKW : F_SETLKW, &range)) == 0);
}

static int open_file(const char *name = "locked")
{
    return open(name, O_RDWR | O_CREAT, 0600);
}

/* The lock stays with a child that has the descriptor, after the parent has closed its own. */
static void inherited(const std::string &how)
{
    int first = open_file();
    lock_file(how, first, 0);
    start_child("heir", rest);
    close(first);
    lock_file(how, open_file(healthy ? "other" : "locked"), 0);
}

/* Idle workers take turns at the door, under a lock on a file. */
static void accept_in_turn()
{
    int door = socket(AF_UNIX, SOCK_STREAM, 0);
    sockaddr unnamed = {AF_UNIX, {}};
    need(bind(door, &unnamed, sizeof unnamed.sa_family) == 0 && listen(door, 1) == 0);
    for (int i = 0; i < 3; i++)
        start_child("worker",
                    [=] { lock_file("flock", open_file(), 0), accept(door, nullptr, nullptr); });
    wait(nullptr);
}

/* A neighbour has other bytes of the file. */
static void child_wants_parents_bytes()
{
    need(pipe(ends) == 0);
    start_child("neighbour", [] {
        lock_file("posix", open_file(), 100);
        need(write(ends[1], "", 1) == 1);
        rest();
    });
    need(read(ends[0], block, 1) == 1);
    lock_file("posix", open_file(), 0);
    waitpid(start_child("child",
                        [] {
                            lock_file("posix", open_file(), healthy ? 10 : 5);
                            rest();
                        }),
            nullptr, 0);
}

static void *volatile kept;

static APART void allocate()
{
    kept = malloc(4000);
    free(kept);
}

static APART void tell_time()
{
    time_t now = time(nullptr);
    tm parts;
    kept = localtime_r(&now, &parts);
    kept = nullptr;
}

static APART void count()
{
    std::lock_guard<std::mutex> held(registry);
}

static void reenter(void (*call)(), int flags)
{
    static void (*volatile in_handler)();
    in_handler = healthy ? [] {} : call;
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarms, nullptr);
    start_bystander();
    pthread_sigmask(SIG_UNBLOCK, &alarms, nullptr);
    stack_t other = {block, 0, sizeof block};
    sigaltstack(&other, nullptr);
    struct sigaction action = {};
    action.sa_handler = [](int) { in_handler(); };
    action.sa_flags = flags;
    sigaction(SIGALRM, &action, nullptr);
    itimerval often = {{0, 300}, {0, 300}};
    for (setitimer(ITIMER_REAL, &often, nullptr);;)
        call();
}

static pthread_rwlock_t table = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void read_twice()
{
    pthread_rwlock_rdlock(&table);
    if (healthy)
        pthread_rwlock_unlock(&table);
    start("writer", [] {
        pthread_rwlock_wrlock(&table);
        pthread_rwlock_unlock(&table);
    }).detach();
    while (pthread_rwlock_tryrdlock(&table) == 0)
        pthread_rwlock_unlock(&table), usleep(1000);
    pthread_rwlock_rdlock(&table);
}

/* The second reader is innocent here, since another holds the lock. */
static void slow_reader()
{
    start("slow", [] {
        pthread_rwlock_rdlock(&table);
        meet();
        rest();
    }).detach();
    meet();
    start("writer", [] { pthread_rwlock_wrlock(&table); }).detach();
    while (pthread_rwlock_tryrdlock(&table) == 0)
        pthread_rwlock_unlock(&table), usleep(1000);
    pthread_rwlock_rdlock(&table);
}

static void destroy_awaited()
{
    static pthread_cond_t jobs = PTHREAD_COND_INITIALIZER;
    start("worker", [] {
        registry.lock();
        meet();
        pthread_cond_wait(&jobs, registry.native_handle());
    }).detach();
    meet();
    registry.lock();
    registry.unlock();
    if (!healthy)
        pthread_cond_destroy(&jobs);
}

static void barrier_under_lock()
{
    start_bystander();
    registry.lock();
    start("late", [] { healthy ? rest() : registry.lock(); }).detach();
    meet();
}

static APART void set_up()
{
    meet();
    std::lock_guard<std::mutex> held(registry);
}

static pthread_once_t configured = PTHREAD_ONCE_INIT;

static APART void use_once()
{
    pthread_once(&configured, set_up);
    kept = nullptr;
}

static APART void use_static()
{
    static int *settings = (set_up(), new int);
    kept = settings;
}

/* The initialiser needs a lock, whose holder needs what is being initialised. */
static void initialise_under_lock(void (*use)())
{
    start_bystander();
    if (!healthy)
        registry.lock();
    start("first", use).detach();
    meet();
    use();
}

static APART void once_again()
{
    pthread_once(&configured, healthy ? rest : once_again);
    kept = nullptr;
}

static void time_after_fork()
{
    start("clock", [] {
        for (;;)
            tell_time();
    }).detach();
    while (!healthy)
        waitpid(start_child("child", tell_time), nullptr, 0);
}

static void team_after_fork()
{
    /* This is the call that GCC makes of "omp parallel num_threads(2)". */
    using Parallel = void(void (*)(void *), void *, unsigned, unsigned);
    auto *parallel =
        reinterpret_cast<Parallel *>(dlsym(dlopen("libgomp.so.1", RTLD_NOW), "GOMP_parallel"));
    auto work = [=] { parallel([](void *) {}, nullptr, 2, 0); };
    if (!healthy)
        work();
    start_child("child", [=] { work(), rest(); });
    wait(nullptr);
}

int main(int argc, char **argv)
{
    const std::map<std::string, std::function<void()>> modes = {
        {"pipe", full_pipe},
        {"pipe_with_bystander", [] { start_bystander(), full_pipe(); }},
        {"napping",
         [] {
             while (usleep(200) == 0)
                 continue;
         }},
        {"accept", accept_in_turn},
        {"fifo", full_fifo},
        {"socket", full_socket},
        {"tcp", both_listen},
        {"own_end", [] { collect([] {}, true); }},
        {"reaped", await_signal},
        {"daemon", [] { collect([] { start_child("daemon", rest); }, false); }},
        {"stopped_child",
         [] {
             start_child("child", [] { healthy ? rest() : (void)raise(SIGSTOP); }), wait(nullptr);
         }},
        {"flock", [] { inherited("flock"); }},
        {"ofd", [] { inherited("ofd"); }},
        {"posix", child_wants_parents_bytes},
        {"malloc", [] { reenter(allocate, 0); }},
        {"localtime", [] { reenter(tell_time, SA_ONSTACK); }},
        {"mutex", [] { reenter(count, 0); }},
        {"read_twice", read_twice},
        {"slow_reader", slow_reader},
        {"destroy", destroy_awaited},
        {"barrier", barrier_under_lock},
        {"short_barrier",
         [] {
             std::thread early = start("early", meet);
             healthy ? meet() : early.join();
             rest();
         }},
        {"once", [] { initialise_under_lock(use_once); }},
        {"once_again", once_again},
        {"static", [] { initialise_under_lock(use_static); }},
        {"fork", time_after_fork},
        {"openmp", team_after_fork}};
    healthy = argc > 2;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_NAME, "main");
    pthread_barrier_init(&meeting, nullptr, 2);
    puts("ready");
    (void)fflush(stdout);
    modes.at(argv[1])();
    rest();
}
