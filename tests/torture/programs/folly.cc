// folly shared|synchronized|distributed|micro|baton|semaphore: threads take turns at one of folly's
// locks, or wait for work that never comes. Prints how long they waited in all.
#include <atomic>
#include <chrono>
#include <folly/MicroLock.h>
#include <folly/SharedMutex.h>
#include <folly/Synchronized.h>
#include <folly/synchronization/Baton.h>
#include <folly/synchronization/DistributedMutex.h>
#include <folly/synchronization/LifoSem.h>
#include <iostream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

static std::atomic<long> waited_ns;

template <typename Lock> [[gnu::noinline]] void take_turn()
{
    static Lock lock;
    const auto started = std::chrono::steady_clock::now();
    const std::unique_lock<Lock> guard(lock);
    waited_ns += (std::chrono::steady_clock::now() - started) / 1ns;
    std::this_thread::sleep_for(4ms);
}

[[gnu::noinline]] void post()
{
    static folly::Synchronized<long> ledger;
    const auto started = std::chrono::steady_clock::now();
    const auto guard = ledger.wlock();
    waited_ns += (std::chrono::steady_clock::now() - started) / 1ns;
    std::this_thread::sleep_for(4ms);
}

template <typename Signal> [[gnu::noinline]] void await_work()
{
    Signal signal;
    (void)signal.try_wait_for(5ms);
}

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)()> steps{
        {"shared", take_turn<folly::SharedMutex>},
        {"synchronized", post},
        {"distributed", take_turn<folly::DistributedMutex>},
        {"micro", take_turn<folly::MicroLock>},
        {"baton", await_work<folly::Baton<>>},
        {"semaphore", await_work<folly::LifoSem>}};
    void (*const step)() = steps.at(argv[argc - 1]);
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back([step] {
            for (int turn = 0; turn < 50; turn++)
                step();
        });
    for (std::thread &thread : threads)
        thread.join();
    std::cout << waited_ns << '\n';
}
