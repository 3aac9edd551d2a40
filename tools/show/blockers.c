#include "tools/show/blockers.h"

#include <inttypes.h>
#include <string.h>

#include "backends/words.h"
#include "tools/cli/memory.h"
#include "tools/model/names.h"
#include "tools/show/html_page.h"
#include "tools/store/blocking_keys.h"

enum {
    STATEMENT_WIDTH = 200,
    WAITER_WIDTH = 60,
    LINKS_SHOWN = 4,
    BLOCKERS_USUAL = 3
};

#define SAFE(words) text_terminal(words).text
#define APPEND(to, ...) text_append((to).text, sizeof(to).text, __VA_ARGS__)

static struct part_key relation_of(const struct wanted_lock *lock)
{
    return (struct part_key){.database = lock->database, .oid = lock->relation};
}

/* "public.orders", "row (0,5) of public.orders", "advisory key 42", or only the lock's type. */
static struct frame_text subject_text(const struct profile *profile, const struct wanted_lock *lock)
{
    const struct part_key key = relation_of(lock);
    const char *type = lock->type ? lock->type : "unknown";
    struct frame_text text = {""};
    if (lock->relation == 0) {
        APPEND(text, "%s %s", type, lock->object ? lock->object : lock->mode ? "lock" : "wait");
        return text;
    }
    if (strcmp(type, "transactionid") == 0 || strcmp(type, "tuple") == 0)
        APPEND(text, "%s of ", lock->object ? lock->object : "rows");
    else if (strcmp(type, "relation") != 0)
        APPEND(text, "%s lock of ", type);
    APPEND(text, "%s", relation_label(profile, &key).text);
    return text;
}

struct frame_text wanted_lock_text(const struct profile *profile, const struct wanted_lock *lock)
{
    /* The mode of a wait for a row says nothing that a user asked for. */
    const bool has_mode = lock->mode && lock->type && strcmp(lock->type, "transactionid") != 0 &&
                          strcmp(lock->type, "tuple") != 0;
    struct frame_text text = {""};
    APPEND(text, "%s%s%s", has_mode ? lock->mode : "", has_mode ? " on " : "",
           subject_text(profile, lock).text);
    return text;
}

static struct frame_text statement_text(const struct profile *profile, int64_t id, size_t width)
{
    struct frame_text text = {""};
    APPEND(text, "%s%s", query_text(profile, (uint64_t)id) ? "" : "query ",
           query_label(profile, (uint64_t)id, width).text);
    return text;
}

/* While a wait lasts, the session's own statement stands in for one that has no id. */
static struct frame_text statement_of(const struct profile *profile, const struct blocking *row,
                                      int64_t id, int32_t pid, size_t width)
{
    const char *present = row->waiting > 0 ? session_text(profile, pid) : NULL;
    return id != 0   ? statement_text(profile, id, width)
           : present ? statement_label(present, width)
                     : (struct frame_text){""};
}

static struct unit_text waiters_text(const struct blocking *row)
{
    const uint64_t count = row->waiter_pid ? 1 : row->waits + row->waiting;
    struct unit_text text = {""};
    if (count == 0)
        APPEND(text, "sessions");
    else if (row->repeats && !row->waiter_pid)
        APPEND(text, "sessions %s time%s", human_count(count).text, plural(count));
    else
        APPEND(text, "%s session%s", human_count(count).text, plural(count));
    return text;
}

static struct safe_text root_text(const struct profile *profile,
                                  const struct blocking_session *root)
{
    struct safe_text facts = {""};
    struct safe_text text = {""};
    if (root->application)
        APPEND(facts, ", app %s", root->application);
    if (root->backend_type && strcmp(root->backend_type, "client backend") != 0)
        APPEND(facts, ", %s", root->backend_type);
    if (root->user != 0)
        APPEND(facts, ", user %s", user_label(profile, root->user).text);
    if (root->state)
        APPEND(facts, ", %s", root->deadlocked ? "in a deadlock" : root->state);
    if (root->state && root->state_ns > 0 && !root->deadlocked)
        APPEND(facts, " for %s", human_time(root->state_ns).text);
    if (root->pid != 0)
        APPEND(text, "Session %" PRId32, root->pid);
    else
        APPEND(text, "Prepared transaction '%s'", root->gid ? root->gid : "?");
    if (facts.text[0])
        APPEND(text, " (%s)", facts.text + 2);
    return text;
}

