// C++ for a C host: every way of leaving a thread must run its destructors.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace
{
std::mutex mutex;
std::condition_variable condition;
std::atomic<int> destroyed;
bool waiting;

struct Witness {
    ~Witness()
    {
        destroyed++;
    }
};

void require(bool truth)
{
    if (!truth)
        std::abort();
}

void *throw_and_exit(void *)
{
    Witness outer;
    try {
        std::lock_guard<std::mutex> guard(mutex);
        Witness inner;
        throw std::runtime_error("planned");
    } catch (const std::runtime_error &) {
        std::lock_guard<std::mutex> guard(mutex);
        pthread_exit(nullptr);
    }
}

void *wait_for_ever(void *)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    Witness witness;
    std::lock_guard<std::mutex> guard(mutex);
    waiting = true;
    condition.notify_all();
    for (;;)
        pthread_cond_wait(&never, mutex.native_handle());
}
} // namespace

extern "C" void plugin_run()
{
    using std::chrono::hours;
    using std::chrono::milliseconds;
    pthread_t thread;
    void *result = nullptr;
    std::unique_lock<std::mutex> lock(mutex);
    require(!condition.wait_for(lock, milliseconds(1), [] { return false; }));
    require(pthread_create(&thread, nullptr, throw_and_exit, nullptr) == 0);
    usleep(2000);
    lock.unlock();
    require(pthread_join(thread, nullptr) == 0 && destroyed == 2);

    require(pthread_create(&thread, nullptr, wait_for_ever, nullptr) == 0);
    lock.lock();
    require(condition.wait_for(lock, hours(1), [] { return waiting; }));
    lock.unlock();
    require(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    require(result == PTHREAD_CANCELED && destroyed == 3 && lock.try_lock());
}
