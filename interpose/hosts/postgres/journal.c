/*
 * A journal is a hash table that is never cleared. Its lines are numbered as they are written, and
 * those from before the transaction began may be written over. A large transaction spills into
 * larger tables, which stay for the next session in the same place.
 *
 * Only the owner writes. Others read the line of a lock that is held, which does not change, so
 * nothing needs an order. All that is read from the segment is only compared or copied.
 */
#include "interpose/hosts/postgres/journal.h"

#include <string.h>

#include "interpose/platform/state.h"
#include "profile/arena.h"

enum {
    WAYS = 8,
    FIRST_LINES = 64,
    LEVELS = 3, /* each has eight times the lines of the last */
    /* The larger tables leave half of the room to the first ones. */
    SPILL_EIGHTHS = 4,
    UNSETTLED_MAX = 128,
    /* The low bits of a line's key. */
    SEVERAL = 1,
    LASTING = 2,
    FLAGS = SEVERAL | LASTING
};

struct line {
    uint32_t key;
    uint32_t number;
    uint64_t query;
};

struct journal {
    struct arena_entry entry;
    int32_t pid; /* all but `lines` are used only at the first level */
    uint32_t first;
    uint32_t next;
    int64_t transaction_start;
    struct line opening; /* of the statement that took the transaction's first lock */
    struct awaited awaited;
    struct line lines[];
};

/* A server process has one thread. */
static struct {
    struct journal *journal;
    bool has_tried;          /* to find room for it */
    int64_t statement_start; /* of the statement that `unsettled` belongs to */
    unsigned unsettled_count;
    struct line *unsettled[UNSETTLED_MAX];
} mine;

static uint32_t key_of(const struct lock_tag *tag, int mode)
{
    uint64_t words[2];
    memcpy(words, tag, sizeof words);
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)(((words[1] + (uint64_t)mode) * odd + (words[0] >> 32) + words[0]) * odd >>
                      32) |
           FLAGS;
}

static size_t lines_at(unsigned level)
{
    return (size_t)FIRST_LINES << 3 * level;
}

static struct journal *journal_of(const struct proc *proc, unsigned level, bool make)
{
    const uint64_t key = key_mix(key_of_text(level, "journal"), proc_place(proc));
    const size_t size = sizeof(struct journal) + lines_at(level) * sizeof(struct line);
    struct journal *journal = entry_find(key, size);
    if (journal || !make || (level > 0 && arena_is_over(ENTRY_JOURNAL, SPILL_EIGHTHS)))
        return journal;
    journal = entry_reserve(ENTRY_JOURNAL, size);
    return journal ? entry_publish(&journal->entry, key, size) : NULL;
}

static bool is_current(const struct journal *journal, const struct line *line)
{
    return line->key != 0 && line->number - journal->first < journal->next - journal->first;
}

static struct line *set_for(struct journal *table, unsigned level, uint32_t key)
{
    return &table->lines[(size_t)(key >> 16) * WAYS % lines_at(level)];
}

static ALWAYS_INLINE struct line *line_in(struct line *set, uint32_t key)
{
#pragma GCC unroll 8
    for (unsigned i = 0; i < WAYS; i++) {
        if ((set[i].key | FLAGS) == key)
            return &set[i];
    }
    return NULL;
}

static const struct line *find(const struct proc *proc, const struct journal *journal, uint32_t key)
{
    struct journal *table;
    for (unsigned level = 0; level < LEVELS && (table = journal_of(proc, level, false)); level++) {
        const struct line *line = line_in(set_for(table, level, key), key);
        if (line && (is_current(journal, line) || (line->key & LASTING)))
            return line;
    }
    return NULL;
}

/* The key's line, or else a spare one. A session's lasting locks are the last to give way. */
static SLOW_PATH struct line *place(const struct proc *proc, struct journal *journal, uint32_t key)
{
    struct journal *table;
    for (unsigned level = 0; level < LEVELS && (table = journal_of(proc, level, true)); level++) {
        struct line *set = set_for(table, level, key);
        struct line *spare = NULL;
        if (line_in(set, key))
            return line_in(set, key);
        for (struct line *line = set; line < set + WAYS; line++) {
            if (!is_current(journal, line) && (!spare || (spare->key & LASTING)))
                spare = line;
        }
        if (spare) {
            spare->key = 0;
            return spare;
        }
    }
    return NULL;
}

static void name(struct line *line, uint64_t query)
{
    if (line->query == 0)
        line->query = query;
    else if (line->query != query)
        line->key |= SEVERAL;
}

static ALWAYS_INLINE void settle(const volatile struct status *status)
{
    const uint64_t query = status->statement_start == mine.statement_start ? status->query : 0;
    for (unsigned i = 0; query != 0 && i < mine.unsettled_count; i++)
        name(mine.unsettled[i], query);
    mine.unsettled_count = 0;
}

void journal_settle(void)
{
    settle(*own.status);
}

static ALWAYS_INLINE void name_soon(struct line *line, const volatile struct status *status)
{
    const uint64_t query = status->query;
    if (query != 0) {
        name(line, query);
    } else if (mine.unsettled_count < UNSETTLED_MAX) {
        mine.unsettled[mine.unsettled_count++] = line;
        mine.statement_start = status->statement_start;
    }
}

