/* How profiles are put together. Only tools/read/ needs this. */
#ifndef SPINSHIM_TOOLS_READ_ASSEMBLY_H
#define SPINSHIM_TOOLS_READ_ASSEMBLY_H

#include <sys/stat.h>

#include "profile/reader.h"
#include "tools/read/pool.h"
#include "tools/read/snapshot.h"

struct snapshot {
    struct segment_copy *copy; /* if it is running, with only the waits of live threads */
    struct stat status;
    int32_t pid;        /* as this command sees it, where it can */
    int32_t *wait_pids; /* likewise, for each of the copy's waits */
};

/* An empty profile. */
struct profile *profile_new(void);

/* Sets what describes the program as a whole, from the segment's header. */
void profile_describe(struct profile *profile, const struct snapshot *snapshot);

/* Sets `backend_history`, once the rules and the start are known. `earlier` may be NULL. */
void profile_describe_switches(struct profile *profile, const struct header_copy *earlier,
                               const struct header_copy *later);

/* Adds what found no room in the segment, and warns of it. */
void profile_add_overflow(struct profile *profile, const struct segment_copy *copy);

/* A backend with its options, or "damaged". */
const char *spec_text(struct pool *pool, uint64_t packed);

/* Keeps the worse of two notes on one hook. */
void profile_add_hook(struct profile *profile, struct profile_note note);

/* Adds a snapshot's sites, ongoing waits, hooks and dropped waits. */
void profile_add_snapshot(struct profile *profile, const struct snapshot *snapshot, unsigned flags);

/* Each adds a zeroed item, which is valid until the next is added. */
struct profile_site *profile_add_site(struct profile *profile);
struct profile_stack *site_add_stack(struct profile_site *site);
struct profile_detail *site_add_detail(struct profile_site *site);

struct profile_stall *profile_add_stall(struct profile *profile);

/* A wait with the site's kind, class, frame and lock. `lock` is its address, or 0. */
struct profile_wait wait_at(struct pool *pool, const struct profile_site *site, uint64_t lock);

/* Adds a snapshot's recent long waits. `sites` stand for its tallies, and have their classes. */
void profile_add_stalls(struct profile *profile, const struct profile_site *sites,
                        const struct snapshot *snapshot);

/* Puts them in order, and leaves out doubles and those that ended before a window. */
void profile_settle_stalls(struct profile *profile);

/* Frees the site's lists. */
void site_free(struct profile_site *site);

struct profile_detail detail_from(struct pool *pool, const struct detail_copy *source);

/* Adds up equal details, leaves out empty ones, and puts the rest in order. */
void site_settle_details(struct profile_site *site);

/* Gives `to` the same share of one role's details as it has just been given of the figures. */
void site_move_details(struct profile_site *from, struct profile_site *to, enum stack_role role);

/* Sets the label from the frame's other parts. */
void frame_set_label(struct frame *frame, struct pool *pool);

/* Merges equal sites, puts everything in order, and works out the totals and the holders. */
void profile_finish(struct profile *profile);

/* Orders frames by function, and if `by_line` also by the place in it. */
int frames_compare(const struct frame *a, const struct frame *b, bool by_line);

/* `total` times `part` over `whole`, rounded down; all of it if `part` is not less. */
total_t share_of(total_t total, total_t part, total_t whole);

/*
 * Sets the class of one snapshot's sites. They have their names, figures and stacks, and are not
 * merged yet. Their ongoing waits, and the callers behind wrappers, then take the class over.
 */
void sites_classify(struct profile *profile, struct profile_site *sites, size_t count);

/*
 * Moves one role's figures from the site with that index to new sites for the callers
 * that its stacks show.
 */
void profile_look_through(struct profile *profile, size_t wrapper, enum stack_role role);

#endif
