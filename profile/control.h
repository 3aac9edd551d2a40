/*
 * The rules that choose a backend, and how the command changes them in a running program.
 *
 * Writers take turns through an fcntl lock, make `generation` odd, write, and make it even again.
 * The library never waits for them. It checks each backend word by itself, so the worst that a
 * half-written or scribbled rule can do is to pick another valid backend for one wait.
 */
#ifndef SPINSHIM_PROFILE_CONTROL_H
#define SPINSHIM_PROFILE_CONTROL_H

#include "profile/layout.h"

/*
 * Adds a rule at the end of a private copy and returns it, with no places. Rules that the new one
 * hides are removed, so one for all kinds and sites stands alone. NULL if there is no room, or
 * the pattern is too long.
 */
struct rule *control_add(struct control *control, uint64_t spec, uint32_t kinds,
                         const char *pattern);

/* Brings counts into range and terminates patterns, in a copy read from a segment. */
void control_check(struct control *control);

/* How `--site` matches: `*` is any text and `?` any one byte. Allocates nothing. */
bool pattern_matches(const char *pattern, const char *text);

/*
 * Locks the segment against other writers and reads its control. `file` is open for writing, and
 * closing it unlocks. These return 0 or an errno; EAGAIN means that another writer is stuck.
 */
int control_begin(int file, struct control *control);
int control_commit(int file, const struct control *control);

/* Opens the same file again, and so never whatever has taken its name since. -1 sets errno. */
int segment_open_for_writing(int file);

/* The kinds that the library behind this segment can switch, which may be of another release. */
uint32_t control_switchable_kinds(int file);

bool control_rules_differ(const struct control *a, const struct control *b);

#endif
