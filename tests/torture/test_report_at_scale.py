"""Every format copes with a profile of 20,000 sites."""

import resource

from support import Case, run, tolerance
from support.torture import tell

FUNCTIONS = 15000
INLINED = 5000  # all into one function
SECONDS_MAX = 2

# A wait whose deadline has passed ends at once. gcc gives private functions no linkage name, so
# their names have to be put together from their scopes.
SOURCE = """
#include <pthread.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const timespec past = {1, 0};
namespace shop { namespace {
%s
} }
static void *visit(void *) {
%s
return nullptr; }
int main() {
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, nullptr, visit, nullptr);
    return pthread_join(thread, nullptr);
}
"""


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class ManySites(Case):
    def test_each_is_named_in_little_cpu_time(self):
        wait = "{ pthread_mutex_timedlock(&lock, &past); }"
        functions = [f"void site_{n}() {wait}" for n in range(FUNCTIONS)]
        functions += [
            f"__attribute__((always_inline)) inline void site_{n}() {wait}"
            for n in range(FUNCTIONS, FUNCTIONS + INLINED)
        ]
        calls = [f"shop::site_{n}();" for n in range(len(functions))]
        source, program = self.scratch / "many.cc", self.scratch / "many"
        source.write_text(SOURCE % ("\n".join(functions), "\n".join(calls)))
        run(["c++", "-g", "-pthread", "-o", program, source], timeout=600)
        run([program], env=self.preloaded(SPINSHIM_SIZE="256"))
        formats = ("text", "html", "csv", "folded", "pprof", "openmetrics", "trace", "json")
        jobs = {name: ["-f", name] for name in formats}
        for name, options in {**jobs, "reopened": [self.scratch / "json"]}.items():
            before = cpu_seconds()
            self.spinshim("report", *options, "-o", self.scratch / name, timeout=600)
            seconds = cpu_seconds() - before
            tell(f"{name}: {seconds:.2f} s of CPU for {len(functions)} sites")
            with self.subTest(name), tolerance():
                self.assertLess(seconds, SECONDS_MAX)
        self.assertEqual(
            {site["function"] for site in self.report()["sites"]},
            {f"shop::(anonymous namespace)::site_{n}" for n in range(len(functions))},
        )
