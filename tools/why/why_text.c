/* Deadlocks first, and then trees with the thread that blocks the others on top. */
#include <inttypes.h>

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/show/values.h"
#include "tools/stacks/space.h"
#include "tools/symbols/names.h"
#include "tools/why/why.h"

enum {
    FRAMES_SHOWN = 8,
    NAMES_SHOWN = 6,
    INDENT = 4,
    INDENT_MAX = 40,
    FUNCTION_WIDTH = 100
};

#define NOBODY SIZE_MAX

struct page {
    FILE *out;
    const struct hang *hang;
    bool all;
    size_t *parents; /* the holder under which each thread is drawn, or NOBODY */
    bool *has_children;
    bool *drawn;
    bool several; /* processes are shown */
};

static void write_name(const struct page *page, const struct hang_thread *thread)
{
    if (thread->name)
        (void)fprintf(page->out, "%s (", text_terminal(thread->name).text);
    if (page->several && thread->pid == thread->thread)
        (void)fprintf(page->out, "pid %d", thread->pid);
    else if (page->several && thread->name)
        (void)fprintf(page->out, "thread %d of pid %d", thread->thread, thread->pid);
    else
        (void)fprintf(page->out, "thread %d", thread->thread);
    if (thread->query_id)
        (void)fprintf(page->out, ", query id %" PRId64, (int64_t)thread->query_id);
    (void)fputs(thread->name ? ")" : "", page->out);
}

static void write_names(const struct page *page, const struct thread_list *list)
{
    size_t shown = page->all || list->count <= NAMES_SHOWN ? list->count : NAMES_SHOWN - 1;
    for (size_t i = 0; i < shown; i++) {
        (void)fputs(i == 0 ? "" : i + 1 == list->count ? " and " : ", ", page->out);
        write_name(page, &page->hang->threads[list->items[i]]);
    }
    if (shown < list->count)
        (void)fprintf(page->out, " and %s more", human_count(list->count - shown).text);
}

/* The code with which glibc, C++ and Rust start a thread. */
static bool starts_thread(const struct frame *frame)
{
    if (!frame->function)
        return frame->module && strstr(frame->module, "libstdc++");
    return frame->wrapper ||
           name_is_listed(frame->function,
                          "_start, __libc_start_*, start_thread, clone, clone3, __clone*, "
                          "std::*, core::*, alloc::*, execute_native_thread_*");
}

/* Passes the standard library, which in a wait for a task is deep enough to fill the entry. */
static size_t first_frame_shown(const struct hang_thread *thread)
{
    for (size_t at = first_own_frame(thread); at < thread->depth; at++) {
        const struct frame *frame = &thread->stack[at];
        if (!starts_thread(frame) &&
            !(frame->module && image_role_of(frame->module) == IMAGE_GLIBC))
            return at;
    }
    const size_t own = first_own_frame(thread);
    return own > 0 && order_texts(thread->stack[own].function, "_start") == 0 ? 0 : own;
}

static void write_stack(const struct page *page, const struct hang_thread *thread, int indent)
{
    size_t first = page->all ? 0 : first_frame_shown(thread);
    size_t end = thread->depth;
    /*
     * The call into glibc is worth a line, unless it is for the lock that the entry has named. Its
     * insides, and how it starts a thread, are not.
     */
    first -= first > 0 && (!thread->edge || thread->interrupted ||
                           (thread->edge->traits & (EDGE_JOIN | EDGE_PROCESSES)));
    for (size_t i = first + 1; !page->all && i < end; i++) {
        /* Where the start-up code of Rust or of glibc ends. */
        if (name_is_listed(thread->stack[i].label, "*__rust_begin_short_backtrace, __libc_start_*"))
            end = i;
    }
    while (!page->all && end > first + 1 && starts_thread(&thread->stack[end - 1]))
        end--;
    size_t shown = first;
    for (size_t lines = 0; shown < end && (page->all || lines < FRAMES_SHOWN || shown + 1 == end);
         shown++) {
        const struct frame *frame = &thread->stack[shown];
        if (!page->all && name_is_listed(frame->label, "std::__invoke*, std::_Function_handler::*"))
            continue;
        lines++;
        (void)fprintf(page->out, "%*s%s", indent, "",
                      text_shortened(frame->label, FUNCTION_WIDTH).text);
        if (frame->function)
            (void)fprintf(page->out, " (%s)", text_terminal(frame_location(frame).text).text);
        (void)fputc('\n', page->out);
    }
    if (shown < end)
        (void)fprintf(page->out, "%*s... %zu more frames\n", indent, "", end - shown);
}

