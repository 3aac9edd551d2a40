#include "tools/symbols/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "profile/control.h"
#include "tools/cli/memory.h"
#include "tools/symbols/rust.h"

#define ANONYMOUS "(anonymous namespace)"
#define ELIDED "<...>"
/* Between patterns. Quotes reach us from files of variables that no shell reads. */
#define SEPARATORS ",; \t\r\n\"'"

enum {
    /* Template arguments up to this length tell instances apart; longer ones bury the name. */
    TEMPLATE_SHOWN_MAX = 32,
    /* The demangler recurses, and the symbol is anyone's. */
    MANGLED_MAX = 4096
};

/* The C++ ABI's demangler. Its header, cxxabi.h, is not C. */
char *demangle(const char *symbol, char *buffer, size_t *size,
               int *status) __asm__("__cxa_demangle");

/* Matched against names without template arguments. */
static const char *const wrappers[] = {
    /* libstdc++, libc++ and Boost */
    "__gthread_*", "std::__glibcxx_rwlock_*", "std::*__libcpp_*", "std::*mutex::*",
    "std::__shared_mutex_*::*", "std::__1::__shared_mutex_base::*", "std::__timed_mutex_impl::*",
    "std::*lock_guard::*", "std::*unique_lock::*", "std::*shared_lock::*", "std::*scoped_lock::*",
    "std::lock", "std::__1::lock", "std::__detail::__*lock_impl", "std::*condition_variable*::*",
    "std::__condvar::*", "std::*counting_semaphore::*", "std::__platform_semaphore::*",
    "boost::*mutex::*", "boost::*_lock::*", "boost::lock_guard::*", "boost::posix::pthread_*",
    "boost::condition_variable*::*", "std::*__atomic_wait*", "std::*atomic*::wait",
    "std::*__atomic_notify*", "std::*atomic*::notify_*", "std::__detail::__platform_notify*",
    "std::__detail::__platform_wait*", "std::__detail::__waiter*", "std::__detail::__timed_waiter*",
    "std::__detail::__wait*_impl", "std::__atomic_semaphore::*", "std::__atomic_futex_unsigned*::*",
    "std::__future_base::*::wait*", "std::*future::*", "std::*latch::*", "std::*barrier*::*",
    "__cxa_guard_acquire", "std::*this_thread::yield", "std::thread::yield_now", "std::call_once",
    "std::__1::*call_once",
    /* What allocates, for glibc's locks */
    "operator*new*", "operator*delete*", "std::*allocator*::*allocate", "__gnu_cxx::*allocator::*",
    "printf", "fprintf", "vfprintf", "__rust_*alloc*", "__rdl_*", "alloc::alloc::*",
    /* Rust, Abseil and folly */
    "std::sys::*", "std::sys_common::*", "std::sync::*", "std::thread::*park*", "std::io::*",
    "core::ptr::drop_*", "core::mem::drop", "std::thread::local::LocalKey::*",
    "std::thread::scoped::scope", "lock_api::*", "parking_lot::*", "parking_lot_core::*",
    "absl::*synchronization_internal::*", "absl::*base_internal::SpinLock*", "AbslInternal*",
    "absl::*Mutex::*", "absl::*CondVar::*", "absl::*Notification::*", "folly::detail*",
    "folly::access::*", "folly::*lock_base::*", "folly::SharedMutexImpl::*", "folly::MicroLock*::*",
    "folly::Synchronized*::*", "folly::LockedPtr::*", "folly::ParkingLot::*",
    "folly::parking_lot_detail::*", "folly::atomic_wait*", "folly::Baton::*",
    "folly::SaturatingSemaphore::*", "folly::*LifoSem*::*", "folly::EventCount::*",
    /* The JVM, CPython, OpenMP and InnoDB */
    "*PlatformEvent::park*", "Parker::park", "ObjectMonitor::EnterI", "*PlatformMonitor::wait",
    "*PlatformMutex::lock", "Monitor::wait*", "Mutex::lock*", "PosixSemaphore::*wait",
    "PyCOND_*WAIT", "PyMUTEX_LOCK", "take_gil", "drop_gil", "_PyParkingLot_Park",
    "_PySemaphore_*Wait", "_PyMutex_Lock*", "GOMP_critical_*", "__kmp*", "gomp_mutex_lock*",
    "srw_mutex_impl::*", "ssux_lock_impl::*", "srw_lock_impl::*", "sux_lock::*",
    "page_hash_latch::*", "binary_semaphore::wait", "rocksdb::WriteThread::*AwaitState",
    "rocksdb::WriteThread::SetState",
    /* The usual names of a project's own classes, as in RocksDB, LevelDB and Kyoto Cabinet */
    "*Mutex::Lock", "*Mutex::LockInternal", "*Mutex::Unlock", "*Mutex::ReadLock",
    "*Mutex::WriteLock", "*Mutex::ReadUnlock", "*Mutex::WriteUnlock", "*Mutex::lock",
    "*Mutex::unlock", "*MutexLock::*MutexLock", "*ReadLock::*ReadLock", "*WriteLock::*WriteLock",
    "*CondVar::Wait*", "*CondVar::TimedWait*", "*CondVar::wait", "*RWLock::lock*",
    "*RWLock::unlock*", "*SpinLock::lock", "*SpinLock::unlock", "kyotocabinet::Scoped*::*",
    /* C libraries and servers */
    "futex", "futex_wait", "sys_futex", "uv_mutex_*lock", "uv_rwlock_*lock", "uv_cond_*wait",
    "apr_thread_mutex_*lock", "CRYPTO_THREAD_*lock", "PR_Lock", "PR_Unlock",
    "ngx_thread_mutex_*lock", "ngx_shmtx_*lock", "pthreadMutexEnter", "pthreadMutexLeave",
    "sqlite3_mutex_enter", "sqlite3_mutex_leave", "inline_mysql_*lock", "inline_mysql_cond_*wait",
    "psi_mutex_lock", "rw_pr_wrlock", "my_malloc", "my_free", "psi_cond_*wait", "SpinLockAcquire",
    "LockBuffer"};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The length of the bracketed group that `text` starts with. */
