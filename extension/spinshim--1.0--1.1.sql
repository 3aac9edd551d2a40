\echo Use "ALTER EXTENSION spinshim UPDATE" to load this file. \quit

-- The columns of these functions are in the order in which blockers.c puts them.

-- A row with a time of deadlock is one of its members, and its depth is its place in the cycle.
CREATE FUNCTION spinshim_blocking_rows(
    OUT deadlock timestamptz, OUT pid integer, OUT name text, OUT backend_type text,
    OUT dbid oid, OUT userid oid, OUT state text,
    OUT queryid bigint, OUT several_statements boolean, OUT last_queryid bigint,
    OUT depth bigint, OUT waiter_pid integer, OUT waiter_queryid bigint,
    OUT lock text, OUT mode text, OUT reldbid oid, OUT relid oid, OUT object text,
    OUT waits bigint, OUT waiting bigint, OUT blamed_ms float8, OUT last_seen timestamptz)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION spinshim_stall_rows(
    OUT began timestamptz, OUT wait_ms float8, OUT pid integer, OUT kind text, OUT lock text,
    OUT mode text, OUT reldbid oid, OUT relfilenode oid, OUT relid oid, OUT object text,
    OUT dbid oid, OUT userid oid, OUT queryid bigint, OUT holder_pid integer)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C;

-- A root's state is the one in which it caused most waiting, and its lock is the nearest waiter's.
CREATE VIEW spinshim_blockers AS
    SELECT pid, CASE WHEN pid IS NULL THEN name END AS gid,
           CASE WHEN pid IS NOT NULL THEN name END AS application_name,
           backend_type, dbid, userid, state, queryid, several_statements, last_queryid,
           spinshim_regclass(reldbid, NULL, relid) AS relation, lock, mode, object,
           waits, waiting, blamed_ms, last_seen, s.query
    FROM (SELECT DISTINCT ON (pid, name, queryid)
                 pid, name, queryid, backend_type, dbid, userid, reldbid, relid, lock, mode, object,
                 first_value(state) OVER by_state AS state,
                 first_value(last_queryid) OVER by_state AS last_queryid,
                 bool_or(several_statements) OVER root AS several_statements,
                 (sum(waits) OVER root)::bigint AS waits,
                 (sum(waiting) OVER root)::bigint AS waiting,
                 sum(blamed_ms) OVER root AS blamed_ms, max(last_seen) OVER root AS last_seen
          FROM (SELECT *, sum(blamed_ms) OVER (PARTITION BY pid, name, queryid, state) AS state_ms
                FROM spinshim_blocking_rows() WHERE deadlock IS NULL) r
          WINDOW root AS (PARTITION BY pid, name, queryid),
                 by_state AS (root ORDER BY state_ms DESC, r.blamed_ms DESC)
          ORDER BY pid, name, queryid, depth, r.blamed_ms DESC) b
    LEFT JOIN spinshim_statements() s USING (queryid, dbid, userid)
    ORDER BY blamed_ms DESC;

CREATE VIEW spinshim_deadlocks AS
    SELECT deadlock AS detected, depth AS member, waiter_pid AS pid, waiter_queryid AS queryid,
           lock, mode, spinshim_regclass(reldbid, NULL, relid) AS relation, object
    FROM spinshim_blocking_rows() WHERE deadlock IS NOT NULL
    ORDER BY detected DESC, member;

-- A stall that is on its way to its ring can be there twice.
CREATE VIEW spinshim_stalls AS
    SELECT DISTINCT ON (began, pid)
           began, wait_ms, pid, kind, lock, mode,
           spinshim_regclass(reldbid, relfilenode, relid) AS relation, object,
           dbid, userid, queryid, holder_pid
    FROM spinshim_stall_rows()
    ORDER BY began DESC, pid, wait_ms DESC;

REVOKE ALL ON FUNCTION spinshim_blocking_rows, spinshim_stall_rows FROM PUBLIC;
GRANT EXECUTE ON FUNCTION spinshim_blocking_rows, spinshim_stall_rows TO pg_read_all_stats;
GRANT SELECT ON spinshim_blockers, spinshim_deadlocks, spinshim_stalls TO pg_read_all_stats;
