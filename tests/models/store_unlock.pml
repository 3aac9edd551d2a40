/*
 * interpose/hosts/pthread/store_unlock.h: an unlocker looks at the word, and later stores FREE.
 *
 * A sleeper's timer would hide any lost wake-up from the checker. So here it fires only for a
 * thread that marked the word while an unlocker stood between its look and its store. That no
 * thread hangs shows that only such a thread ever has to wait for its timer. Thread 0 sleeps as
 * glibc does, and a spinner among the others can take the word without marking it.
 */
#define THREADS 4
#define FREE 0
#define HELD 1
#define SLEPT_ON 2

byte word, holders;
bool about_to_store;
bool asleep[THREADS], raced[THREADS];

inline wake_one() {
    atomic {
        if
        :: asleep[0] -> asleep[0] = false
        :: asleep[1] -> asleep[1] = false
        :: asleep[2] -> asleep[2] = false
        :: asleep[3] -> asleep[3] = false
        :: else
        fi
    }
}

inline sleep_once() {
    atomic { got = (word == FREE); word = SLEPT_ON; raced[_pid] = about_to_store }
    if
    :: got
    :: else ->
       atomic { slept = (word == SLEPT_ON); asleep[_pid] = slept }
       if
       :: !asleep[_pid]
#ifndef BUG_NO_TIMER
       :: atomic { asleep[_pid] && raced[_pid] && word != SLEPT_ON -> asleep[_pid] = false }
#endif
       fi;
#ifdef BUG_TRUSTS_A_LOST_MARK
       marks = slept
#else
       marks = true
#endif
    fi
}

active[THREADS] proctype thread() {
    bool got, slept, marks;
    do
    :: atomic {
           got = (word == FREE);
           if :: got -> word = (marks -> SLEPT_ON : HELD) :: else fi
       }
       if :: got -> break :: else -> sleep_once() fi;
       do :: !got && _pid == 0 -> sleep_once() :: else -> break od;
       if :: got -> break :: else fi
    od;
    atomic { holders++; assert(holders == 1) }
    holders--;
    atomic { about_to_store = (word == HELD) }
    if
    :: about_to_store -> atomic { word = FREE; about_to_store = false }
    :: else ->
       atomic { got = (word == SLEPT_ON); word = FREE }
       if :: got -> wake_one() :: else fi
    fi
}
