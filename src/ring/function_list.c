#include "ring/function_list.h"

int function_list_check(struct error *err)
{
    (void)err;
    return 0;
}
