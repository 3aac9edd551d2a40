\echo Use "CREATE EXTENSION spinshim" to load this file. \quit

-- The columns of these functions are in the order in which views.c puts them.

CREATE FUNCTION spinshim_site_rows(
    OUT kind text, OUT lock text, OUT function text, OUT location text,
    OUT waits bigint, OUT wait_ms float8, OUT blamed_ms float8)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION spinshim_query_rows(
    OUT queryid bigint, OUT dbid oid, OUT userid oid,
    OUT waits bigint, OUT wait_ms float8, OUT lock text, OUT blamed_ms float8, OUT blamed_lock text)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION spinshim_relation_rows(
    by_block boolean,
    OUT dbid oid, OUT relfilenode oid, OUT relid oid, OUT fork text, OUT block bigint,
    OUT lock text, OUT waits bigint, OUT wait_ms float8)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION spinshim_wait_rows(
    OUT pid integer, OUT kind text, OUT lock text, OUT mode text, OUT instance bigint,
    OUT function text, OUT queryid bigint, OUT dbid oid, OUT relfilenode oid, OUT relid oid,
    OUT wait_ms float8,
    OUT holder_pids integer[], OUT holder_functions text[], OUT holder_queryids bigint[])
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION spinshim_advice_rows(
    OUT id text, OUT advice text, OUT evidence text, OUT lock text, OUT wait_ms float8,
    OUT queryid bigint, OUT holder_queryid bigint, OUT dbid oid, OUT relfilenode oid, OUT relid oid)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION spinshim_info_rows(
    OUT name text, OUT file text, OUT whole_server boolean, OUT since timestamptz,
    OUT rules text[], OUT dropped_waits bigint)
RETURNS SETOF record AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION spinshim_reset() RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION spinshim_set(backend text, kind text DEFAULT NULL, site text DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;

-- NULL for a relation of another database, and for one that was dropped or rewritten since.
CREATE FUNCTION spinshim_regclass(dbid oid, relfilenode oid, relid oid) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        (SELECT c.oid::regclass FROM pg_class c WHERE c.oid = $3),
        (SELECT found FROM pg_tablespace t, pg_filenode_relation(t.oid, $2) found
         WHERE found IS NOT NULL AND (t.spcname = 'pg_global') = ($1 = 0) LIMIT 1))
    WHERE $1 IN (0, (SELECT d.oid FROM pg_database d WHERE d.datname = current_database()))
$$;

-- pg_stat_statements may be missing, not preloaded, in any schema, or created later.
CREATE FUNCTION spinshim_statements(
    OUT queryid bigint, OUT dbid oid, OUT userid oid, OUT calls bigint, OUT query text)
RETURNS SETOF record LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home regnamespace := (SELECT extnamespace FROM pg_extension
                          WHERE extname = 'pg_stat_statements');
BEGIN
    IF home IS NOT NULL THEN
        RETURN QUERY EXECUTE format(
            'SELECT queryid, dbid, userid, sum(calls)::bigint, min(query)
             FROM %s.pg_stat_statements GROUP BY 1, 2, 3', home);
    ELSE
        RAISE NOTICE 'queries have no text: pg_stat_statements is not created in this database'
            USING HINT = 'While a query runs, pg_stat_activity has its text beside its query_id.';
    END IF;
EXCEPTION WHEN object_not_in_prerequisite_state OR insufficient_privilege THEN
    RAISE NOTICE 'queries have no text: %', SQLERRM;
END
$$;

CREATE VIEW spinshim_sites AS
    SELECT kind, lock, function, location, sum(waits)::bigint AS waits, sum(wait_ms) AS wait_ms,
           sum(blamed_ms) AS blamed_ms
    FROM spinshim_site_rows()
    GROUP BY kind, lock, function, location
    ORDER BY wait_ms DESC, blamed_ms DESC NULLS LAST;

CREATE VIEW spinshim_queries AS
    SELECT q.*, s.calls, s.query
    FROM spinshim_query_rows() q LEFT JOIN spinshim_statements() s USING (queryid, dbid, userid)
    ORDER BY q.wait_ms DESC, q.blamed_ms DESC;

CREATE VIEW spinshim_relations AS
    SELECT spinshim_regclass(dbid, relfilenode, relid) AS relation,
           fork, lock, waits, wait_ms, dbid, relfilenode, relid
    FROM spinshim_relation_rows(false);

CREATE VIEW spinshim_blocks AS
    SELECT spinshim_regclass(dbid, relfilenode, relid) AS relation,
           fork, block, lock, waits, wait_ms, dbid, relfilenode, relid
    FROM spinshim_relation_rows(true);

CREATE VIEW spinshim_waits AS
    SELECT pid, kind, lock, mode, instance, function, queryid,
           spinshim_regclass(dbid, relfilenode, relid) AS relation, wait_ms,
           CASE WHEN kind = 'pg_lock' THEN pg_catalog.pg_blocking_pids(pid) ELSE holder_pids END
               AS holder_pids,
           holder_functions, holder_queryids
    FROM spinshim_wait_rows()
    ORDER BY wait_ms DESC;

CREATE VIEW spinshim_advice AS
    SELECT id, advice, evidence, lock, wait_ms, queryid, holder_queryid,
           spinshim_regclass(dbid, relfilenode, relid) AS relation
    FROM spinshim_advice_rows();

CREATE VIEW spinshim_info AS SELECT * FROM spinshim_info_rows();

REVOKE ALL ON FUNCTION
    spinshim_site_rows, spinshim_query_rows, spinshim_relation_rows, spinshim_wait_rows,
    spinshim_advice_rows, spinshim_info_rows, spinshim_regclass, spinshim_statements,
    spinshim_reset, spinshim_set
FROM PUBLIC;

GRANT EXECUTE ON FUNCTION
    spinshim_site_rows, spinshim_query_rows, spinshim_relation_rows, spinshim_wait_rows,
    spinshim_advice_rows, spinshim_info_rows, spinshim_regclass, spinshim_statements
TO pg_read_all_stats;

GRANT SELECT ON
    spinshim_sites, spinshim_queries, spinshim_relations, spinshim_blocks, spinshim_waits,
    spinshim_advice, spinshim_info
TO pg_read_all_stats;
