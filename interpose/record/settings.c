#include "interpose/record/settings.h"

#include <string.h>

#include "backends/catalogue.h"
#include "backends/words.h"
#include "profile/control.h"

/* Each parser gets a value that is not empty. If it leaves text in `error`, it changed nothing. */
#define COMPLAIN(...) text_append(error, SPEC_ERROR_MAX, __VA_ARGS__)

enum {
    SPEC_INPUT_MAX = 256
};

/* The index of the choice; 0, which is the default, with a complaint if there is none. */
static unsigned choose(struct word value, const char *const *choices, char *error)
{
    for (unsigned i = 0; choices[i]; i++) {
        if (word_is(value, choices[i]))
            return i;
    }
    COMPLAIN("unknown value \"%.*s\"; choose from", WORD_ARGS(value));
    for (unsigned i = 0; choices[i]; i++)
        COMPLAIN("%s %s", i ? "," : "", choices[i]);
    return 0;
}

static void add_rule(struct control *control, struct word backend, uint32_t kinds, struct word site,
                     bool is_default, char *error)
{
    char text[SPEC_INPUT_MAX];
    char pattern[RULE_PATTERN_MAX];
    struct backend_spec spec;
    if (!word_copy(backend, text, sizeof text))
        COMPLAIN("the backend is longer than %zu bytes", sizeof text - 1);
    else if (!word_copy(site, pattern, sizeof pattern))
        COMPLAIN("the site pattern is longer than %zu bytes", sizeof pattern - 1);
    else if ((is_default ? spec_parse : spec_parse_rule)(text, &spec, error) &&
             !control_add(control, spec_pack(&spec), kinds, pattern))
        COMPLAIN("there are more than %d rules", RULES_MAX - 1);
}

static void parse_backend(struct settings *settings, struct word value, char *error)
{
    add_rule(&settings->control, value, KINDS_BY_DEFAULT, word_of(""), true, error);
    struct backend_spec spec;
    settings->unlocks_by_store = spec_unpack(settings->control.rules[0].spec, &spec) &&
                                 spec.option[OPTION_UNLOCK] == UNLOCK_STORE;
}

static uint32_t parse_kinds(struct word list, char *error)
{
    const char *names[KIND_COUNT + 1] = {0};
    uint32_t bits[KIND_COUNT] = {0};
    uint32_t kinds = 0;
    for (unsigned kind = 0, count = 0; kind < KIND_COUNT; kind++) {
        if (KINDS_SWITCHABLE & 1U << kind) {
            names[count] = kind_names[kind];
            bits[count++] = 1U << kind;
        }
    }
    do
        kinds |= bits[choose(word_cut(&list, ","), names, error)];
    while (list.length > 0 && !error[0]);
    return kinds;
}

/* Takes what stands before the next "--" that begins a word, and drops the dashes. */
static struct word cut_at_flag(struct word *rest)
{
    struct word before = *rest;
    *rest = (struct word){before.start + before.length, 0};
    for (size_t at = 0; at + 1 < before.length; at++) {
        if (memcmp(before.start + at, "--", 2) == 0 &&
            (at == 0 || strchr(" \t", before.start[at - 1]))) {
            *rest = (struct word){before.start + at + 2, before.length - at - 2};
            before.length = at;
        }
    }
    return word_cut(&before, "");
}

static struct word unquoted(struct word word)
{
    if (word.length >= 2 && strchr("'\"", word.start[0]) &&
        word.start[word.length - 1] == word.start[0])
        return (struct word){word.start + 1, word.length - 2};
    return word;
}

/* BACKEND [--kind KIND,...] [--site GLOB] */
static void parse_rule(struct control *control, struct word rest, char *error)
{
    struct word backend = cut_at_flag(&rest);
    struct word site = word_of("");
    uint32_t kinds = KINDS_BY_DEFAULT;
    if (backend.length == 0)
        COMPLAIN("a rule is BACKEND [--kind KIND] [--site GLOB], and one lacks its backend");
    while (rest.length > 0 && !error[0]) {
        struct word value = cut_at_flag(&rest);
        struct word flag = word_cut(&value, " \t=");
        value = unquoted(value);
        if (memchr(value.start, '\'', value.length) || memchr(value.start, '"', value.length))
            COMPLAIN("a quote in \"--%.*s %.*s\" is not closed, or is not around the whole value",
                     WORD_ARGS(flag), WORD_ARGS(value));
        else if (word_is(flag, "kind"))
            kinds = parse_kinds(value, error);
        else if (word_is(flag, "site") && value.length > 0)
            site = value;
        else
            COMPLAIN("cannot use \"--%.*s\"; a rule is BACKEND [--kind KIND] [--site GLOB]",
                     WORD_ARGS(flag));
    }
    if (!error[0])
        add_rule(control, backend, kinds, site, false, error);
}

static void parse_rules(struct settings *settings, struct word rest, char *error)
{
    struct control control;
    memcpy(&control, &settings->control, sizeof control);
    while (rest.length > 0 && !error[0]) {
        struct word rule = word_cut(&rest, ";\n");
        if (rule.length > 0)
            parse_rule(&control, rule, error);
    }
    if (!error[0])
        memcpy(&settings->control, &control, sizeof control);
}

static void parse_profile(struct settings *settings, struct word value, char *error)
{
    static const char *const modes[] = {"contention", "off", "full", NULL};
    settings->profile = (enum profile_mode)choose(value, modes, error);
}