static void write_lock(const struct page *page, const struct hang_thread *thread)
{
    if (thread->edge->phrase)
        (void)fprintf(page->out, "%s%s%s", thread->edge->phrase, thread->lock ? " " : "",
                      thread->lock ? text_terminal(thread->lock).text : "");
    else if (order_texts(thread->lock, "GIL") == 0)
        (void)fputs("for the GIL", page->out);
    else if (thread->lock)
        (void)fprintf(page->out, "for %s %s", text_terminal(thread->kind).text,
                      text_terminal(thread->lock).text);
    else
        (void)fprintf(page->out, "for a lock of kind %s", text_terminal(thread->kind).text);
}

static void write_wait(const struct page *page, const struct hang_thread *thread, size_t count,
                       uint64_t longest_ns)
{
    FILE *out = page->out;
    if (longest_ns == UNMEASURED)
        (void)fprintf(out, "wait%s ", count > 1 ? "" : "s");
    else
        (void)fprintf(out, "%s %s ", count > 1 ? "have waited up to" : "has waited",
                      human_time(longest_ns).text);
    write_lock(page, thread);
    if (thread->holders.count > 0)
        (void)fputs(thread->holders_noted ? ", last seen held by " : thread->edge->link, out);
    if (thread->holders.count == 1 && &page->hang->threads[thread->holders.items[0]] == thread)
        (void)fputs("itself", out);
    else
        write_names(page, &thread->holders);
    if (thread->timed)
        (void)fputs(", with a time-out", out);
    if (thread->stopped)
        (void)fputs(count > 1 ? ", and are stopped" : ", and is stopped", out);
}

static void write_doing(const struct page *page, const struct hang_thread *thread, size_t count)
{
    FILE *out = page->out;
    const char *is = count > 1 ? "are" : "is";
    if (thread->state == THREAD_EXITED)
        (void)fprintf(out, "%s exited%s", count > 1 ? "have" : "has",
                      thread->name ? "" : ", or was left behind by a fork");
    else if (thread->state == THREAD_STOPPED)
        (void)fprintf(out, "%s stopped, by a signal or a debugger", is);
    else if (thread->state == THREAD_RUNNING)
        (void)fprintf(out, "%s running", is);
    else if (count == 1 && thread->lock && order_texts(thread->call, "futex") == 0)
        (void)fprintf(out, "is asleep on %s %s", text_terminal(thread->kind).text,
                      text_terminal(thread->lock).text);
    else if (thread->call)
        (void)fprintf(out, "%s in %s%s%s%s", is, thread->call,
                      strchr(thread->call, ' ') ? "" : "()", thread->subject ? " on " : "",
                      thread->subject ? text_terminal(thread->subject).text : "");
    else
        (void)fprintf(out, "%s asleep in the kernel", is);
}

static bool same_list(const struct thread_list *a, const struct thread_list *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}

static bool look_alike(const struct hang_thread *a, const struct hang_thread *b)
{
    bool alike = a->state == b->state && a->stopped == b->stopped && a->timed == b->timed &&
                 a->depth == b->depth && a->foreign == b->foreign && a->involved == b->involved &&
                 !a->acquired_at && !b->acquired_at && a->session == b->session;
    if (a->edge || b->edge)
        alike = alike && a->edge == b->edge && order_texts(a->lock, b->lock) == 0 &&
                same_list(&a->holders, &b->holders) && same_list(&a->likely, &b->likely);
    else
        alike = alike && a->call == b->call && a->subject == b->subject;
    size_t first = alike && a->state == THREAD_WAITING ? first_own_frame(a) : 0;
    for (size_t i = first; alike && a->stack != b->stack && i < a->depth; i++)
        alike = a->stack[i].address == b->stack[i].address &&
                a->stack[i].module == b->stack[i].module &&
                a->stack[i].label == b->stack[i].label && a->stack[i].line == b->stack[i].line;
    return alike;
}

/* The thread at `index`, and the later ones that can share its entry. */
static struct thread_list fold(const struct page *page, size_t index)
{
    const struct hang *hang = page->hang;
    struct thread_list group = {allocate(hang->thread_count, sizeof index), 1};
    group.items[0] = index;
    page->drawn[index] = true;
    for (size_t i = index + 1;
         i < hang->thread_count && !page->has_children[index] && !hang->threads[index].in_cycle;
         i++) {
        if (!page->drawn[i] && !page->has_children[i] && !hang->threads[i].in_cycle &&
            look_alike(&hang->threads[index], &hang->threads[i])) {
            group.items[group.count++] = i;
            page->drawn[i] = true;
        }
    }
    return group;
}

