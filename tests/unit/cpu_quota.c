/* Reads quotas from a simulated cgroup tree. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "interpose/platform/cpus.h"
#include "tests/support/unit.h"

static char root[] = "/tmp/spinshim-cgroup-XXXXXX";

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void version_2_takes_the_tightest_ancestor(void **state)
{
    (void)state;
    assert_int_equal(mkdir("a", 0700) | mkdir("a/b", 0700), 0);
    put("a/b/cpu.max", "max 100000\n");
    assert_int_equal(cpus_quota(root, "0::/a/b\n"), UINT32_MAX);
    put("a/cpu.max", "250000 100000\n");
    assert_int_equal(cpus_quota(root, "0::/a/b\n"), 3);
    put("a/b/cpu.max", "50000 100000\n");
    assert_int_equal(cpus_quota(root, "0::/a/b\n"), 1);
}

static void version_1_in_a_container_has_the_limit_at_its_root(void **state)
{
    (void)state;
    assert_int_equal(mkdir("cpu", 0700), 0);
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cpus_quota(root, "3:cpu,cpuacct:/docker/x\n"), UINT32_MAX);
    put("cpu/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(cpus_quota(root, "4:memory:/m\n3:cpu,cpuacct:/docker/x\n"), 2);
    assert_int_equal(cpus_quota(root, "3:cpuset:/docker/x\n"), UINT32_MAX);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_takes_the_tightest_ancestor),
        cmocka_unit_test(version_1_in_a_container_has_the_limit_at_its_root),
    };
    if (!mkdtemp(root) || chdir(root) != 0)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS) != 0 || failed;
}
