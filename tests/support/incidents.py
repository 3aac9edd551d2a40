"""Classic PostgreSQL incidents, provoked with nothing but SQL and pgbench."""

from dataclasses import dataclass, field

# Every incident can happen in a server with these settings.
SETTINGS = {
    "shared_preload_libraries": "pg_stat_statements",
    "max_connections": 300,
    "autovacuum": "off",
    "max_parallel_workers_per_gather": 0,
    "max_wal_size": "1GB",
    "pg_stat_statements.track": "top",
}


@dataclass(frozen=True)
class Incident:
    advice: str  # its id
    locks: str  # a regular expression for the lock, as the evidence names it
    script: str  # for pgbench
    query: str = ""  # a part of the statement that suffers most, as pg_stat_statements has it
    behind: tuple = ()  # the advice that may come before it, since SQL cannot avoid those locks
    setup: str = ""
    relation: str = ""
    held: str = ""  # runs in a transaction that stays open during the load
    meanwhile: str = "select pg_current_xact_id()"  # runs in another session after that
    clients: int = 32
    protocol: str = "prepared"
    settings: dict = field(default_factory=dict)
    variant: str = ""  # tells apart the incidents that earn the same advice
    culprit: bool = False  # the evidence names the session that ran `held`


INCIDENTS = (
    Incident(
        "fast_path_overflow",
        "LockManager",
        setup="""
            create table events (id int primary key, a int, b int) partition by hash (id);
            select format('create table events_%s partition of events
                           for values with (modulus 100, remainder %s)', n, n)
            from generate_series(0, 99) n \\gexec
            create index on events (a);
            create index on events (b);""",
        script="select count(*) from events where a = 1",
        query="select count(*) from events",
    ),
    Incident(
        "hot_lock_partition",
        "LockManager",
        script="select count(pg_try_advisory_lock_shared(7) and pg_advisory_unlock_shared(7)) "
        "from generate_series(1, 5000)",
        query="select count(pg_try_advisory_lock_shared",
    ),
    Incident(
        "subtransaction_overflow",
        "Subtrans.*",
        setup="create table ledger (n int)",
        held="""do $$ begin for n in 1..150000 loop
                    begin insert into ledger values (n * 7919 % 150001);
                    exception when others then null; end;
                end loop; end $$""",
        script="select count(*) from ledger",
        query="select count(*) from ledger",
        culprit=True,
    ),
    Incident(
        "subtransaction_rate",
        "Subtrans.*",
        script="""do $$ begin for n in 1..50 loop
                      begin perform pg_logical_emit_message(true, 'p', 'x');
                      exception when others then null; end;
                  end loop; end $$""",
        query="do $$ begin for n in",
        behind=("transaction_ids", "wal_flush", "wal_insertion"),
        protocol="simple",
    ),
    Incident(
        "multixact",
        "MultiXact.*",
        setup="create table parents as select generate_series(1, 20000) id, 0 n",
        # As a foreign key's check does. Each update then makes a MultiXact that readers look up.
        held="select count(*) from (select from parents for key share) locked",
        meanwhile="""do $$ declare place tid; begin for place in select ctid from parents loop
                         update parents set n = 1 where ctid = place; commit;
                     end loop; end $$""",
        script="select count(*) from parents",
        query="select count(*) from parents",
    ),
    Incident(
        "wal_insertion",
        "WALInsert",
        script="select count(pg_logical_emit_message(false, 'p', 'x')) "
        "from generate_series(1, 5000)",
        query="select count(pg_logical_emit_message",
        settings={"wal_buffers": "128MB"},
    ),
    Incident(
        "wal_flush",
        "WALWrite",
        script="select pg_logical_emit_message(true, 'p', 'x')",
        query="select pg_logical_emit_message",
        # The delay stands in for a slow disk: the flusher sleeps with the lock held.
        settings={"fsync": "on", "commit_delay": 5000, "commit_siblings": 0},
    ),
    Incident(
        "wal_buffers",
        "WALWrite|WALBufMapping",
        script="select pg_logical_emit_message(false, 'p', repeat('x', 100000))",
        query="select pg_logical_emit_message",
        behind=("wal_insertion",),
        clients=8,
        settings={"wal_buffers": "32kB"},
    ),
    Incident(
        "hot_index_page",
        "BufferContent",
        # The entries are much wider than the rows, or growing the table would be as bad.
        setup="""create unlogged table readings (taken timestamptz default clock_timestamp());
                 select format('create index readings_taken on readings (taken%s)',
                               repeat(', taken', 15)) \\gexec""",
        script="insert into readings select from generate_series(1, 200)",
        query="insert into readings",
        relation="readings_taken",
    ),
    Incident(
        "hot_page",
        "BufferContent",
        setup="create sequence tickets",
        script="select count(nextval('tickets')) from generate_series(1, 5000)",
        query="select count(nextval",
        relation="tickets",
    ),
    Incident(
        "buffer_mapping",
        "BufferMapping",
        setup="""create unlogged table wide with (fillfactor = 10) as
                 select generate_series(1, 100000) id;
                 create index on wide (id)""",
        # From 18 on, a sequential or bitmap scan would mostly wait for the I/O workers.
        script="select count((select ctid from wide where id = n * 7919 % 100000)) "
        "from generate_series(1, 2000) n",
        query="from wide where",
        settings={"shared_buffers": "4MB", "enable_bitmapscan": "off"},
    ),
    Incident(
        "relation_extension",
        "extend",
        setup="""create unlogged table bulk (filler text) with (fillfactor = 10);
                 alter table bulk alter filler set storage plain""",
        script="insert into bulk select repeat('x', 500) from generate_series(1, 50)",
        query="insert into bulk",
        relation="bulk",
    ),
    Incident(
        "proc_array",
        "ProcArray.*",
        # Like a snapshot, this function reads the list of sessions, but it does little else.
        script="select count(pg_stat_get_backend_wait_event(id)), pg_current_xact_id() "
        "from pg_stat_get_backend_idset() id, generate_series(1, 2000)",
        query="select count(pg_stat_get_backend_wait_event",
    ),
    Incident(
        "transaction_ids",
        "XidGen",
        script="select count(pg_xact_status(id)) "
        "from pg_current_xact_id() id, generate_series(1, 5000)",
        query="select count(pg_xact_status",
    ),
    Incident(
        "transaction_status",
        "Xact.*",
        setup="""do $$ begin for n in 1..1000 loop
                     perform pg_current_xact_id(); commit;
                 end loop; end $$""",
        script="""select count(pg_xact_status(id)), pg_current_xact_id()
                  from (select generate_series(1000, 1100)::text::xid8 id offset 0) ids,
                       generate_series(1, 50)""",
        query="select count(pg_xact_status",
        behind=("transaction_ids",),
    ),
    Incident(
        "pg_stat_statements",
        "pg_stat_statements",
        # No two statements are alike, so there is no query to name.
        script="\\set n random(1, 1000000000)\nset app.key:n = 1",
        protocol="simple",
        settings={"pg_stat_statements.max": 100},
    ),
    Incident(
        "pg_stat_statements_entry",
        "a lock in pgss_store",
        script="do $$ begin for n in 1..1000 loop perform; end loop; end $$",
        query="do $$ begin for n in",
        clients=64,
        protocol="simple",
        settings={"pg_stat_statements.track": "all"},
    ),
    Incident(
        "spinlock_preemption",
        r"XLOG Ctl\+0x[0-9a-f]+",
        script="select count(pg_current_wal_insert_lsn()) from generate_series(1, 20000)",
        query="select count(pg_current_wal_insert_lsn",
    ),
    Incident(
        "row_lock",
        "transactionid|tuple",
        setup="create table counter as select 0 n",
        script="begin;\nupdate counter set n = n + 1;\nselect pg_sleep(0.02);\ncommit;",
        query="update counter",
        clients=8,
    ),
    Incident(
        "table_lock",
        "relation",
        setup="create table shelf (n int)",
        script="begin;\nlock table shelf;\nselect pg_sleep(0.05);\ncommit;",
        query="lock table shelf",
        relation="shelf",
        clients=4,
        protocol="simple",  # pg_stat_statements clears the id of a prepared LOCK
    ),
    Incident(
        "hot_index_page",
        "BufferContent",
        variant="_of_gist",
        setup="""create unlogged table spots (place point);
                 create index spots_place on spots using gist (place)""",
        script="insert into spots select point(1, 1) * point(extract(epoch from clock_timestamp()), 0) "
        "from generate_series(1, 200)",
        query="insert into spots",
        relation="spots_place",
    ),
    Incident(
        "advisory_lock",
        "advisory",
        script="select pg_advisory_xact_lock(7), pg_sleep(0.01)",
        query="select pg_advisory_xact_lock",
        clients=10,
    ),
    Incident(
        "notify",
        "object",
        script="select pg_notify('jobs', ''), pg_logical_emit_message(true, 'p', 'x')",
        query="select pg_notify",
        clients=30,
        settings={"fsync": "on", "commit_delay": 5000, "commit_siblings": 0},
    ),
)
BY_ADVICE = {incident.advice + incident.variant: incident for incident in INCIDENTS}


def prepare(server, incident):
    sql = f"create extension if not exists pg_stat_statements;\n{incident.setup}"
    server.client("psql", "-Xq", "--set=ON_ERROR_STOP=1", input=sql)


def load_command(server, incident, seconds):
    options = [f"--client={incident.clients}", "--jobs=2", f"--protocol={incident.protocol}"]
    return server.pgbench_command(*options, f"--time={seconds}", script=incident.script)