static void write_entry(const struct page *page, size_t index, int indent)
{
    FILE *out = page->out;
    const struct hang_thread *thread = &page->hang->threads[index];
    struct thread_list group = fold(page, index);
    uint64_t longest_ns = thread->waiting_ns;
    for (size_t i = 1; i < group.count; i++) {
        uint64_t ns = page->hang->threads[group.items[i]].waiting_ns;
        longest_ns = ns > longest_ns ? ns : longest_ns;
    }
    (void)fprintf(out, "%*s%s", indent, "", page->parents[index] == NOBODY ? "" : "<- ");
    if (group.count > 1)
        (void)fprintf(out, "%s threads", human_count(group.count).text);
    else
        write_name(page, thread);
    (void)fputc(' ', out);
    if (thread->edge)
        write_wait(page, thread, group.count, longest_ns);
    else
        write_doing(page, thread, group.count);
    (void)fputc('\n', out);
    indent += page->parents[index] == NOBODY ? INDENT : INDENT + (int)strlen("<- ");
    if (group.count > 1) {
        (void)fprintf(out, "%*sThey are ", indent, "");
        write_names(page, &group);
        (void)fputs(".\n", out);
    }
    if (thread->session)
        (void)fprintf(out, "%*s%s\n", indent, "", thread->session);
    if (thread->acquired_at)
        (void)fprintf(out, "%*sIt took the lock in %s.\n", indent, "",
                      frame_title(thread->acquired_at).text);
    if (thread->edge && thread->note) {
        (void)fprintf(out, "%*s%s\n", indent, "", thread->note);
    } else if (thread->likely.count > 0 && thread->holders.count > 0) {
        (void)fprintf(out, "%*sThat is a guess, because %s.\n", indent, "", thread->evidence);
    } else if (thread->likely.count > 0) {
        (void)fprintf(out, "%*sThe holder cannot be known. A guess: ", indent, "");
        write_names(page, &thread->likely);
        (void)fprintf(out, ", because %s.\n", thread->evidence);
    } else if (waits_for_heavyweight_lock(thread) && thread->holders.count == 0 &&
               !thread->session) {
        (void)fprintf(out,
                      "%*sThe server knows the holder: ask pg_blocking_pids(%d), or the view "
                      "spinshim_waits.\n",
                      indent, "", thread->inner_id);
    } else if (thread->edge && thread->holders.count == 0 && !thread->session) {
        (void)fprintf(out, "%*sThe holder cannot be known.\n", indent, "");
    }
    write_stack(page, thread, indent);
    free(group.items);
}

/* Depth first, without recursion: a chain can be as long as there are threads. */
static void write_tree(const struct page *page, size_t root, int indent)
{
    size_t count = page->hang->thread_count;
    write_entry(page, root, indent);
    for (size_t at = root, next = 0; at != root || next < count;) {
        if (next == count || (next == 0 && !page->has_children[at])) {
            if (at == root)
                return;
            next = at + 1;
            at = page->parents[at];
            indent -= INDENT / 2;
        } else if (page->parents[next] == at && !page->drawn[next]) {
            indent += INDENT / 2;
            write_entry(page, next, indent < INDENT_MAX ? indent : INDENT_MAX);
            at = next;
            next = 0;
        } else {
            next++;
        }
    }
}

static void write_cycle(const struct page *page, const struct thread_list *cycle, bool certain)
{
    (void)fprintf(page->out, "\n%s: ", certain ? "Deadlock" : "Probable deadlock");
    write_names(page, cycle);
    (void)fputs(cycle->count == 1 ? " waits for itself.\n" : " wait for each other.\n", page->out);
    for (size_t i = 0; i < cycle->count; i++)
        write_tree(page, cycle->items[i], INDENT / 2);
}

