// abseil mutex|await: threads take turns at an absl::Mutex, or wait on it for a condition. Prints
// how long they waited in all.
#include <absl/synchronization/mutex.h>
#include <atomic>
#include <chrono>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

static absl::Mutex mutex;
static std::atomic<long> waited_ns;

[[gnu::noinline]] void take_turn()
{
    const auto started = std::chrono::steady_clock::now();
    absl::MutexLock guard(&mutex);
    waited_ns += (std::chrono::steady_clock::now() - started) / 1ns;
    std::this_thread::sleep_for(2ms);
}

[[gnu::noinline]] void await_work()
{
    const bool never = false;
    absl::MutexLock guard(&mutex);
    mutex.AwaitWithTimeout(absl::Condition(&never), absl::Milliseconds(5));
}

int main(int argc, char **argv)
{
    void (*const step)() = std::string(argv[argc - 1]) == "mutex" ? take_turn : await_work;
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
