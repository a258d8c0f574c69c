#include "check.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/files.h"

int make_scratch_directory(void **state)
{
    *state = xasprintf("%s/steptrace-test-XXXXXX", files_temporary_directory());
    return mkdtemp(*state) ? 0 : -1;
}

int remove_scratch_directory(void **state)
{
    int result = files_remove_tree(*state);
    free(*state);
    return result;
}
