/*
 * Why a mutex is not unlocked with a plain store, though that would save an atomic operation.
 *
 * The design: the unlocker stores 0 unless the word says that somebody is asleep, and then reads a
 * side table. A sleeper counts itself in that table and calls membarrier() before it sleeps. The
 * store waits in a buffer, as it does on x86, until it drains or a barrier drains it.
 *
 * That is sound while every sleeper follows it. With GLIBC_SLEEPER, one reaches glibc's own lock
 * function, as code loaded with RTLD_DEEPBIND or dlmopen() does. The store then overwrites its
 * mark, and it sleeps for ever on a free mutex. Nothing in the process can notice.
 */
#define THREADS 3
#define FREE 0
#define HELD 1
#define SLEPT_ON 2

byte word, sleepers, holders;
bool buffered; /* a store of FREE that no other CPU can see yet */
bool asleep[THREADS];

inline drain() {
    if :: buffered -> word = FREE; buffered = false :: else fi
}

inline wake_one() {
    atomic {
        drain(); /* by the system call */
        if
        :: asleep[0] -> asleep[0] = false
        :: asleep[1] -> asleep[1] = false
        :: asleep[2] -> asleep[2] = false
        :: else
        fi
    }
}

inline sleep_until_acquired() {
    do
    :: atomic { got = (word == FREE); word = SLEPT_ON }
       if :: got -> break :: else -> asleep[_pid] = (word == SLEPT_ON); !asleep[_pid] fi
    od
}

active[THREADS] proctype thread() {
    bool got, as_glibc = (GLIBC_SLEEPER && _pid == 0);
    atomic { got = (word == FREE); if :: got -> word = HELD :: else fi }
    if
    :: got
    :: !got && as_glibc -> sleep_until_acquired()
    :: else ->
       sleepers++;
#ifndef BUG_NO_MEMBARRIER
       atomic { drain() }
#endif
       sleep_until_acquired();
       sleepers--
    fi;
    atomic { holders++; assert(holders == 1) }
    holders--;
    if
    :: as_glibc || word == SLEPT_ON ->
       atomic { got = (word == SLEPT_ON); word = FREE }
       if :: got -> wake_one() :: else fi
    :: else ->
       buffered = true;
       if :: sleepers > 0 -> wake_one() :: else fi
    fi
}

active proctype memory() {
end:
    do :: atomic { buffered -> drain() } od
}
