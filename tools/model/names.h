/*
 * The names of a PostgreSQL server's databases, users, relations and queries. The library records
 * only numbers; tools/postgres asks the server, and the answers are saved with the profile.
 */
#ifndef SPINSHIM_TOOLS_MODEL_NAMES_H
#define SPINSHIM_TOOLS_MODEL_NAMES_H

#include "profile/analysis/sums.h"
#include "tools/model/model.h"

extern const char *const name_kinds[NAME_KIND_COUNT];

/* Orders names by kind, database and id. For qsort() and tsearch(). */
int names_compare(const void *left, const void *right);

/* Copies the text into the profile, in place of any that it had for the same thing. */
void profile_add_name(struct profile *profile, struct profile_name name);

/* These give NULL where the name is not known. A name may hold any character. */
const char *database_name(const struct profile *profile, uint64_t oid);
const char *user_name(const struct profile *profile, uint64_t oid);
const char *relation_name(const struct profile *profile, const struct part_key *key);
const char *index_method(const struct profile *profile, const struct part_key *key);

/* A statement is one line, with no literals. */
const char *query_text(const struct profile *profile, uint64_t query_id);
const char *session_text(const struct profile *profile, int32_t pid);

/*
 * These give the name, or else the number ("5", "OID 16384", "relfilenode 16384"), or "-" for 0.
 * A query's text is cut to about `width` bytes. The result lives to the end of
 * the statement, and must still pass through tools/cli/text.h.
 */
struct frame_text database_label(const struct profile *profile, uint64_t oid);
struct frame_text user_label(const struct profile *profile, uint64_t oid);
struct frame_text relation_label(const struct profile *profile, const struct part_key *key);
struct frame_text statement_label(const char *text, size_t width);
struct frame_text query_label(const struct profile *profile, uint64_t query_id, size_t width);

#endif
