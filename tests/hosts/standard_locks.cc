// standard_locks MODE: threads contend through the C++ library, in the function named in_MODE.
#include <atomic>
#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#define APART [[gnu::noinline]]

static void hold()
{
    usleep(1000);
}

// The last unlock is a tail call, so the holder is no longer on the stack by then.
APART void in_scoped()
{
    static std::mutex first, second;
    std::scoped_lock guard(first, second);
    hold();
}

APART void in_atomic()
{
    static std::atomic<int> taken;
    while (taken.exchange(1))
        taken.wait(1);
    hold();
    taken = 0;
    taken.notify_one();
}

APART void in_future()
{
    std::promise<void> promise;
    std::thread keeper([&] {
        hold();
        promise.set_value();
    });
    promise.get_future().wait();
    keeper.join();
}

int main(int argc, char **argv)
{
    const std::string mode = argv[argc - 1];
    void (*const step)() = mode == "scoped" ? in_scoped : mode == "atomic" ? in_atomic : in_future;
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back([step] {
            for (int turn = 0; turn < 40; turn++)
                step();
        });
}
