// standard_hang [MODE]: a thread waits for itself, behind the standard library's wrappers.
#include <cstdio>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

int main(int argc, char **argv)
{
    const std::string mode = argv[argc - 1];
    static std::mutex twice;
    static std::shared_mutex table;
    std::lock_guard<std::mutex> outer(twice);
    std::puts("ready");
    std::fflush(stdout);
    if (mode == "promise")
        std::promise<void>().get_future().wait();
    if (mode == "async")
        std::async(std::launch::async, [] { std::lock_guard<std::mutex> task(twice); }).get();
    if (mode == "reader") {
        std::shared_lock<std::shared_mutex> reading(table);
        std::thread([] { std::lock_guard<std::shared_mutex> writing(table); }).join();
    }
    std::lock_guard<std::mutex> inner(twice);
}