static void write_headline(const struct page *page)
{
    const struct hang *hang = page->hang;
    size_t alive = 0;
    size_t waiting = 0;
    size_t in_doubt = 0;
    size_t stopped = 0;
    bool others = false;
    for (size_t i = 0; i < hang->thread_count; i++) {
        if (hang->threads[i].foreign && !hang->threads[i].involved)
            continue;
        others |= hang->threads[i].edge != NULL;
        alive += hang->threads[i].state != THREAD_EXITED;
        waiting += hang->threads[i].state == THREAD_WAITING;
        stopped += hang->threads[i].stopped;
        in_doubt += hang->threads[i].in_doubt;
    }
    (void)fprintf(page->out, "%s (pid %d): ", text_terminal(hang->name).text, hang->pid);
    if (hang->cycle_count > 0)
        (void)fprintf(page->out, "%zu deadlock%s; ", hang->cycle_count, plural(hang->cycle_count));
    if (waiting > 0)
        (void)fprintf(page->out, "%s of %s thread%s %s blocked.", human_count(waiting).text,
                      human_count(alive).text, plural(alive), waiting > 1 ? "are" : "is");
    else
        (void)fprintf(page->out, "nothing is %sstuck on a lock, in %s thread%s.",
                      in_doubt > 0 || hang->obstacle || hang->goroutines || hang->tool_problem ||
                              others
                          ? "known to be "
                          : "",
                      human_count(alive).text, plural(alive));
    if (stopped > 0)
        (void)fprintf(page->out, " %s %s stopped, by a signal or a debugger.",
                      human_count(stopped).text, stopped > 1 ? "are" : "is");
    if (in_doubt > 0)
        (void)fprintf(page->out, " %s %s asleep, either idle or blocked%s.",
                      human_count(in_doubt).text, in_doubt > 1 ? "are" : "is",
                      page->all ? "" : "; --all shows where");
    if (waiting == 0 && others)
        (void)fputs(" It waits for another process, which is no fault in itself.", page->out);
    if (hang->goroutines)
        (void)fputs(" Go's goroutines are not seen, only its threads.", page->out);
    (void)fputc('\n', page->out);
    if (hang->moved_on > 0)
        (void)fprintf(page->out,
                      "%s%s thread%s waited for a lock, but moved on within %s and may be waiting "
                      "again. 'spinshim top' measures short waits.\n",
                      human_count(hang->moved_on).text, waiting > 0 ? " more" : "",
                      plural(hang->moved_on), human_time(hang->watched_ns).text);
    if (hang->tool_problem)
        (void)fprintf(page->out, "%s.\n", hang->tool_problem);
    if (hang->obstacle)
        (void)fprintf(page->out,
                      "Waits, holders and stacks may be missing, because tracing is refused: %s.\n",
                      hang->obstacle);
}

/* Each waiter goes under a holder that already has its place, so that the trees have no loops. */
static void plant_trees(struct page *page)
{
    const struct hang_thread *threads = page->hang->threads;
    for (size_t i = 0; i < page->hang->thread_count; i++) {
        page->parents[i] = NOBODY;
        page->several |=
            threads[i].pid != page->hang->pid && (threads[i].involved || !threads[i].foreign);
    }
    for (bool grown = true; grown;) {
        grown = false;
        for (size_t i = 0; i < page->hang->thread_count; i++) {
            for (size_t h = 0;
                 h < threads[i].holders.count && page->parents[i] == NOBODY && !threads[i].in_cycle;
                 h++) {
                size_t holder = threads[i].holders.items[h];
                if (threads[holder].in_cycle || threads[holder].holders.count == 0 ||
                    page->parents[holder] != NOBODY) {
                    page->parents[i] = holder;
                    grown = page->has_children[holder] = true;
                }
            }
        }
    }
}

void why_write_text(FILE *out, const struct hang *hang, bool all)
{
    size_t count = hang->thread_count;
    struct page page = {out,
                        hang,
                        all,
                        allocate(count, sizeof *page.parents),
                        allocate(count, sizeof(bool)),
                        allocate(count, sizeof(bool)),
                        false};
    plant_trees(&page);
    write_headline(&page);
    for (size_t i = 0; i < hang->cycle_count; i++)
        write_cycle(&page, &hang->cycles[i].members, hang->cycles[i].certain);
    /* Roots; waiters without a holder; whoever else is involved; and last the bystanders. */
    for (unsigned round = 0; round < 3U + all; round++) {
        for (size_t i = 0; i < count; i++) {
            const struct hang_thread *thread = &hang->threads[i];
            bool due[] = {page.parents[i] == NOBODY && page.has_children[i],
                          page.parents[i] == NOBODY && thread->state == THREAD_WAITING,
                          thread->involved, !thread->foreign};
            if (due[round] && !page.drawn[i]) {
                (void)fputc('\n', out);
                write_tree(&page, i, 0);
            }
        }
    }
    free(page.parents);
    free(page.has_children);
    free(page.drawn);
}
