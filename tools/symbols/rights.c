#include "tools/symbols/rights.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/cli/memory.h"

/* libc's setgroups() would change every thread's. */
static bool set_thread_groups(const gid_t *groups, int count)
{
#ifdef SYS_setgroups32
    return syscall(SYS_setgroups32, count, groups) == 0;
#else
    return syscall(SYS_setgroups, count, groups) == 0;
#endif
}

static bool join_groups_of(struct owner owner)
{
    const struct passwd *account = getpwuid(owner.user);
    int count = NGROUPS_MAX;
    gid_t *groups = allocate(NGROUPS_MAX, sizeof *groups);
    if (!account || getgrouplist(account->pw_name, account->pw_gid, groups, &count) < 0)
        count = 0;
    bool joined = set_thread_groups(groups, count);
    free(groups);
    return joined;
}

bool rights_assume(struct owner owner, struct own_rights *own)
{
    *own = (struct own_rights){0};
    if (geteuid() != 0 || owner.user == 0)
        return true;
    own->groups = allocate(NGROUPS_MAX, sizeof *own->groups);
    own->group_count = getgroups(NGROUPS_MAX, own->groups);
    /* A user namespace may forbid the change, which is harmless if root has no groups to lose. */
    if (!join_groups_of(owner) && own->group_count != 0)
        return false;
    (void)setfsgid(owner.group);
    (void)setfsuid(owner.user);
    /* These two report no errors, but return what was in force. */
    return (gid_t)setfsgid(owner.group) == owner.group && (uid_t)setfsuid(owner.user) == owner.user;
}

#ifndef SYS_setresuid32
#define SYS_setresuid32 SYS_setresuid
#define SYS_setresgid32 SYS_setresgid
#endif

/* The real and saved ids stay root's, so the owner can neither signal nor trace this thread. */
bool rights_become(struct owner owner, struct own_rights *own)
{
    if (!rights_assume(owner, own))
        return false;
    own->became = own->groups != NULL;
    return !own->became || (syscall(SYS_setresgid32, -1, owner.group, -1) == 0 &&
                            syscall(SYS_setresuid32, -1, owner.user, -1) == 0);
}

void rights_restore(struct own_rights *own)
{
    if (!own->groups)
        return;
    if (own->became) {
        (void)syscall(SYS_setresuid32, -1, 0, -1);
        (void)syscall(SYS_setresgid32, -1, getgid(), -1);
    }
    (void)setfsuid(geteuid());
    (void)setfsgid(getegid());
    (void)set_thread_groups(own->groups, own->group_count);
    free(own->groups);
}

struct owner rights_suspend(void)
{
    uid_t user = (uid_t)setfsuid(geteuid());
    return (struct owner){user, (gid_t)setfsgid(getegid())};
}

void rights_resume(struct owner assumed)
{
    (void)setfsgid(assumed.group);
    (void)setfsuid(assumed.user);
}
