/*
 * backends/queue.c with ticket.c (TICKET), or node.c and cna.c (MCS, CNA), in front of a lock whose
 * release wakes nobody. Every access to shared memory is a step of its own.
 *
 * A waiter may time out and leave from any place. With DEATH, one may die at any step at which it
 * does not hold the lock. Naps end by themselves, so a waiter simply blocks until it is the head.
 * It sees a stall when nothing else can move, and a stall must have a cause: a death or, where cna
 * reorders the line, a time-out. Each BUG_ macro plants a mistake for the tests to find.
 */
#define NODES 4
#define GONE 1
#define LONGEST_STREAK 1
#define NODE(name) ((name) % NODES)
#define NUMA_NODE(name) ((NUMA_NODES >> NODE(name)) & 1)

bool locked, somebody_died, somebody_timed_out;
byte holders;
byte victim = NODES;

#if TICKET
byte next_ticket, serving;

#define IS_HEAD (serving >= mine)
#define EXCUSED somebody_died

inline join() {
    atomic { mine = next_ticket; next_ticket++ }
}

inline leave() {
#ifdef BUG_LEAVER_MOVES_LINE_BACK
    serving = mine + 1
#else
    atomic { if :: serving <= mine -> serving = mine + 1 :: else fi }
#endif
}

#else
byte tail, remote_first, remote_last, streak;
byte link_name[NODES], link_successor[NODES], granted[NODES];

#define IS_HEAD (granted[_pid] >= mine)
#define EXCUSED (somebody_died || (CNA && somebody_timed_out))

inline successor_of(name, result) {
    result = (link_name[NODE(name)] == name && link_successor[NODE(name)] != GONE
              -> link_successor[NODE(name)] : 0)
}

inline relink(name, from, to) {
    d_step {
        done = (link_name[NODE(name)] == name && link_successor[NODE(name)] == from);
        if :: done -> link_successor[NODE(name)] = to :: else fi
    }
}

inline grant(name) {
    d_step { if :: name != 0 && granted[NODE(name)] == name - 1 -> granted[NODE(name)] = name :: else fi }
}

inline replace_tail(name) {
    d_step { if :: tail == mine -> tail = name :: else fi }
}

inline join() {
    d_step { mine = (round + 1) * NODES + _pid; granted[_pid] = mine - 1 }
    d_step { link_name[_pid] = mine; link_successor[_pid] = 0 }
    d_step { other = tail; tail = mine }
    if :: other != 0 -> relink(other, 0, mine) :: else fi;
#ifdef BUG_JOINS_BEHIND_LEAVER
    done = (other != 0);
#endif
    d_step { if :: !done -> granted[_pid] = mine :: else fi; other = 0; done = false }
}

inline close() {
    successor_of(mine, successor);
    relink(mine, successor, GONE);
#ifndef BUG_MISSES_LATE_SUCCESSOR
    if :: done :: else -> successor_of(mine, successor); relink(mine, successor, GONE) fi
#endif
}

inline node_leave() {
    close();
    if :: successor != 0 -> grant(successor) :: else -> replace_tail(0) fi
}

inline link_or_grant(name, follower) {
#ifdef BUG_LINKS_TO_NO_NODE
    relink(name, 0, follower);
#else
    if :: name == 0 -> done = false :: else -> relink(name, 0, follower) fi;
#endif
    if :: done :: else -> grant(follower) fi
}

/* Leaves the local waiter, or 0, in `next`. */
inline take_local() {
    next = successor;
    do
    :: next != 0 && NUMA_NODE(next) != NUMA_NODE(mine) ->
       skipped = next; successor_of(skipped, next)
    :: else -> break
    od;
    if
    :: next == 0 || skipped == 0
    :: else ->
       relink(skipped, next, 0);
       if
       :: !done -> next = 0
       :: else ->
          d_step { other = remote_last; remote_last = skipped }
          if
          :: other != 0 -> link_or_grant(other, successor)
          :: else -> d_step { other = remote_first; remote_first = successor }; grant(other)
          fi
       fi
    fi;
    d_step { other = 0; skipped = 0 }
}

/* Leaves the new head, or 0, in `next`. */
inline bring_back_remote() {
#ifndef BUG_FORGETS_REMOTE_QUEUE
    if
    :: remote_first != 0 ->
       d_step { other = remote_last; remote_last = 0 }
       d_step { next = remote_first; remote_first = 0 }
    :: else
    fi;
#endif
    if :: successor == 0 -> replace_tail(other) :: else -> link_or_grant(other, successor) fi
}

inline leave() {
    if
    :: !CNA -> node_leave()
    :: CNA && granted[_pid] != mine ->
       node_leave();
       if :: tail == 0 -> successor = 0; bring_back_remote(); grant(next) :: else fi
    :: else ->
       close();
       if :: streak < LONGEST_STREAK -> take_local() :: else fi;
       streak = (next != 0 && remote_first != 0 -> 1 : 0);
       if :: next == 0 -> bring_back_remote() :: else fi;
       grant(next)
    fi
}
#endif

inline acquire() {
#ifdef BUG_HEAD_OWNS_LOCK
    locked = true; holding = true
#else
    atomic { !locked -> locked = true; holding = true }
#endif
}

active[WAITERS] proctype waiter() {
    byte round, mine, other, successor, next, skipped;
    bool done, holding, impatient;
    {
        do
        :: round == (_pid < REPEATERS -> 2 : 1) -> break
        :: else ->
           if :: TIME_OUTS -> impatient = true :: skip fi;
           join();
           if
           :: IS_HEAD -> acquire()
           :: atomic { impatient -> somebody_timed_out = true }
#ifndef BUG_WAITS_FOR_THE_DEAD
           :: timeout -> assert(EXCUSED); acquire()
#endif
           fi;
           atomic { holders = holders + holding; assert(holders <= 1) }
           leave();
           d_step {
               if :: holding -> holders--; locked = false :: else fi;
               round++;
               mine = 0; other = 0; successor = 0; next = 0;
               done = false; holding = false; impatient = false
           }
        od
    } unless { _pid == victim && !holding -> somebody_died = true }
}

#if DEATH
active proctype killer() {
    if :: victim = 0 :: victim = 1 :: victim = 2 :: skip fi
}
#endif
