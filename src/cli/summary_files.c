#include "cli/summary_files.h"

#include <glob.h>
#include <stdlib.h>

#include "base/build_id.h"
#include "base/output.h"
#include "base/progress_bar.h"
#include "cli/command.h"
#include "trace/block.h"
#include "trace/run.h"

#define FILE_NAME ".summary"
#define CHUNK_SIZE (1 << 20)

/* The first block of a summary. Its bytes follow in more blocks. */
struct head {
    uint64_t premises;
    int64_t laps_size, size;
};

/* Stands for all that a summary rests on. */
static uint64_t premises_of(struct source *source, size_t first)
{
    struct buffer all = {0};
    buffer_add_text(&all, build_id());
    const struct process *head = &source->processes[first];
    for (const struct process *at = head; at < head + family_size(source, first); at++) {
        int64_t numbers[] = {at->role, at->rank, at->id.pid, at->begin_ns, at->end_ns, at->ended};
        buffer_add(&all, numbers, sizeof numbers);
        buffer_add_text(&all, text_of(at->host));
        run_describe_files(source, at, &all);
    }
    uint64_t hash = text_hash(buffer_text(&all));
    buffer_free(&all);
    return hash;
}

static uint64_t with_ending(uint64_t premises, const struct source *source)
{
    return premises + 1 + (source_attempt(source)->exit_code == 0);
}

static void add_block(struct output *out, enum block_kind kind, struct text payload)
{
    struct buffer packed = {0};
    block_pack(&(struct block_header){.kind = kind}, payload, &packed);
    buffer_add(&out->pending, packed.data, packed.size);
    buffer_free(&packed);
    output_drain(out);
}

static bool store_one(const struct summaries *summaries, size_t first, struct output *out)
{
    const struct summary_place *place = &summaries->places[first];
    struct head head = {premises_of(summaries->source, first), place->laps_end - place->begin,
                        place->end - place->begin};
    struct summary summary;
    summaries_get(summaries, first, &summary);
    if (summary.depends_on_ending)
        head.premises = with_ending(head.premises, summaries->source);
    /* Notes name a damaged file by the path that the reader gave, which may differ next time. */
    const char *path = run_path(summaries->source);
    struct text notes = buffer_text(&summary.memory_notes.lines.bytes);
    bool names_files = notes_count(&summary.reading_notes) ||
                       (notes.size && memmem(notes.data, notes.size, path, strlen(path)));
    summary_free(&summary);
    if (names_files)
        return false;
    add_block(out, BLOCK_SUMMARY_HEAD, (struct text){(const char *)&head, sizeof head});
    struct buffer chunk = {0};
    for (int64_t at = place->begin; at < place->end; at += CHUNK_SIZE, chunk.size = 0) {
        tape_read(&summaries->tapes[place->tape], at, (size_t)MIN(place->end - at, CHUNK_SIZE),
                  &chunk);
        add_block(out, BLOCK_SUMMARY, buffer_text(&chunk));
    }
    buffer_free(&chunk);
    return true;
}

int64_t summary_files_store(const struct summaries *summaries, const char *directory,
                            struct error *err)
{
    const struct source *source = summaries->source;
    char *path = xasprintf("%s/" FILE_NAME, directory);
    struct output out;
    int64_t ranks = 0;
    int result = output_open(&out, path, err);
    for (size_t i = 0; result == 0 && i < source->process_count; i += family_size(source, i))
        ranks += store_one(summaries, i, &out) && source->processes[i].role == ROLE_RANK;
    if (result == 0)
        result = output_commit(&out, err);
    output_close(&out);
    free(path);
    return result < 0 ? -1 : ranks;
}

struct loader {
    struct summaries *summaries;
    struct map wanted; /* premises to a family's first process */
    struct block_file file;
    struct buffer payload;
};

static bool load_block(struct loader *loader, enum block_kind kind)
{
    struct block_header header;
    return block_file_next(&loader->file, &header) && header.kind == kind &&
           block_file_read(&loader->file, &header, &loader->payload) && !loader->file.damaged_bytes;
}

static bool load_one(struct loader *loader)
{
    struct head head;
    if (!load_block(loader, BLOCK_SUMMARY_HEAD) || loader->payload.size != sizeof head)
        return false;
    memcpy(&head, loader->payload.data, sizeof head);
    const uint64_t *first = map_find(&loader->wanted, head.premises);
    struct tape *tape = &loader->summaries->tapes[0];
    int64_t begin = tape_size(tape), size = 0;
    for (; size < head.size && load_block(loader, BLOCK_SUMMARY);
         size += (int64_t)loader->payload.size)
        if (first)
            tape_add(tape, buffer_text(&loader->payload));
    if (size != head.size || head.laps_size < 0 || head.laps_size >= size)
        return false;
    if (!first)
        return true;
    struct summary_place *place = &loader->summaries->places[*first];
    *place = (struct summary_place){0, begin, begin + head.laps_size, begin + size};
    struct summary summary;
    if (!summaries_get(loader->summaries, *first, &summary))
        place->end = 0;
    summary_free(&summary);
    return true;
}

/* In a node's directory that was given itself, in those of a run, or in runs copied side by side.
 */
static void find_files(const char *directory, glob_t *found)
{
    struct buffer pattern = {0};
    for (const char *at = directory; *at; at++)
        buffer_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    for (int depth = 0; depth < 3; depth++) {
        size_t size = pattern.size;
        buffer_add_string(&pattern, "/" FILE_NAME);
        glob(buffer_string(&pattern), GLOB_NOSORT | (depth ? GLOB_APPEND : 0), NULL, found);
        pattern.size = size;
        buffer_add_string(&pattern, "/*");
    }
    buffer_free(&pattern);
}

static void tell_of_the_rest(const struct summaries *summaries)
{
    int64_t ranks = 0, rest = 0;
    for (size_t i = 0; i < summaries->source->process_count; i++) {
        bool is_rank = summaries->source->processes[i].role == ROLE_RANK;
        ranks += is_rank;
        rest += is_rank && !summaries->places[i].end;
    }
    if (rest)
        command_warn("For %s of %s rank%s there is no summary of the present files by this build, "
                     "so the files are read.",
                     count_label(rest).text, count_label(ranks).text, plural(ranks));
}

void summary_files_load(struct summaries *summaries)
{
    struct source *source = summaries->source;
    struct loader loader = {summaries};
    glob_t found = {0};
    find_files(run_path(source), &found);
    progress_bar_begin("Loading summaries", (int64_t)found.gl_pathc);
    for (size_t i = 0; found.gl_pathc && i < source->process_count; i += family_size(source, i)) {
        uint64_t premises = premises_of(source, i);
        *map_at(&loader.wanted, premises) = i;
        *map_at(&loader.wanted, with_ending(premises, source)) = i;
    }
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct error ignored;
        if (block_file_open(&loader.file, found.gl_pathv[i], &ignored) == 0)
            while (load_one(&loader))
                continue;
        block_file_close(&loader.file);
        progress_bar_advance(1);
    }
    progress_bar_end();
    if (found.gl_pathc)
        tell_of_the_rest(summaries);
    globfree(&found);
    map_free(&loader.wanted);
    buffer_free(&loader.payload);
}
