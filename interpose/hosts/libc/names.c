/* Names glibc's locks by the functions that take them. Stripped, it names only those it exports. */
#include <string.h>

#include "backends/system.h"
#include "interpose/hosts/libc/libc.h"
#include "interpose/platform/patch/takeover.h"
#include "interpose/record/stacks/frame_rule.h"

enum {
    FUNCTION_NAME_MAX = 32,
    KEPT = 256,
    ROW_BITS = 8
};

static const struct {
    const char *name;
    const char *functions; /* each is followed by a space */
} locks[] = {
    {"malloc arena", "malloc free calloc realloc memalign aligned_alloc posix_memalign valloc "
                     "pvalloc malloc_trim mallinfo mallinfo2 mallopt malloc_stats malloc_info "},
    {"stdio stream list", "_IO_link_in _IO_un_link _IO_flush_all _IO_list_lock fcloseall "},
    {"stdio stream",
     "printf fprintf vprintf vfprintf __printf_chk __fprintf_chk __vprintf_chk __vfprintf_chk "
     "puts fputs fputc putc putchar fwrite fflush fread __fread_chk fgets __fgets_chk fgetc getc "
     "getchar ungetc getline getdelim flockfile fseek fseeko ftell ftello rewind fgetpos fsetpos "
     "feof ferror clearerr setvbuf perror fclose freopen scanf fscanf __isoc99_scanf "
     "__isoc99_fscanf __isoc23_scanf __isoc23_fscanf wprintf fwprintf vfwprintf fputws fputwc "
     "putwc fgetws fgetwc getwc "},
    {"time zone", "tzset localtime localtime_r gmtime gmtime_r mktime timegm ctime ctime_r "
                  "strftime strftime_l "},
    {"random state", "random rand srandom initstate setstate "},
    {"environment", "setenv putenv unsetenv clearenv "},
    {"syslog", "syslog vsyslog __syslog_chk __vsyslog_chk openlog closelog "},
    {"thread stack cache", "pthread_create pthread_join pthread_detach "},
    {"name service", "getaddrinfo getnameinfo gethostbyname gethostbyname_r getpwnam getpwuid "
                     "getpwnam_r getpwuid_r getgrnam getgrgid getgrnam_r getgrgid_r "},
    {"directory stream", "readdir readdir_r seekdir telldir rewinddir "},
    {"regular expression", "regexec re_search re_match "},
    {"character conversion", "iconv_open iconv_close "},
    {"exit handlers", "__cxa_atexit __cxa_finalize on_exit exit "},
    {"fork handlers", "fork __register_atfork "}};

enum {
    ROWS = sizeof locks / sizeof *locks
};

/* A return address, above its row or ROWS. Relaxed: each word stands alone. */
static _Atomic uintptr_t kept[KEPT];

/* The function itself, or one that it ends by jumping to, as localtime_r does. */
static bool stands_for(const char *name, uintptr_t address, uintptr_t start)
{
    const struct symbol function = symbol_in(object_of_libc(), name);
    if (function.type != STT_FUNC)
        return false;
    /* On POWER a direct jump skips the first two instructions. */
    return symbol_covers(&function, address) || branch_between(&function, start, start + 8) != 0;
}

static unsigned find_row(uintptr_t address, uintptr_t start)
{
    for (unsigned row = 0; row < ROWS; row++) {
        for (const char *next = locks[row].functions; *next;) {
            char name[FUNCTION_NAME_MAX] = "";
            for (size_t i = 0; *next++ != ' '; i++)
                name[i] = next[-1];
            if (stands_for(name, address, start))
                return row;
        }
    }
    return ROWS;
}

const char *libc_lock_name(uintptr_t return_address)
{
    _Atomic uintptr_t *memory = &kept[(return_address ^ return_address / KEPT) % KEPT];
    uintptr_t known = RELAXED_LOAD(memory);
    if (known >> ROW_BITS != return_address) {
        /* Exact matches come first, since one of these functions may also call another. */
        const uintptr_t address = return_address - 1;
        unsigned row = find_row(address, 0);
        if (row == ROWS)
            row = find_row(address, function_start(address));
        known = return_address << ROW_BITS | row;
        RELAXED_STORE(memory, known);
    }
    const uintptr_t row = known % (1U << ROW_BITS);
    return row < ROWS ? locks[row].name : NULL;
}