static void write_link(FILE *out, const struct profile *profile, const struct blocking *link)
{
    const bool is_one = link->waiter_pid != 0;
    const int indent = link->depth > 1 ? 2 * (link->depth < LINKS_SHOWN ? (int)link->depth : 4) : 2;
    const struct frame_text statement =
        statement_of(profile, link, link->waiter_query_id, link->waiter_pid, WAITER_WIDTH);
    struct blocking unnumbered = *link;
    struct safe_text who = {""};
    if (link->repeats)
        unnumbered.waits = unnumbered.waiting = 0;
    if (is_one && statement.text[0])
        APPEND(who, "%s (%" PRId32 ")", statement.text, link->waiter_pid);
    else if (is_one)
        APPEND(who, "session %" PRId32, link->waiter_pid);
    else
        APPEND(who, "%s", waiters_text(&unnumbered).text);
    (void)fprintf(out, "%*s<- %s want%s %s, for %s", indent, "", SAFE(who.text), is_one ? "s" : "",
                  SAFE(wanted_lock_text(profile, &link->lock).text), human_time(link->ns).text);
    if (!is_one && statement.text[0])
        (void)fprintf(out, ", in %s", SAFE(statement.text));
    (void)fputc('\n', out);
}

static void write_blocker(FILE *out, const struct profile *profile, const struct blocker *blocker)
{
    const struct blocking *sum = &blocker->sum;
    const struct blocking_session *root = &sum->root;
    (void)fprintf(out, "%s %s %s for %s%s in all, on %s.\n", SAFE(root_text(profile, root).text),
                  sum->waiting > 0 && profile->running && !profile->saved ? "has blocked"
                                                                          : "blocked",
                  waiters_text(sum).text, estimate_mark(sum->sampled), human_time(sum->ns).text,
                  SAFE(subject_text(profile, &sum->lock).text));
    if (root->query_id != 0 && !sum->sampled)
        (void)fprintf(out, "It took the lock with%s: %s%s\n",
                      root->several ? " the first of several statements on that table" : "",
                      SAFE(statement_text(profile, root->query_id, STATEMENT_WIDTH).text),
                      query_text(profile, (uint64_t)root->query_id)
                          ? ""
                          : " (only pg_stat_statements keeps the text of a brief statement)");
    const struct frame_text last =
        statement_of(profile, sum, root->last_query_id, root->pid, STATEMENT_WIDTH);
    if (last.text[0] &&
        (root->query_id == 0 || root->last_query_id != root->query_id || sum->sampled))
        (void)fprintf(out, "Its last statement was: %s\n", SAFE(last.text));
    for (size_t i = 0; i < blocker->link_count && i < LINKS_SHOWN; i++)
        write_link(out, profile, &blocker->chain[i]);
}

static void write_deadlock(FILE *out, const struct profile *profile,
                           const struct deadlock *deadlock)
{
    (void)fprintf(out, "Deadlock at %s, in which each waited for the next:\n",
                  clock_time(deadlock->unix_us).text);
    for (size_t i = 0; i < deadlock->member_count; i++) {
        const struct deadlock_member *member = &deadlock->members[i];
        (void)fprintf(out, "  session %" PRId32 "%s wanted %s", member->pid,
                      i == 0 ? ", which was cancelled," : "",
                      SAFE(wanted_lock_text(profile, &member->lock).text));
        if (member->query_id != 0)
            (void)fprintf(out, ", in %s",
                          SAFE(statement_text(profile, member->query_id, STATEMENT_WIDTH).text));
        (void)fputc('\n', out);
    }
}

char *blockers_lines(const struct profile *profile, size_t most_blockers, size_t most_deadlocks)
{
    const struct blocking_log *log = &profile->blocking;
    struct blockers blockers = blockers_of(log);
    char *lines = NULL;
    size_t size;
    FILE *out = must(open_memstream(&lines, &size));
    total_t rest_ns = 0;
    for (size_t i = 0; i < blockers.count; i++) {
        if (i < most_blockers)
            write_blocker(out, profile, &blockers.items[i]);
        else
            rest_ns += blockers.items[i].sum.ns;
    }
    if (blockers.count > most_blockers)
        (void)fprintf(out, "%s more blocker%s caused %s of waiting.\n",
                      human_count(blockers.count - most_blockers).text,
                      plural(blockers.count - most_blockers), human_time(rest_ns).text);
    const size_t shown =
        log->deadlock_count < most_deadlocks ? log->deadlock_count : most_deadlocks;
    for (size_t i = log->deadlock_count - shown; i < log->deadlock_count; i++)
        write_deadlock(out, profile, &log->deadlocks[i]);
    if (log->deadlocks_in_all > shown)
        (void)fprintf(out, "Deadlocks in all: %s.\n", human_count(log->deadlocks_in_all).text);
    (void)fclose(out);
    blockers_free(&blockers);
    return lines;
}

