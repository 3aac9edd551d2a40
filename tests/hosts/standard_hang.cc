/* Waits for ever for a std::mutex that it holds itself. */
#include <cstdio>
#include <memory>
#include <mutex>

int main()
{
    const auto mutex = std::make_unique<std::mutex>();
    const std::lock_guard<std::mutex> outer(*mutex);
    (void)std::puts("ready");
    (void)std::fflush(stdout);
    const std::lock_guard<std::mutex> inner(*mutex);
}
