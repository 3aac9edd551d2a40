/*
 * A segment may name any path. So that it cannot make root reveal what is in a file, root opens
 * those paths with the rights of the segment's owner.
 */
#ifndef SPINSHIM_TOOLS_SYMBOLS_RIGHTS_H
#define SPINSHIM_TOOLS_SYMBOLS_RIGHTS_H

#include <stdbool.h>
#include <sys/types.h>

struct owner {
    uid_t user;
    gid_t group;
};

struct own_rights {
    gid_t *groups; /* NULL if nothing was changed */
    int group_count;
    bool became;
};

/*
 * Gives this thread the owner's rights to files, if we are root and the owner is not. False if
 * that fails. Either way, rights_restore() follows.
 */
bool rights_assume(struct owner owner, struct own_rights *own);
void rights_restore(struct own_rights *own);

/* Like rights_assume(), but the other end of a socket sees the owner too. */
bool rights_become(struct owner owner, struct own_rights *own);

/* Between these two, this thread has the command's own rights to files again. */
struct owner rights_suspend(void);
void rights_resume(struct owner assumed);

#endif
