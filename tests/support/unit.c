#include "tests/support/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/text.h"

void unit_expect_ok(int result, const struct error *error, const char *file, int line)
{
    if (result == 0)
        return;
    print_error("%s\n", error_message(error));
    _fail(file, line);
}

int scratch_setup(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *path = text_format("%s/stallscope-test-XXXXXX", parent ? parent : "/tmp");

    *state = path;
    return path && mkdtemp(path) ? 0 : -1;
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int scratch_teardown(void **state)
{
    int result = nftw(*state, entry_remove, 16, FTW_DEPTH | FTW_PHYS);

    free(*state);
    return result;
}
