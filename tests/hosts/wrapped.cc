// Waits through C++ lock wrappers: inlined ones, and one that is a real function.
#include <mutex>
#include <shared_mutex>
#include <string>

#include "staged_wait.h"

namespace rocksdb::port
{
struct Mutex {
    pthread_mutex_t word = PTHREAD_MUTEX_INITIALIZER;
    static inline int layers; // with many, only a whole stack reaches the caller
    REAL_FUNCTION void Lock(int left = layers)
    {
        if (left > 0)
            Lock(left - 1);
        else
            pthread_mutex_lock(&word);
    }
    REAL_FUNCTION void Unlock()
    {
        pthread_mutex_unlock(&word);
    }
};
} // namespace rocksdb::port

namespace shop
{
std::mutex ledger;
std::shared_mutex prices;
rocksdb::port::Mutex shared_by_two;
rocksdb::port::Mutex used_by_one;

template <typename Item> struct Basket {
    static REAL_FUNCTION void add(void *)
    {
        std::lock_guard<std::mutex> guard(ledger); // Basket::add waits
    }
};

namespace
{
REAL_FUNCTION void read_prices(void *)
{
    std::shared_lock<std::shared_mutex> guard(prices); // read_prices waits
}
} // namespace

template <int caller> REAL_FUNCTION void order(void *lock)
{
    static_cast<rocksdb::port::Mutex *>(lock)->Lock(); // order waits
    asm volatile("" ::"r"(caller));                    // keeps the instances apart
    static_cast<rocksdb::port::Mutex *>(lock)->Unlock();
}

template <typename Lock> void hold(Lock &lock, void (*take)(void *))
{
    staged_waiter waiter = {take, &lock, 0, {}};
    lock.lock();
    staged_start(&waiter, 2);
    lock.unlock();
    pthread_join(waiter.thread, nullptr);
}

REAL_FUNCTION void restock(rocksdb::port::Mutex &lock, void (*take)(void *), int times)
{
    for (int i = 0; i < times; i++) {
        staged_waiter waiter = {take, &lock, 0, {}};
        lock.Lock();
        staged_start(&waiter, 2);
        lock.Unlock();
        pthread_join(waiter.thread, nullptr);
    }
}
} // namespace shop

int main(int argc, char **argv)
{
    using namespace shop;
    rocksdb::port::Mutex::layers = argc > 1 ? std::stoi(argv[1]) : 0;
    hold(ledger, Basket<int>::add);
    hold(prices, read_prices);
    restock(shared_by_two, order<1>, 2);
    restock(shared_by_two, order<2>, 3);
    restock(used_by_one, order<3>, 2);
}
