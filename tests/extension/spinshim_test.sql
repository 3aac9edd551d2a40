-- Run by psql with the variable `library` set to the path of the built spinshim_test.c.

create function pound_spinlock(times integer default 50000) returns void
    as :'library' language c strict;

create function stick_on_spinlock() returns void
    as :'library' language c;

-- These three share one lock.
create function hold_spinlock(milliseconds integer) returns void
    as :'library' language c strict;
create function spinlock_is_held() returns boolean
    as :'library' language c;
create function count_under_spinlock(times integer) returns bigint
    as :'library' language c strict;

-- `lock` is an index into MainLWLockArray. A holder stays until its file "held" is removed.
create function hold_lwlock(lock integer, exclusive boolean) returns void
    as :'library' language c strict;
create function hold_many_lwlocks(lock integer, others integer) returns void
    as :'library' language c strict;
create function hog_lwlock(lock integer, milliseconds integer) returns void
    as :'library' language c strict;
create function take_lwlock(lock integer, exclusive boolean) returns bigint
    as :'library' language c strict;
create function fail_holding_lwlock(lock integer) returns void
    as :'library' language c strict;
create function count_under_lwlock(lock integer, times integer) returns bigint
    as :'library' language c strict;
create function use_named_lwlock(hold boolean) returns void
    as :'library' language c strict;

create function hold_buffer(relation regclass, block integer) returns void
    as :'library' language c strict;

-- The index of the first lock of the lock manager's 16. The buffer mapping's 128 lie before it.
create function lock_manager_offset() returns integer
    as :'library' language c;

create function sleep_as_extension(event integer) returns void
    as :'library' language c strict;
create function wake_sleeper(pid integer) returns void
    as :'library' language c strict;
