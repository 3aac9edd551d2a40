/* The functions that change something. */
#include "postgres.h"

#include <fcntl.h>

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"

#include "backends/catalogue.h"
#include "backends/words.h"
#include "extension/baseline.h"
#include "extension/reading.h"
#include "profile/control.h"
#include "profile/folder.h"

PG_FUNCTION_INFO_V1(spinshim_reset);
PG_FUNCTION_INFO_V1(spinshim_set);

static void require_superuser(const char *action)
{
    if (!superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be superuser to %s", action));
}

Datum spinshim_reset(PG_FUNCTION_ARGS)
{
    (void)fcinfo;
    require_superuser("reset spinshim's views");
    baseline_save(reading_take()->copy);
    PG_RETURN_VOID();
}

static uint32_t kind_bit(struct word name)
{
    StringInfoData choices;
    initStringInfo(&choices);
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        if (!kind_has((enum lock_kind)kind, ABILITY_SWITCH))
            continue;
        if (word_is(name, kind_names[kind]))
            return 1U << kind;
        appendStringInfo(&choices, "%s%s", choices.len > 0 ? ", " : "", kind_names[kind]);
    }
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("no backend applies to locks of kind \"%.*s\"", WORD_ARGS(name)),
            errhint("Choose from %s.", choices.data));
}

static uint32_t parse_kinds(const char *names)
{
    struct word list = word_of(names);
    uint32_t kinds = list.length == 0 ? KINDS_BY_DEFAULT : 0;
    while (list.length > 0)
        kinds |= kind_bit(word_cut(&list, ","));
    return kinds;
}

static void add_rule(uint64_t spec, uint32_t kinds, const char *pattern)
{
    struct summary summary;
    struct control control;
    const char *path;
    const int file = profile_open(O_RDWR, &path);
    if (!segment_read_summary(file, &summary) || !(summary.flags & HEADER_SWITCHABLE))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("this profile forbids switching: it began with spinshim.switch off"));
    if (kinds & ~control_switchable_kinds(file))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("this server's LWLocks are not hooked, so no backend applies to them"),
                errhint("Reading any of spinshim's views gives the reason."));
    errno = control_begin(file, &control);
    if (errno == 0 && !control_add(&control, spec, kinds, pattern))
        ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("there is room for only %d rules", RULES_MAX),
                errhint("A backend without a kind or a site replaces the rules before it."));
    if (errno == 0)
        errno = control_commit(file, &control);
    if (errno != 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not change \"%s\": %m", path));
    (void)CloseTransientFile(file);
}

static const char *text_argument(FunctionCallInfo fcinfo, int number)
{
    return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

Datum spinshim_set(PG_FUNCTION_ARGS)
{
    struct backend_spec spec;
    char error[SPEC_ERROR_MAX];
    char pattern[RULE_PATTERN_MAX];
    const char *backend = text_argument(fcinfo, 0);
    const char *kinds = PG_ARGISNULL(1) ? "" : text_argument(fcinfo, 1);
    require_superuser("switch spinshim's backends");
    if (word_of(backend).length == 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("no backend was named"),
                errhint("PostgreSQL's own way of waiting is called native."));
    if (!spec_parse_rule(backend, &spec, error))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", error));
    if (!word_copy(word_of(text_argument(fcinfo, 2)), pattern, sizeof pattern))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("a site pattern may have %d bytes at most", RULE_PATTERN_MAX - 1));
    add_rule(spec_pack(&spec), parse_kinds(kinds), pattern);
    ereport(LOG,
            errmsg("spinshim: user \"%s\" set the backend \"%s\" for kind \"%s\" and site \"%s\"",
                   GetUserNameFromId(GetUserId(), false), backend, *kinds ? kinds : "default",
                   *pattern ? pattern : "*"),
            errhidestmt(true));
    PG_RETURN_VOID();
}
