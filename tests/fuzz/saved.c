/* The input is a saved profile. */
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/model/saved.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char error[ERROR_MAX] = "";
    int file = memory_file(data, size);
    struct profile *profile = saved_read(file, error);
    REQUIRE(profile || error[0]);
    if (profile)
        exercise(profile, size);
    (void)close(file);
    return 0;
}
