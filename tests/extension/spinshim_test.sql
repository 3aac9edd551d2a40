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
