// One function holds an absl::Mutex for 30 ms and another for 10 ms, in turn, while clients queue.
#include <absl/synchronization/mutex.h>
#include <atomic>
#include <thread>
#include <unistd.h>
#include <vector>

static absl::Mutex books;
static std::atomic<bool> closing;
static int visits;

[[gnu::noipa]] static void slow_holder()
{
    absl::MutexLock guard(&books);
    usleep(30000);
}

[[gnu::noipa]] static void quick_holder()
{
    absl::MutexLock guard(&books);
    usleep(10000);
}

static void client()
{
    for (; !closing; usleep(100)) {
        absl::MutexLock guard(&books);
        visits++;
    }
}

int main()
{
    std::vector<std::thread> clients(4);
    for (auto &thread : clients)
        thread = std::thread(client);
    for (int turn = 0; turn < 60; turn++, usleep(5000))
        turn % 2 ? quick_holder() : slow_holder();
    closing = true;
    for (auto &thread : clients)
        thread.join();
}
