/*
 * interpose/hosts/pthread/mutex_word.c beside glibc's own waiters, on one futex word.
 *
 * The same steps serve a mutex, its relock after a condition wait, and glibc's own locks.
 * A backend only chooses when to try and when to sleep, so it is modelled as any sequence of the
 * two. A lost wake-up leaves a thread asleep for ever, which SPIN reports as an invalid end state.
 * With SHARED, one waiter may die, but not between its wake-up and its next swap: glibc's own
 * waiters have that window too. Each BUG_ macro plants a mistake that the tests expect to be found.
 */
#define THREADS 3
#define ROUNDS 2
#define RESERVER 1
#define FREE 0
#define HELD 1
#define SLEPT_ON 2

mtype = {ASLEEP, WOKEN, CHANGED, INTERRUPTED, TIMED_OUT, KILLED};

byte word;
byte holders;
mtype outcome[THREADS]; /* of each thread's futex wait; 0 outside one */
bool somebody_died;

/* The threads are alike, so the first stands for any of them. */
#define MAY_DIE (SHARED && _pid == 0 && !somebody_died)

inline swap(value) {
    atomic { got = (word == FREE); word = value; woken = false }
}

inline compare_and_swap(value) {
#ifdef BUG_TEST_THEN_SET
    got = (word == FREE);
    if :: got -> word = value :: else fi
#else
    atomic { got = (word == FREE); if :: got -> word = value :: else fi }
#endif
}

inline futex_sleep() {
    atomic { outcome[_pid] = (word == SLEPT_ON -> ASLEEP : CHANGED) }
    atomic {
        if
        :: outcome[_pid] != ASLEEP
        :: outcome[_pid] == ASLEEP && timed -> outcome[_pid] = TIMED_OUT
        fi;
        woken = (outcome[_pid] == WOKEN);
        if
        :: outcome[_pid] == KILLED -> goto dead
        :: outcome[_pid] == TIMED_OUT -> outcome[_pid] = 0; goto next_round
        :: else -> outcome[_pid] = 0
        fi
    }
}

inline end_a_sleep(cause) {
    if
    :: outcome[0] == ASLEEP -> outcome[0] = cause
    :: outcome[1] == ASLEEP -> outcome[1] = cause
    :: outcome[2] == ASLEEP -> outcome[2] = cause
    :: else
    fi
}

inline wait_as_glibc() {
    do
    :: swap(SLEPT_ON);
       if :: got -> break :: else -> futex_sleep() fi
    od
}

inline sleep_on_word() {
    swap(SLEPT_ON);
    if
    :: got
    :: else ->
       futex_sleep();
#ifndef BUG_SHARED_WAITER_SPINS
       if :: SHARED -> swap(SLEPT_ON) :: else fi
#endif
    fi
}

inline wait_as_backend() {
    do
    :: got -> break
#ifdef BUG_WOKEN_FORGETS_MARK
    :: !got -> compare_and_swap(HELD)
#else
    :: !got -> compare_and_swap((woken -> SLEPT_ON : HELD))
#endif
#ifdef BUG_SWAP_FORGETS_MARK
    :: !got -> swap(HELD)
#else
    :: !got -> swap(SLEPT_ON)
#endif
    :: !got -> sleep_on_word()
#ifdef BUG_TIMES_OUT_SPINNING
    :: !got && timed -> goto next_round
#endif
    :: atomic { !got && MAY_DIE -> somebody_died = true; goto dead }
    od
}

active[THREADS] proctype thread() {
    byte round;
    bool got, woken, timed, must_wake;
    do
    :: round == ROUNDS -> break
    :: else ->
       if
       :: compare_and_swap(HELD)
       :: skip /* the mutex is reserved, so it goes straight to the backend */
       :: swap(SLEPT_ON) /* glibc's relock after a condition wait */
       fi;
       if
       :: got
       :: else ->
          if :: timed = true :: timed = false fi;
          if :: wait_as_glibc() :: wait_as_backend() fi
       fi;
       atomic { holders++; assert(holders == 1); woken = false; timed = false }
       atomic { holders--; must_wake = (word > HELD); word = FREE }
       /* It may try the reserver first, and has to try the rest if that one was not asleep. */
       atomic {
           if
           :: must_wake && outcome[RESERVER] == ASLEEP -> outcome[RESERVER] = WOKEN; must_wake = false
#ifdef BUG_WAKES_ONLY_RESERVER
           :: must_wake = false
#endif
           :: skip
           fi
       }
       atomic { if :: must_wake -> end_a_sleep(WOKEN) :: else fi; must_wake = false }
next_round:
       atomic { round++; got = false; woken = false; timed = false }
    od;
dead:
    skip
}

/* Signals come at any time, or never. */
active proctype signals() {
    do
    :: atomic { end_a_sleep(INTERRUPTED) }
    :: atomic { SHARED && !somebody_died && outcome[0] == ASLEEP ->
                somebody_died = true; outcome[0] = KILLED }
    :: break
    od
}