/* Takes the journal over from the last session or prepared transaction in this place. */
static SLOW_PATH struct journal *open_journal(const struct proc *proc)
{
    struct journal *table;
    struct journal *journal = segment.header ? journal_of(proc, 0, true) : NULL;
    if (!journal)
        return NULL;
    for (unsigned level = 0; level < LEVELS && (table = journal_of(proc, level, false)); level++)
        memset(table->lines, 0, lines_at(level) * sizeof *table->lines);
    journal->awaited = (struct awaited){0};
    journal->first = journal->next;
    journal->transaction_start = 0;
    journal->pid = proc_pid(proc);
    return journal;
}

static ALWAYS_INLINE void write_line(struct line *line, uint32_t key, bool lasting, bool is_new,
                                     const volatile struct status *status)
{
    if (is_new)
        *line = (struct line){key - FLAGS, mine.journal->next++, 0};
    if (lasting)
        line->key |= LASTING;
    name_soon(line, status);
}

static SLOW_PATH void note_slowly(uint32_t key, bool lasting, bool is_new)
{
    struct line *line = place(*own.proc, mine.journal, key);
    if (line && (is_new || line->key != 0))
        write_line(line, key, lasting, is_new, *own.status);
}

/* This runs for each lock, so the usual case calls nothing. */
void journal_note(const struct lock_tag *tag, int mode, bool outlasts_transaction, bool is_new)
{
    const volatile struct status *status = *own.status;
    if (!status || (!mine.journal && !journal_awaited(*own.proc)))
        return;
    if (mine.unsettled_count > 0 &&
        (status->query != 0 || status->statement_start != mine.statement_start))
        settle(status);
    if (status->transaction_start != mine.journal->transaction_start) {
        mine.journal->transaction_start = status->transaction_start;
        mine.journal->first = mine.journal->next;
        mine.journal->opening.query = 0;
        name_soon(&mine.journal->opening, status);
    }
    const uint32_t key = key_of(tag, mode);
    struct line *line = line_in(set_for(mine.journal, 0, key), key);
    if (line)
        write_line(line, key, outlasts_transaction, is_new, status);
    else
        note_slowly(key, outlasts_transaction, is_new);
}

void journal_bequeath(const struct proc *prepared)
{
    struct journal *heir = open_journal(prepared);
    const struct journal *table;
    if (!heir || !mine.journal ||
        mine.journal->transaction_start != (*own.status)->transaction_start)
        return;
    heir->first = mine.journal->first;
    heir->next = mine.journal->next;
    heir->opening = mine.journal->opening;
    for (unsigned level = 0; level < LEVELS && (table = journal_of(*own.proc, level, false));
         level++) {
        for (const struct line *line = table->lines; line < table->lines + lines_at(level);
             line++) {
            struct line *copy =
                is_current(heir, line) ? place(prepared, heir, line->key | FLAGS) : NULL;
            if (copy)
                *copy = *line;
        }
    }
}

static struct journal *journal_kept_by(const struct proc *proc)
{
    struct journal *journal = journal_of(proc, 0, false);
    return journal && journal->pid == proc_pid(proc) ? journal : NULL;
}

struct awaited *journal_awaited(const struct proc *proc)
{
    if (proc == *own.proc && !mine.has_tried) {
        mine.has_tried = true;
        mine.journal = open_journal(proc);
    }
    struct journal *journal = proc == *own.proc ? mine.journal : journal_kept_by(proc);
    return journal ? &journal->awaited : NULL;
}

uint64_t journal_statement(const struct edge *edge, bool *several)
{
    const struct journal *journal = journal_kept_by(edge->holder);
    const volatile struct status *status = proc_status(edge->leader);
    struct lock_tag tag = edge->tag;
    uint32_t modes = edge->modes;
    if (tag.type == LOCK_TRANSACTION) {
        /* A row's lock is only in the row, so the statements that locked its table stand in. */
        const struct awaited *row = journal_awaited(edge->waiter);
        tag = (struct lock_tag){row ? row->target.database : 0, row ? row->target.relation : 0,
                                .method = tag.method};
        modes = 1 << MODE_ROW_SHARE | 1 << MODE_ROW_EXCLUSIVE;
    }
    struct line first = {0};
    *several = false;
    if (tag.type == LOCK_VIRTUAL_TRANSACTION && journal && status &&
        journal->transaction_start == status->transaction_start)
        return journal->opening.query;
    for (int mode = 0; journal && mode <= MODE_STRONGEST; mode++) {
        const struct line *line =
            modes >> mode & 1 ? find(edge->holder, journal, key_of(&tag, mode)) : NULL;
        if (!line)
            continue;
        *several |= (line->key & SEVERAL) || (first.key != 0 && line->query != first.query);
        if (first.key == 0 || (int32_t)(line->number - first.number) < 0)
            first = *line;
    }
    /* Some locks last only within a statement, and some transactions are only one. */
    const bool is_running = (tag.type != LOCK_RELATION && tag.type <= LOCK_TUPLE) ||
                            (status && status->transaction_start == status->statement_start);
    return first.key == 0 && status && is_running && tag.type != LOCK_ADVISORY ? status->query
                                                                               : first.query;
}
