#include "collector/symboliser.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "collector/libraries.h"

struct region {
    uint64_t begin, end, offset;
    char *path;              /* NULL for generated code */
    struct library *library; /* read when it is first needed */
};

/* All the code that the process was ever seen to have, so that names outlast it. */
struct symboliser {
    struct region *regions;
    size_t count, capacity;
};

static struct region *region_at(const struct symboliser *symboliser, uint64_t address)
{
    for (size_t i = symboliser->count; i-- > 0;)
        if (symboliser->regions[i].begin <= address && address < symboliser->regions[i].end)
            return &symboliser->regions[i];
    return NULL;
}

/* As in "7f00-7f80 r-xp 00026000 fe:01 1234   /lib/libc.so.6". */
static void add_region(struct symboliser *symboliser, char *line)
{
    struct region region = {strtoull(line, &line, 16)};
    region.end = *line == '-' ? strtoull(line + 1, &line, 16) : 0;
    if (strnlen(line, 5) < 5 || line[3] != 'x')
        return;
    region.offset = strtoull(line + 5, &line, 16);
    const struct region *known = region_at(symboliser, region.begin);
    if (known && known->begin == region.begin && known->end == region.end)
        return;
    line[strcspn(line, "\n")] = '\0';
    const char *path = strchr(line, '/') ?: strstr(line, VDSO_PATH);
    region.path = path ? xstrdup(path) : NULL;
    ARRAY_RESERVE(symboliser->regions, symboliser->capacity, symboliser->count + 1);
    symboliser->regions[symboliser->count++] = region;
}

static void read_regions(struct symboliser *symboliser, int64_t pid)
{
    char path[64], *line = NULL;
    size_t capacity = 0;
    snprintf(path, sizeof path, "/proc/%" PRId64 "/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return;
    while (getline(&line, &capacity, maps) > 0)
        add_region(symboliser, line);
    free(line);
    fclose(maps);
}

bool symboliser_locate(struct symboliser **state, int64_t pid, uint64_t address,
                       struct code_place *place)
{
    if (!*state)
        *state = xcalloc(1, sizeof **state);
    struct region *region = region_at(*state, address);
    if (!region) {
        read_regions(*state, pid);
        region = region_at(*state, address);
    }
    if (!region)
        return false;
    if (region->path && !region->library)
        region->library = library_acquire(region->path);
    *place = (struct code_place){region->library, address - region->begin + region->offset,
                                 region->begin, region->end};
    return true;
}

void symboliser_name(struct symboliser **state, int64_t pid, uint64_t address, struct frame *frame)
{
    struct code_place place;
    if (symboliser_locate(state, pid, address, &place) && place.library) {
        library_name(place.library, place.offset, frame);
        return;
    }
    static char name[32];
    snprintf(name, sizeof name, "0x%" PRIx64, address);
    frame->function = text_of(name);
    frame->file = text_of("?");
    frame->line = 0;
}

void symboliser_free(struct symboliser *symboliser)
{
    if (!symboliser)
        return;
    for (size_t i = 0; i < symboliser->count; i++) {
        if (symboliser->regions[i].library)
            library_release(symboliser->regions[i].library);
        free(symboliser->regions[i].path);
    }
    free(symboliser->regions);
    free(symboliser);
}