void say_blockers(const struct text_report *report)
{
    char *lines =
        blockers_lines(report->profile, rows_shown(SIZE_MAX, report->options, BLOCKERS_USUAL),
                       rows_shown(SIZE_MAX, report->options, 1));
    if (lines[0])
        say(report, "\n%s", lines);
    free(lines);
}

void blockers_write_html(FILE *out, const struct profile *profile,
                         const struct format_options *options)
{
    char *lines = blockers_lines(profile, rows_shown(SIZE_MAX, options, BLOCKERS_USUAL),
                                 rows_shown(SIZE_MAX, options, ROWS_USUAL));
    markup(out, lines[0] ? "<h2>Blockers</h2>\n" : "");
    /* Indented lines are a chain, and those with "It" are the statements of the one above. */
    for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && line[0];)
        markup(out, "<p class=\"$\">$</p>\n",
               line[0] == ' ' || strncmp(line, "It", 2) == 0 ? "chain" : "blocker", line);
    free(lines);
}

/* Each number that has a name gets a key for it, in the object and in all that it holds. */
/* NOLINTNEXTLINE(misc-no-recursion): it is as deep as the keys' tables */
static json_t *with_names(json_t *object, const struct profile *profile)
{
    static const char *const queries[][2] = {{"query_id", "query"},
                                             {"last_query_id", "last_query"},
                                             {"waiter_query_id", "waiter_query"}};
    const char *key;
    json_t *value;
    size_t index;
    json_array_foreach(object, index, value)(void) with_names(value, profile);
    json_object_foreach(object, key, value)(void) with_names(value, profile);
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        const char *id = json_string_value(value = json_object_get(object, queries[i][0]));
        if (value)
            json_object_set_new(
                object, queries[i][1],
                text_json(id ? query_text(profile, (uint64_t)strtoll(id, NULL, 10)) : NULL));
    }
    const struct part_key ids = {
        .database = (uint32_t)json_integer_value(json_object_get(object, "database")),
        .user = (uint32_t)json_integer_value(json_object_get(object, "user")),
        .oid = (uint32_t)json_integer_value(json_object_get(object, "relation"))};
    if (json_object_get(object, "relation"))
        json_object_set_new(object, "relation_name", text_json(relation_name(profile, &ids)));
    if (json_object_get(object, "user"))
        json_object_update_new(object,
                               json_pack("{so so}", "database_name",
                                         text_json(database_name(profile, ids.database)),
                                         "user_name", text_json(user_name(profile, ids.user))));
    return object;
}

void blockers_add_json(json_t *postgres, const struct profile *profile,
                       const struct format_options *options)
{
    const struct blocking_log *log = &profile->blocking;
    struct blockers blockers = blockers_of(log);
    json_t *roots = json_array();
    json_t *deadlocks = json_array();
    for (size_t i = 0; i < rows_shown(blockers.count, options, SIZE_MAX); i++) {
        const struct blocker *blocker = &blockers.items[i];
        json_t *root = mapping_write(json_object(), root_keys, &blocker->sum, profile);
        json_t *chain = json_array();
        for (size_t j = 0; j < blocker->link_count; j++)
            json_array_append_new(
                chain, mapping_write(json_object(), link_keys, &blocker->chain[j], profile));
        json_object_set_new(mapping_write(root, amount_keys, &blocker->sum, profile), "chain",
                            chain);
        json_array_append_new(roots, root);
    }
    for (size_t i = 0; i < log->deadlock_count; i++)
        json_array_append_new(
            deadlocks, mapping_write(json_object(), deadlock_keys, &log->deadlocks[i], profile));
    json_object_set_new(postgres, "blockers", with_names(roots, profile));
    json_object_set_new(postgres, "deadlocks", with_names(deadlocks, profile));
    json_object_set_new(postgres, "deadlock_count", count_json(log->deadlocks_in_all));
    blockers_free(&blockers);
}