static size_t group_length(const char *text)
{
    size_t depth = 0;
    size_t parentheses = 0; /* within them, < and > may be comparisons */
    size_t length = 0;
    do {
        char c = text[length];
        bool angles_count = parentheses == 0 && (length == 0 || text[length - 1] != '-');
        if (c == '(' || c == '[' || c == '{' || (c == '<' && angles_count))
            depth++;
        else if (c == ')' || c == ']' || c == '}' || (c == '>' && angles_count))
            depth--;
        if (c == '(' || (c == ')' && parentheses > 0))
            parentheses = c == '(' ? parentheses + 1 : parentheses - 1;
    } while (text[++length] && depth > 0);
    return length;
}

/* The length of an operator's name, whose brackets and spaces are not syntax; else 0. */
static size_t operator_length(const char *text, const char *before)
{
    const size_t word = strlen("operator");
    if (!starts_with(text, "operator") || isalnum((unsigned char)*before) || *before == '_')
        return 0;
    const char *rest = text + word;
    if (starts_with(rest, "()") || starts_with(rest, "[]"))
        return word + 2;
    if (*rest == ' ') /* new, delete, or a conversion */
        return word + strcspn(rest, "(");
    size_t signs = strspn(rest, "<>=!+-*/%&|^~,");
    if (signs > 1 && rest[signs - 1] == '<' && isalnum((unsigned char)rest[signs]))
        signs--; /* it opens template arguments */
    return signs ? word + signs + (rest[signs] == ' ') : 0;
}

