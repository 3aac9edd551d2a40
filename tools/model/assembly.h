/* How profiles are put together. What only shows a profile has no need of this. */
#ifndef SPINSHIM_TOOLS_MODEL_ASSEMBLY_H
#define SPINSHIM_TOOLS_MODEL_ASSEMBLY_H

#include "profile/reader.h"
#include "tools/model/model.h"
#include "tools/model/pool.h"

/* An empty profile. */
struct profile *profile_new(void);

/* Keeps the worse of two notes on one hook. */
void profile_add_hook(struct profile *profile, struct profile_note note);

/* Each adds a zeroed item, which is valid until the next is added. */
struct profile_site *profile_add_site(struct profile *profile);
struct profile_stack *site_add_stack(struct profile_site *site);
struct profile_detail *site_add_detail(struct profile_site *site);

struct profile_stall *profile_add_stall(struct profile *profile);

/* A wait with the site's kind, class, frame and lock. `lock` is its address, or 0. */
struct profile_wait wait_at(struct pool *pool, const struct profile_site *site, uint64_t lock);

/* Puts them in order, and leaves out doubles and those that ended before a window. */
void profile_settle_stalls(struct profile *profile);

/* Frees the site's lists. */
void site_free(struct profile_site *site);

struct profile_detail detail_from(struct pool *pool, const struct detail_copy *source);

/* Adds a site's figures, stacks and details to `sum`, which site_settle() then puts in order. */
void site_absorb(struct profile_site *sum, const struct profile_site *site);
void site_settle(struct profile_site *site);

/* Adds up equal sites, puts them in order, and works out the totals. */
void profile_merge_sites(struct profile *profile);

/* Makes the profile's locks and holders from its sites, which are merged already. */
void profile_find_holders(struct profile *profile);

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

#endif
