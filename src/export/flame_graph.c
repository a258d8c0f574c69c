#include "export/flame_graph.h"

#include "analysis/caveats.h"
#include "export/cpu_flame.h"
#include "export/memory_flame.h"

static void gather(struct flame_graph *flame, const struct export_request *request,
                   enum flame_side side, struct buffer *why_empty)
{
    const struct run_part *part = side == FLAME_RUN ? &request->run : &request->baseline;
    if (request->view == VIEW_CPU)
        cpu_flame_gather(flame, request, side, why_empty);
    else
        memory_flame_gather(flame, request, side, why_empty);
    if (why_empty->size)
        notes_add(&part->source->notes, "%s", buffer_string(why_empty));
    caveats_note(part->source, part->selection);
}

static void gather_baseline(struct flame_graph *flame, const struct export_request *request)
{
    struct buffer why_empty = {0};
    gather(flame, request, FLAME_BASELINE, &why_empty);
    buffer_free(&why_empty);
    struct notes *notes = &request->run.source->notes, *own = &request->baseline.source->notes;
    for (size_t i = 0; i < notes_count(own); i++) {
        struct text line = notes_line(own, i);
        if (table_find(&notes->lines, line) == TABLE_MISSING)
            notes_add(notes, "In the baseline: %.*s", (int)line.size, line.data);
    }
}

void flame_graph_read(struct flame_graph *flame, const struct export_request *request)
{
    gather(flame, request, FLAME_RUN, &flame->why_empty);
    if (request->baseline.source)
        gather_baseline(flame, request);
}

void flame_graph_free(struct flame_graph *flame)
{
    flame_free(&flame->tree);
    for (size_t side = 0; side < FLAME_SIDE_COUNT; side++)
        number_set_free(&flame->steps[side]);
    buffer_free(&flame->why_empty);
}