static size_t qualifiers_length(const char *text)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    size_t length = 0;
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++) {
        if (starts_with(text + length, qualifiers[i]))
            length += strlen(qualifiers[i]);
    }
    return length;
}

static char *simplify(const char *text, bool keep_templates)
{
    char *name = allocate(strlen(text) + 1, 1);
    char *end = name;
    for (size_t length; *text; text += length) {
        length = starts_with(text, ANONYMOUS) ? strlen(ANONYMOUS)
                                              : operator_length(text, end > name ? end - 1 : " ");
        bool keep = true;
        if (length == 0) {
            length = strchr("<([{", *text) ? group_length(text) : 1;
            keep = !strchr("<([ ", *text);
        }
        if (keep || (*text == '<' && keep_templates && length <= TEMPLATE_SHOWN_MAX))
            end = mempcpy(end, text, length);
        else if (*text == '<' && keep_templates)
            end = stpcpy(end, ELIDED);
        else if (*text == '(')
            length += qualifiers_length(text + length);
        else if (*text == ' ' && text[1] != '[')
            end = name; /* all so far was the return type */
    }
    *end = '\0';
    return name;
}

/* Go and others put dots in names, so only the suffixes that C compilers add are cut. */
static void cut_suffix(char *symbol)
{
    static const char *const suffixes[] = {".cold",     ".part.", ".isra.",      ".constprop.",
                                           ".lto_priv", ".llvm.", ".localalias", ".__uniq."};
    symbol[strcspn(symbol, "@")] = '\0';
    for (char *dot = symbol; *dot && (dot = strchr(dot + 1, '.'));) {
        bool cut = isdigit((unsigned char)dot[1]);
        for (size_t i = 0; i < COUNT_OF(suffixes); i++)
            cut |= starts_with(dot, suffixes[i]);
        if (cut)
            *dot = '\0';
    }
}

char *name_readable(const char *symbol)
{
    char *plain = copy_text(symbol);
    cut_suffix(plain);
    bool mangled = starts_with(plain, "_Z") && strlen(plain) <= MANGLED_MAX;
    /* Rust's first, since its legacy names are valid C++ names too. */
    char *full = strlen(symbol) <= MANGLED_MAX ? rust_name(symbol) : NULL;
    if (!full && mangled)
        full = demangle(plain, NULL, NULL, &(int){0});
    if (!full)
        return plain;
    char *name = simplify(full, true);
    free(plain);
    free(full);
    return name;
}

/* Within brackets, commas and spaces are part of the name. */
static size_t pattern_length(const char *text)
{
    size_t length = 0;
    while (text[length] && !strchr(SEPARATORS, text[length])) {
        const char *rest = text + length;
        bool opens = (*rest == '<' && strchr(rest, '>')) || (*rest == '(' && strchr(rest, ')'));
        length += opens ? group_length(rest) : 1;
    }
    return length;
}

char *next_pattern(const char **list)
{
    const char *start = *list + strspn(*list, SEPARATORS);
    *list = start + pattern_length(start);
    return *start ? must(strndup(start, (size_t)(*list - start))) : NULL;
}

bool name_is_listed(const char *function, const char *patterns)
{
    if (!patterns)
        return false;
    char *bare = simplify(function, false);
    bool found = false;
    for (char *item; !found && (item = next_pattern(&patterns));) {
        /* A name that was pasted from a report or a debugger has arguments, which `bare` lacks. */
        char *plain = strpbrk(item, "<(") ? simplify(item, false) : NULL;
        found = pattern_matches(plain ? plain : item, bare);
        free(plain);
        free(item);
    }
    free(bare);
    return found;
}

bool name_is_wrapper(const char *function)
{
    char *bare = simplify(function, false);
    bool found = name_is_listed(function, getenv("SPINSHIM_WRAPPERS"));
    for (size_t i = 0; i < COUNT_OF(wrappers) && !found; i++)
        found = pattern_matches(wrappers[i], bare);
    free(bare);
    return found;
}
