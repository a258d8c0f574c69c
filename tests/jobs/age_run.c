/* Usage: age_run RUN HOST STRIDE */
#include <stdlib.h>

#include "../c/support/ageing.h"

int main(int count, char **words)
{
    return !(count == 4 && age_node(words[1], words[2], strtoll(words[3], NULL, 10)));
}
