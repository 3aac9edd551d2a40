/* Lock names are those of pg_stat_activity. docs/postgresql.md lists the ids. */
#include "profile/analysis/advice_table.h"

#include "profile/analysis/sums.h"

#define LWLOCKS (1U << KIND_LWLOCK)
#define HEAVYWEIGHT (1U << KIND_PG_LOCK)
#define ANY_KIND UINT32_MAX
#define SPINLOCKS (1U << KIND_S_LOCK | 1U << KIND_SPIN_DELAY)

/* A commit takes milliseconds, so a longer wait for a row or a table is for something else. */
#define LONGER_THAN_A_COMMIT_NS 250000000
/* Every queue for a row, and every new transaction id, passes through the lock table too. */
#define MORE_THAN_A_SIDE_EFFECT 0.25

#define END_IDLE_BLOCKERS \
    "If the blocker is idle, idle_in_transaction_session_timeout would end it."

const struct advice_row advice_table[] = {
    {.id = "hot_lock_partition",
     .kinds = LWLOCKS,
     .locks = {"LockManager"},
     .least_share = MORE_THAN_A_SIDE_EFFECT,
     .one_partition = true,
     .cause = "One partition of the lock table has nearly all of this waiting, so sessions take "
              "one heavyweight lock over and over: an advisory lock, or a relation that misses "
              "the fast path.",
     .cures = {{0, "Take that lock less often, or spread the work over more keys."}}},
    {.id = "advisory_lock_rate",
     .kinds = LWLOCKS,
     .locks = {"LockManager"},
     .functions = {"*advisory*"},
     .least_share = MORE_THAN_A_SIDE_EFFECT,
     .cause = "Sessions take and release advisory locks at a high rate, and each of those goes "
              "through the shared lock table.",
     .cures = {{0, "Take fewer of them, such as one for a whole batch, or run fewer sessions at "
                   "once."}}},
    {.id = "fast_path_overflow",
     .kinds = LWLOCKS,
     .locks = {"LockManager"},
     .least_share = MORE_THAN_A_SIDE_EFFECT,
     /* Each new transaction or subtransaction locks its own id in the shared table. */
     .side_effect_of = {"XidGen", "Subtrans*", "*advisory*"},
     .cause = "Transactions probably lock more tables and indexes than fit a session's fast-path "
              "slots, so the rest go through the shared lock table.",
     .cures = {{0, "This version has 16 slots: filter on the partition key so that the planner can "
                   "prune, use fewer partitions and drop unused indexes, or move to PostgreSQL 18, "
                   "which can have more."},
               {18, "Raise max_locks_per_transaction, which sets the number of slots (it needs a "
                    "restart), or filter on the partition key so that the planner can prune, and "
                    "drop unused indexes."}}},
    {.id = "subtransaction_rate",
     .kinds = LWLOCKS,
     .locks = {"Subtrans*"},
     .functions = {"SubTransSetParent", "ExtendSUBTRANS"},
     .cause = "Sessions begin subtransactions at a high rate, and each one that writes is entered "
              "in pg_subtrans.",
     .cures = {{0, "Use fewer savepoints and PL/pgSQL EXCEPTION blocks, and see whether the "
                   "driver sets a savepoint for every statement."}}},
    {.id = "subtransaction_overflow",
     .kinds = LWLOCKS,
     .locks = {"Subtrans*"},
     .blames_overflow = true,
     .cause = "A transaction probably has more than 64 subtransactions that wrote, so other "
              "sessions must look rows up in pg_subtrans.",
     .cures = {{0, "Use fewer savepoints and PL/pgSQL EXCEPTION blocks in one transaction, and "
                   "end long transactions."},
               {16, "Find it with pg_stat_get_backend_subxact(), use fewer savepoints and "
                    "PL/pgSQL EXCEPTION blocks in it, and end long transactions."},
               {17, "Find it with pg_stat_get_backend_subxact(), use fewer savepoints and "
                    "PL/pgSQL EXCEPTION blocks in it, and raise subtransaction_buffers (it needs "
                    "a restart)."}}},
    {.id = "multixact",
     .kinds = LWLOCKS,
     .locks = {"MultiXact*"},
     .cause = "Many transactions lock the same rows at once, through FOR SHARE or foreign keys to "
              "a few parent rows, and each combination of them needs a MultiXact.",
     .cures = {{0, "Lock those rows less often, keep the transactions short, and vacuum the "
                   "table."},
               {17, "Lock those rows less often, keep the transactions short, and raise "
                    "multixact_offset_buffers and multixact_member_buffers (they need a "
                    "restart)."}}},
    {.id = "wal_insertion",
     .kinds = LWLOCKS,
     .locks = {"WALInsert"},
     .cause = "Sessions queue for the eight locks under which WAL records are copied.",
     .cures = {{0, "Write fewer records (COPY, fewer indexes, unlogged tables), raise "
                   "max_wal_size for fewer full-page images, and run fewer writers at once."}}},
    {.id = "wal_flush",
     .kinds = LWLOCKS,
     .locks = {"WALWrite"},
     .functions = {"XLogFlush", "XLogBackgroundFlush", CLUE_SAMPLED},
     .cause = "Commits wait for another session's flush of the WAL.",
     .cures = {{0, "Commit larger batches, put pg_wal on storage with a faster fsync, or set "
                   "synchronous_commit = off where losing the last commits in a crash is "
                   "acceptable."}}},
    {.id = "wal_buffers",
     .kinds = LWLOCKS,
     .locks = {"WALWrite", "WALBufMapping"},
     .cause = "The WAL buffers fill up, so sessions must write old WAL out before they can add "
              "more.",
     .cures = {{0, "Raise wal_buffers (it needs a restart), or put pg_wal on faster storage."}}},
    {.id = "hot_index_page",
     .kinds = LWLOCKS,
     .locks = {"BufferContent", "Buffer*Exclusive", "BufferShared"},
     .functions = {"_bt_*", "_hash_*", "gin*", "gist*", "spg*", "brin*", CLUE_INDEX},
     .cause = "Sessions queue for the same pages of an index, typically the last leaf of one "
              "whose keys only grow.",
     .cures = {{0, "Spread the keys (hash partitions, another leading column, or a sequence with "
                   "a large CACHE), drop the index if it is unused, or run fewer writers at "
                   "once."}}},
    {.id = "hot_page",
     .kinds = LWLOCKS,
     .locks = {"BufferContent", "Buffer*Exclusive", "BufferShared"},
     .cause = "Sessions queue for the same pages of a relation.",
     .cures =
         {{0, "Spread busy rows over more pages (partitions, or a lower fillfactor and a rewrite), "
              "give a sequence a larger CACHE, or run fewer writers at once."}}},
    {.id = "buffer_mapping",
     .kinds = LWLOCKS,
     .locks = {"BufferMapping"},
     .cause = "Pages are evicted and read in again at a high rate, so the working set probably "
              "does not fit in shared_buffers.",
     .cures = {{0, "Raise shared_buffers (it needs a restart), or make the query read fewer "
                   "pages."}}},
    {.id = "relation_extension",
     .kinds = HEAVYWEIGHT,
     .locks = {"extend"},
     .cause = "Sessions queue to add pages to one relation, which only one can do at a time.",
     .cures = {{0, "Spread the inserts over partitions, run fewer writers at once, or move to "
                   "PostgreSQL 16 or later, which holds this lock for less time."},
               {16, "Load with COPY, which adds many pages at once, spread the inserts over "
                    "partitions, or run fewer writers at once."}}},
    {.id = "proc_array",
     .kinds = LWLOCKS,
     .locks = {"ProcArray*"},
     .cause = "Snapshots and commits compete for the list of sessions, which costs more with "
              "every connection.",
     .cures = {{0, "Use a connection pool to keep fewer sessions, and commit larger batches."}}},
    {.id = "transaction_ids",
     .kinds = LWLOCKS,
     .locks = {"XidGen"},
     .cause = "Sessions queue for transaction ids, which every transaction and subtransaction "
              "that writes needs.",
     .cures = {{0, "Commit larger batches, use fewer savepoints, or run fewer writers at once."}}},
    {.id = "transaction_status",
     .kinds = LWLOCKS,
     .locks = {"XactSLRU", "XactBuffer", "XactGroupUpdate"},
     .cause = "Commits and visibility checks compete for the cache of pg_xact.",
     .cures = {{0, "Commit larger batches, and vacuum sooner, so that readers find hint bits."},
               {17, "Commit larger batches, vacuum sooner, and raise transaction_buffers (it needs "
                    "a restart)."}}},
    {.id = "pg_stat_statements",
     .kinds = LWLOCKS,
     .locks = {"pg_stat_statements"},
     .cause = "pg_stat_statements keeps adding and evicting entries, because the server sees more "
              "distinct statements than pg_stat_statements.max.",
     .cures = {{0, "Raise that setting (it needs a restart), pass lists as one array parameter, "
                   "set pg_stat_statements.track_utility = off, and read the view less often."},
               {18, "Raise that setting (it needs a restart), generate fewer distinct statements, "
                    "and read the view less often."}}},
    {.id = "pg_stat_statements_entry",
     .kinds = SPINLOCKS,
     .functions = {"pg_stat_statements.c"},
     .cause = "Many sessions run the same statement, and queue to update its one entry in "
              "pg_stat_statements.",
     .cures = {{0, "Run fewer sessions at once, or do more work in each statement. As a last "
                   "resort, set pg_stat_statements.track = none for the role that runs it."}}},
    {.id = "spinlock_preemption",
     .kinds = SPINLOCKS,
     .cause = "Sessions wait for a spinlock, most likely because its holder loses the CPU to too "
              "many active sessions, or to page faults.",
     .cures = {{0, "Use a connection pool to keep the active sessions near the number of CPUs, "
                   "reserve huge pages in the kernel (the server takes them at a restart), and "
                   "compare backends with 'spinshim ab'."}}},
    {.id = "row_lock",
     .kinds = HEAVYWEIGHT,
     .locks = {"transactionid", "tuple"},
     .least_sessions = 4,
     .or_least_mean_ns = LONGER_THAN_A_COMMIT_NS,
     .cause = "Sessions wait for rows that other open transactions have changed or locked.",
     .cures = {{0, "Commit sooner, change busy rows last, and spread a counter over several "
                   "rows. " END_IDLE_BLOCKERS}}},
    {.id = "table_lock",
     .kinds = HEAVYWEIGHT,
     .locks = {"relation"},
     .cause = "Sessions wait behind a command that needs a strong lock on a table, such as ALTER "
              "TABLE, LOCK TABLE or TRUNCATE. It blocks them even while it only waits for an open "
              "transaction itself.",
     .cures =
         {{0,
           "Run such commands with a short lock_timeout, and commit at once. " END_IDLE_BLOCKERS}}},
    {.id = "advisory_lock",
     .kinds = HEAVYWEIGHT,
     .locks = {"advisory"},
     .cause = "Sessions queue for an advisory lock, which the application takes itself.",
     .cures = {{0, "Hold it for less time, spread the work over more keys, or call "
                   "pg_try_advisory_lock() and do other work when it is taken."}}},
    {.id = "notify",
     .kinds = HEAVYWEIGHT,
     .locks = {"object"},
     .functions = {"PreCommit_Notify"},
     .cause = "Transactions that ran NOTIFY commit one at a time, under one lock for the whole "
              "server.",
     .cures = {{0, "Notify once for a batch of changes, or in a transaction of its own in which "
                   "you set synchronous_commit = off."}}},
    {.id = "open_transaction",
     .kinds = HEAVYWEIGHT,
     .locks = {"virtualxid", "object"},
     .cause = "A command, such as CREATE INDEX CONCURRENTLY or a DROP, waits for another "
              "transaction to end.",
     .cures = {{0, "Keep transactions short. " END_IDLE_BLOCKERS}}},
    {.id = "synchronous_replication",
     .kinds = ANY_KIND,
     .locks = {"SyncRep"},
     .least_sessions = 4,
     .or_least_mean_ns = LONGER_THAN_A_COMMIT_NS,
     .cause = "Commits wait for a synchronous standby, which is slow or not connected.",
     .cures = {{0, "Look for it in pg_stat_replication. Mend it, take it out of "
                   "synchronous_standby_names, or set synchronous_commit = local where a commit "
                   "may be lost in a failover."}}},
    {.id = "recovery_conflict",
     .kinds = ANY_KIND,
     .locks = {"RecoveryConflict*"},
     .cause = "Replay waits for queries on this standby that still need what it must remove.",
     .cures = {{0, "Shorten those queries, set hot_standby_feedback = on, or lower "
                   "max_standby_streaming_delay so that they are cancelled sooner."}}},
    {.id = "buffer_pin",
     .kinds = ANY_KIND,
     .locks = {"BufferPin", "BufferCleanup"},
     .cause =
         "VACUUM, or replay on a standby, waits for a page that an open cursor or a slow query "
         "has pinned.",
     .cures = {{0, "Close the cursor, or end its transaction."}}},
};

const size_t advice_table_rows = sizeof advice_table / sizeof *advice_table;

_Static_assert(sizeof advice_table / sizeof *advice_table <= ADVICE_MAX, "each row may apply");
