#include <stdlib.h>
#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/text.h"
#include "tools/commands/commands.h"
#include "tools/commands/reporting.h"
#include "tools/target/scope.h"

static struct switch_request chosen_request(const struct arguments *arguments,
                                            struct backend_spec *spec)
{
    char error[SPEC_ERROR_MAX];
    const char *backend = arguments->operand_count > 1 ? arguments->operands[1] : NULL;
    struct switch_request request = scope_parse(arguments);
    request.spec = backend ? spec : NULL;
    /* An unset shell variable must not quietly mean `native`. */
    if (backend && backend[strspn(backend, " ")] == '\0')
        usage_error("the backend is empty; 'spinshim backends' lists them");
    if (backend && !spec_parse_rule(backend, spec, error))
        usage_error("%s", error);
    if (!backend && (request.kinds || request.pattern))
        usage_error("--kind and --site need a backend");
    if (argument_text(arguments, "stacks"))
        request.stacks =
            argument_choice(arguments, "stacks", (const char *const[]){"on", "off", NULL})
                ? STACKS_STOP
                : STACKS_START;
    return request;
}

static void comment_on_sites(const struct target *target, const struct switch_request *request)
{
    struct site_matches matches = switch_preview(target, request);
    if (matches.shared > 0)
        complain("'%s' locks through a wrapper that is a real function, so the rule cannot single "
                 "it out; name the wrapper instead",
                 request->pattern);
    else if (matches.matched == 0)
        complain("no site seen so far matches '%s'; a later one follows the rule if its symbol, "
                 "module or tranche matches",
                 request->pattern);
    if (matches.left_out > 0)
        complain("%zu sites match, and a rule holds the addresses of %d; the others follow it only "
                 "if their symbol or module matches",
                 matches.matched, RULE_PLACES_MAX);
}

static int show_rules(const struct target *target)
{
    char error[ERROR_MAX];
    struct profile *profile = target_profile(target, PROFILE_NO_SYMBOLS | PROFILE_NO_STACKS, error);
    if (!profile)
        return fail("%s", error);
    bool live = profile->running && !profile->saved;
    printf("%s (pid %d) %s%s:\n", text_terminal(profile->name).text, profile->pid,
           live ? "waits by" : "waited by",
           profile->rule_count > 1 ? " the last rule that matches" : "");
    for (size_t i = 0; i < profile->rule_count; i++)
        printf("  %s\n", text_terminal(rule_text(&profile->rules[i]).text).text);
    printf("Stacks are %s.%s\n", profile->stacks_on ? "on" : "off",
           profile->switchable ? "" : " Switching is forbidden (SPINSHIM_SWITCH=off).");
    (void)fflush(stdout);
    warn_of_failed_hooks(profile);
    profile_free(profile);
    return EXIT_DONE;
}

static int run(const struct arguments *arguments)
{
    char error[ERROR_MAX];
    struct backend_spec spec;
    struct target target;
    struct switch_request request = chosen_request(arguments, &spec);
    bool asked = request.spec || request.stacks != STACKS_KEEP;
    if (!target_open_for(&target, arguments->operands[0], asked ? TARGET_TO_CHANGE : TARGET_TO_READ,
                         error)) {
        if (arguments->operand_count == 1 &&
            spec_parse(arguments->operands[0], &spec, (char[SPEC_ERROR_MAX]){0}))
            usage_error("name the program first: spinshim set TARGET %s", arguments->operands[0]);
        return fail("%s", error);
    }
    int status =
        asked && !switch_apply(&target, &request, error) ? fail("%s", error) : show_rules(&target);
    if (status == EXIT_DONE && request.pattern)
        comment_on_sites(&target, &request);
    target_close(&target);
    return status;
}

const struct command set_command = {
    .name = "set",
    .synopsis = "TARGET [BACKEND] [--kind KIND] [--site GLOB] [--stacks on|off]",
    .summary = "change how a running program waits",
    .details = "A backend alone replaces all rules. With --kind or --site it adds a rule, and the\n"
               "last rule that matches a wait wins. With only a TARGET, it shows the rules.\n"
               "PostgreSQL's LWLocks follow only a rule that names their kind.\n",
    .examples = "  spinshim set postgres backoff\n"
                "  spinshim set postgres ttas:delay=none --kind s_lock\n"
                "  spinshim set postgres backoff --kind lwlock --site LockManager\n"
                "  spinshim set 4242 futex --site 'flush_*'\n"
                "  spinshim set 4242 --stacks on\n",
    .options =
        (const struct command_option[]){
            {"kind", 'k', "KIND,...", KIND_HELP},
            {"site", 's', "GLOB", SITE_HELP},
            {"stacks", 0, "on|off", "start or stop sampling stacks"},
            {0},
        },
    .operands_min = 1,
    .operands_max = 2,
    .run = run,
};
