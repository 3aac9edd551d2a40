#include "tools/show/verdict.h"

#include <stdarg.h>
#include <string.h>

#include "tools/cli/units.h"

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size,
                                                         const char *format, ...)
{
    size_t used = strlen(text);
    if (used > 0 && used + 1 < size)
        text[used++] = ' ';
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text + used, size - used, format, values);
    va_end(values);
}

#define SAY(array, ...) append(array, sizeof(array), __VA_ARGS__)

static void word_doubt(const struct profile *profile, struct verdict *verdict)
{
    struct class_total unknown = profile_class(profile, CLASS_UNKNOWN);
    size_t unknown_now;
    total_t abandoned = profile_class(profile, CLASS_CONTENTION).abandoned + unknown.abandoned;
    total_t sampled_ns = 0;
    (void)profile_ongoing(profile, CLASS_UNKNOWN, &unknown_now);
    for (size_t i = 0; i < profile->site_count; i++) {
        const struct profile_site *site = &profile->sites[i];
        sampled_ns += site->sampled && site->kind != KIND_KERNEL ? site_wait_ns(site) : 0;
    }
    verdict->doubt_leads = unknown.wait_ns > profile->wait_ns;
    if (unknown.count > 0)
        SAY(verdict->doubt,
            "Unknown: %s of waiting, at %s site%s, may be contention or idleness.%s",
            human_time(unknown.wait_ns).text, human_count(profile->unknown_sites).text,
            plural(profile->unknown_sites),
            verdict->doubt_leads && profile->wait_ns > 0 ? " That outweighs the known contention."
                                                         : "");
    else if (unknown_now > 0)
        SAY(verdict->doubt, "Unknown: %s unfinished wait%s may be contention or idleness.",
            human_count(unknown_now).text, plural(unknown_now));
    /* The part that has a sampled site has that site's class, and is accounted for there. */
    if (profile->unseen_futex_ns != UNMEASURED && profile->unseen_futex_ns > sampled_ns)
        SAY(verdict->doubt, "Unseen: threads slept about %s on futexes that no hook recorded.",
            human_time(profile->unseen_futex_ns - sampled_ns).text);
    if (abandoned > 0)
        SAY(verdict->doubt,
            "Abandoned: %s wait%s never ended, because the thread was killed or jumped out.",
            human_count(abandoned).text, plural(abandoned));
}

struct verdict profile_verdict(const struct profile *profile)
{
    struct verdict verdict = {0};
    const char *when = profile->window ? " in this window" : "";
    word_doubt(profile, &verdict);
    if (profile->waits > 0 || profile->wait_ns > 0)
        return verdict;
    bool stuck = profile_contending(profile) > 0 || profile->contended_count > 0;
    verdict.clear = !stuck && !verdict.doubt[0] && !profile_caveat(profile, 0).text[0];
    if (stuck && !profile->running && !profile->window)
        SAY(verdict.text, "No contended wait ended before the program did.");
    else if (stuck)
        SAY(verdict.text, "No contended wait has ended%s.", profile->window ? when : " yet");
    else if (!verdict.clear)
        SAY(verdict.text, "No contended wait was recorded%s, but this is not an all-clear.", when);
    else if (profile->unseen_futex_ns != UNMEASURED)
        SAY(verdict.text, "No contention: no thread had to wait for a lock%s.", when);
    else
        SAY(verdict.text,
            "No contention on the locks that spinshim hooks%s. The threads were not sampled from "
            "outside, so waits that bypass the hooks, such as OpenMP's, are not covered.",
            when);
    if (verdict.clear && profile->sampling_note)
        SAY(verdict.text, "%s", text_terminal(profile->sampling_note).text);
    return verdict;
}

struct safe_text profile_caveat(const struct profile *profile, size_t index)
{
    char text[sizeof(struct safe_text)] = "";
    size_t failed = 0;
    while (failed < profile->hook_count && profile->hooks[failed].state == NOTE_FAILED)
        failed++;
    size_t first_warning = failed + (profile->dropped > 0);
    if (index < failed)
        SAY(text, "The hook for %s is not attached: %s", profile->hooks[index].name,
            profile->hooks[index].reason ? profile->hooks[index].reason : "no reason was recorded");
    else if (index < first_warning)
        SAY(text,
            "The profile is full: %s wait%s (%s) dropped, and missing from the figures. A larger "
            "SPINSHIM_SIZE, or more space in its folder, makes room.",
            human_count(profile->dropped).text, plural(profile->dropped),
            human_time(profile->dropped_ns).text);
    else if (index - first_warning < profile->warning_count)
        SAY(text, "%s", profile->warnings[index - first_warning].text);
    return text_terminal(text);
}
