/*
 * backends/adaptive/parking.c, without the time-out that stands behind it. A waiter that is left
 * parked when all others have gone shows as an invalid end state.
 *
 * Time is any of two values, so that leases may be equal or differ, and any lease may look expired
 * to any waiter. Each BUG_ macro plants a mistake that the tests expect to be found.
 */
#define WAITERS 3
#define ROUNDS 2
#define PARKED 1

byte word;
bool asleep[WAITERS], woken[WAITERS];

inline replace(old, new) {
    d_step { done = (word == old); if :: done -> word = new :: else fi }
}

inline read_clock() {
    if :: lease = 2 :: lease = 4 fi
}

inline wake(i) {
    asleep[i] = false; woken[i] = true; done = true
}

inline wake_one() {
    atomic {
        if
        :: asleep[0] -> wake(0)
        :: asleep[1] -> wake(1)
        :: asleep[2] -> wake(2)
        :: else -> done = false
        fi
    }
}

inline become_watcher() {
    do
    :: atomic { seen = word; read_clock() }
       if
       :: true -> /* there is no lease, or it has expired */
#ifdef BUG_TAKE_OVER_FORGETS_PARKED
          replace(seen, lease);
#else
          replace(seen, (lease | (seen & PARKED)));
#endif
          if :: done -> break :: else fi
       :: seen != 0 ->
          if :: seen & PARKED -> done = true :: else -> replace(seen, (seen | PARKED)) fi;
          atomic { asleep[_pid] = (done && word == (seen | PARKED)) }
          !asleep[_pid];
          if
          :: woken[_pid] ->
#ifdef BUG_WATCHER_FORGETS_PARKED
             d_step { woken[_pid] = false; word = lease }
#else
             d_step { woken[_pid] = false; word = lease | PARKED }
#endif
             break
          :: else
          fi
       fi
    od
}

inline leave() {
    replace(lease, 0);
    if
    :: !done && word == (lease | PARKED) ->
       wake_one();
       if
       :: !done ->
          replace((lease | PARKED), 0);
#ifndef BUG_MISSES_LATE_PARKER
          if :: done -> wake_one() :: else fi
#endif
       :: else
       fi
    :: else
    fi
}

active[WAITERS] proctype waiter() {
    byte round, seen, lease;
    bool done;
    do
    :: round == ROUNDS -> break
    :: else ->
       become_watcher();
       seen = 0;
       leave();
       d_step { round++; lease = 0; done = false }
    od
}

/* Signals come at any time, or never. */
active proctype signals() {
    do
    :: atomic { asleep[0] -> asleep[0] = false }
    :: break
    od
}
