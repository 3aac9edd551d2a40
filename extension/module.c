/* Loading. The library does the recording and defines the parameters; this module only finds it. */
#include "postgres.h"

#include <dlfcn.h>
#include <link.h>

#include "access/parallel.h"
#include "fmgr.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"

PG_MODULE_MAGIC;

#define LIBRARY "libspinshim.so"

PGDLLEXPORT void _PG_init(void); /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */

/* The copy that is loaded already, else the one beside this module, else the system's. */
static void *open_library(void)
{
    static const char inside = 0;
    Dl_info module;
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    if (library)
        return library;
    if (dladdr(&inside, &module) != 0) {
        char *folder = pstrdup(module.dli_fname);
        get_parent_directory(folder);
        const char *beside = psprintf("%s/" LIBRARY, folder);
        if (access(beside, F_OK) == 0)
            return dlopen(beside, RTLD_NOW);
    }
    return dlopen(LIBRARY, RTLD_NOW);
}

/* Reading a view loads this module too, and that alone must not change how a session runs. */
static bool is_asked_for(void)
{
    if (IsParallelWorker())
        return false; /* it loads the library itself, if its leader has it */
    return !debug_query_string || (ActivePortal && ActivePortal->commandTag == CMDTAG_LOAD);
}

/* An error here would stop the server, or every login, so there are only warnings. */
void _PG_init(void)
{
    struct link_map *object = NULL;
    if (!is_asked_for())
        return;
    void *library = open_library();
    if (!library)
        ereport(WARNING, errmsg("spinshim is not recording: %s", dlerror()),
                errhint("Install the spinshim package, or put " LIBRARY " beside spinshim.so."));
    else if (!dlsym(library, "Pg_magic_func") || dlinfo(library, RTLD_DI_LINKMAP, &object) != 0)
        ereport(WARNING, errmsg(LIBRARY " is older than the spinshim extension"),
                errhint("Install the same release of both."));
    else if (access(object->l_name, F_OK) != 0)
        ereport(WARNING, errmsg("spinshim cannot open \"%s\" again: %m", object->l_name));
    else
        load_file(object->l_name, false);
}