static void parse_stacks(struct settings *settings, struct word value, char *error)
{
    settings->control.stacks =
        choose(value, (const char *const[]){"off", "on", NULL}, error) ? STACKS_ON : 0;
}

static void parse_libc(struct settings *settings, struct word value, char *error)
{
    settings->libc = choose(value, (const char *const[]){"on", "off", NULL}, error) == 0;
}

static void parse_switch(struct settings *settings, struct word value, char *error)
{
    settings->switchable = choose(value, (const char *const[]){"on", "off", NULL}, error) == 0;
}

static void parse_size(struct settings *settings, struct word value, char *error)
{
    uint32_t mebibytes = 0;
    if (word_number(value, SEGMENT_MIB_MAX, &mebibytes) && mebibytes >= SEGMENT_MIB_MIN)
        settings->mebibytes = mebibytes;
    else
        COMPLAIN("cannot use \"%.*s\"; give a whole number of MiB from %d to %d", WORD_ARGS(value),
                 SEGMENT_MIB_MIN, SEGMENT_MIB_MAX);
}

/* task-clock always comes first: it gives the split between CPU time and sleep. */
static void parse_events(struct settings *settings, struct word list, char *error)
{
    const char *names[EVENT_COUNT + 3] = {[EVENT_COUNT] = "auto", [EVENT_COUNT + 1] = "off"};
    const struct event *events[COUNTERS_MAX] = {&event_catalogue[0]};
    unsigned count = 1;
    uint32_t chosen = 1;
    for (unsigned i = 0; i < EVENT_COUNT; i++)
        names[i] = event_catalogue[i].name;
    while (list.length > 0 && !error[0]) {
        struct word name = word_cut(&list, ", \t");
        unsigned index = name.length > 0 ? choose(name, names, error) : 0;
        if (index >= EVENT_COUNT)
            COMPLAIN("\"%s\" must stand alone", names[index]);
        else if (!(chosen & 1U << index) && count == COUNTERS_MAX)
            COMPLAIN("name at most %d events besides task-clock", COUNTERS_MAX - 1);
        else if (!(chosen & 1U << index))
            events[count++] = &event_catalogue[index];
        chosen |= 1U << index;
    }
    if (error[0])
        return;
    memcpy(settings->perf.events, events, sizeof events);
    settings->perf.event_count = count;
    settings->perf.events_named = true;
}

static void parse_perf(struct settings *settings, struct word value, char *error)
{
    if (word_is(value, "off"))
        settings->perf.event_count = 0;
    else if (!word_is(value, "auto"))
        parse_events(settings, value, error);
}

static void copy_text(struct word value, char *buffer, size_t size, char *error)
{
    if (!word_copy(value, buffer, size))
        COMPLAIN("the value is longer than %zu bytes", size - 1);
}

static void parse_name(struct settings *settings, struct word value, char *error)
{
    copy_text(value, settings->name, sizeof settings->name, error);
}

static void parse_group(struct settings *settings, struct word value, char *error)
{
    copy_text(value, settings->group, sizeof settings->group, error);
}

static void parse_folder(struct settings *settings, struct word value, char *error)
{
    copy_text(value, settings->folder, sizeof settings->folder, error);
}

static void parse_seccomp(struct settings *settings, struct word value, char *error)
{
    static const char *const choices[] = {
        [PROBING_AUTO] = "auto", [PROBING_ALWAYS] = "probe", [PROBING_NEVER] = "avoid", NULL};
    settings->probing = choose(value, choices, error);
}

static void parse_unwinder(struct settings *settings, struct word value, char *error)
{
    static const char *const choices[] = {"builtin", "libunwind", "libgcc", NULL};
    settings->libunwind = choose(value, choices, error) == 1;
}

static const struct variable {
    const char *name;
    void (*parse)(struct settings *, struct word value, char *error);
} variables[] = {
    {"SPINSHIM_BACKEND", parse_backend}, /* before the rules, which refine it */
    {"SPINSHIM_RULES", parse_rules},       {"SPINSHIM_PROFILE", parse_profile},
    {"SPINSHIM_STACKS", parse_stacks},     {"SPINSHIM_PERF", parse_perf},
    {"SPINSHIM_SWITCH", parse_switch},     {"SPINSHIM_SIZE", parse_size},
    {"SPINSHIM_NAME", parse_name},         {"SPINSHIM_GROUP", parse_group},
    {"SPINSHIM_DIR", parse_folder},        {"SPINSHIM_SECCOMP", parse_seccomp},
    {"SPINSHIM_UNWINDER", parse_unwinder}, {"SPINSHIM_LIBC", parse_libc},
};

void settings_parse(struct settings *settings, const char *(*lookup)(const char *name),
                    void (*complain)(const char *name, const char *cause))
{
    memset(settings, 0, sizeof *settings);
    control_add(&settings->control, spec_pack(&(struct backend_spec){0}), KINDS_BY_DEFAULT, "");
    settings->switchable = true;
    settings->libc = true;
    settings->mebibytes = SEGMENT_MIB_DEFAULT;
    for (; settings->perf.event_count < EVENTS_AUTOMATIC; settings->perf.event_count++)
        settings->perf.events[settings->perf.event_count] =
            &event_catalogue[settings->perf.event_count];

    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        char error[SPEC_ERROR_MAX] = "";
        struct word value = word_of(lookup(variables[i].name));
        if (value.length > 0)
            variables[i].parse(settings, value, error);
        if (error[0])
            complain(variables[i].name, error);
    }
}
