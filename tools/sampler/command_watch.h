/* Watches a command under `spinshim run` for what its profiles cannot show. */
#ifndef SPINSHIM_TOOLS_SAMPLER_COMMAND_WATCH_H
#define SPINSHIM_TOOLS_SAMPLER_COMMAND_WATCH_H

#include "tools/model/model.h"

struct command_watch;

/* Before the command starts. `group` must outlive the watch. */
struct command_watch *command_watch_new(const char *group);
void command_watch_free(struct command_watch *watch);

/* Once it has started, now and then while it runs, and as soon as it has ended. */
void command_watch_begin(struct command_watch *watch, int32_t pid);
void command_watch_listen(struct command_watch *watch);
void command_watch_end(struct command_watch *watch);

/* The errno of the first program that said that it could make no profile, or 0. */
int command_watch_absence(const struct command_watch *watch);

/* Adds the sampled sites, and warns of programs that had no profile or are still running. */
void command_watch_add_to(struct command_watch *watch, struct profile *profile);

#endif
