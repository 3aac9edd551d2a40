#include "profile/shapes.h"

#define SIZE_OF(of, name) sizeof(((struct of *)NULL)->name)

#define VALUE_ROW(of, name) \
    {#name, SHAPE_##of, SHAPE_VALUE, offsetof(struct of, name), SIZE_OF(of, name), 1},
#define PARTS_ROW(of, name, part) \
    {#name,                       \
     SHAPE_##of,                  \
     SHAPE_##part,                \
     offsetof(struct of, name),   \
     sizeof(struct part),         \
     SIZE_OF(of, name) / sizeof(struct part)},
#define ROWS(of) MEMBERS_OF_##of(VALUE_ROW, PARTS_ROW, of)
/* NOLINTNEXTLINE(bugprone-sizeof-expression): a single part is an array of one. */
const struct member members[MEMBER_COUNT] = {SHAPE_TABLE(ROWS)};

#define PLUS_VALUE(of, name) +SIZE_OF(of, name) /* NOLINT(bugprone-macro-parentheses) */
#define PLUS_PARTS(of, name, part) PLUS_VALUE(of, name)
#define CHECK(of)                                                                    \
    _Static_assert(MEMBERS_OF_##of(PLUS_VALUE, PLUS_PARTS, of) == sizeof(struct of), \
                   "profile/shapes.h must list every member of struct " #of ", with no padding");
SHAPE_TABLE(CHECK)
