/* Imports a path and walks all its events once, with no analysis. Prints their number. */
#include <stdio.h>

#include "import/import.h"

int main(int count, char **words)
{
    struct error err = {"usage: import_alone PATH"};
    struct source *source = count == 2 ? import_open(words[1], &err) : NULL;
    if (!source) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    long long events = 0;
    for (size_t i = 0; i < source->process_count; i++) {
        struct cursor *cursor = source->read(source, &source->processes[i], &SELECT_EVERYTHING);
        for (struct event event; cursor->next(cursor, &event);)
            events++;
        cursor->close(cursor);
    }
    printf("%lld\n", events);
    source_close(source);
    return 0;
}
