#include "import/ascend/ascend.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "import/ascend/database.h"
#include "import/ascend/identity.h"
#include "import/ascend/tables.h"
#include "import/ascend/timeline.h"
#include "import/input.h"

static enum part recognise(const char *path, struct text head, enum maker *maker)
{
    if ((*maker = database_recognise(path, head)))
        return PART_DATABASE;
    if ((*maker = timeline_recognise(path, head)))
        return PART_TIMELINE;
    enum part part = tables_recognise(head, maker);
    if (part != PART_COUNT)
        return part;
    /* Reading a table that is only named as one says which column it lacks. */
    part = layout_part_by_name(path, maker);
    return part == PART_TIMELINE || part == PART_DATABASE ? PART_COUNT : part;
}

static int find_files(struct layout *layout, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        layout_of_directory(layout, path);
        return 0;
    }
    char *head = xcalloc(IMPORT_HEAD_SIZE, 1);
    struct input *input = input_open(path, err);
    ssize_t size = input ? input_read(input, head, IMPORT_HEAD_SIZE, err) : -1;
    enum part part =
        size < 0 ? PART_COUNT : recognise(path, (struct text){head, (size_t)size}, &layout->maker);
    if (part != PART_COUNT)
        layout_of_file(layout, path, part);
    input_close(input);
    free(head);
    return size < 0 ? -1 : 0;
}

/* A file that fails costs only what it alone holds. */
struct outcome {
    size_t read;
    struct error failures[PART_COUNT];
};

static void take_result(struct outcome *outcome, enum part part, int result,
                        const struct error *why)
{
    outcome->read += result == 0;
    if (result < 0 && !*outcome->failures[part].message)
        outcome->failures[part] = *why;
}

static void read_tables(struct capture *capture, const struct layout *layout, enum part part,
                        struct outcome *outcome)
{
    struct error why;
    for (size_t i = 0; i < layout->parts[part].count; i++)
        take_result(outcome, part,
                    tables_read(capture, part, layout->parts[part].items[i].path, &why), &why);
    capture_next_file(capture);
}

/* The timeline knows most of a task, then task_time, then op_summary, which alone has the types. */
static void read_text(struct capture *capture, const struct layout *layout, struct outcome *outcome)
{
    const struct part_files *parts = layout->parts, *operators = &parts[PART_OPERATORS];
    struct error why;
    int64_t rows = 0;
    bool has_others = parts[PART_TIMELINE].count || parts[PART_TASKS].count, has_ranges = false;
    for (size_t i = 0; has_others && i < operators->count; i++)
        if (tables_read_types(capture, operators->items[i].path, &rows, &why) < 0)
            take_result(outcome, PART_OPERATORS, -1, &why);
    if (parts[PART_TIMELINE].count)
        take_result(outcome, PART_TIMELINE,
                    timeline_read(capture, &parts[PART_TIMELINE], &has_ranges, &why), &why);
    capture_next_file(capture);
    if (!capture->fed[CLASS_KERNEL].count)
        read_tables(capture, layout, PART_TASKS, outcome);
    if (!rows || rows > capture->fed[CLASS_KERNEL].count + capture->fed[CLASS_COLLECTIVE].count)
        read_tables(capture, layout, PART_OPERATORS, outcome);
    if (!capture->steps.count || capture->steps.marks < STEPS_OF_ITERATIONS)
        read_tables(capture, layout, PART_STEPS, outcome);
    if (!has_ranges)
        read_tables(capture, layout, PART_RANGES, outcome);
    read_tables(capture, layout, PART_BLOCKS, outcome);
    read_tables(capture, layout, PART_POOLS, outcome);
}

static int refuse_raw(const struct layout *layout, const char *path, struct error *err)
{
    if (layout->maker == MAKER_TORCH_NPU)
        return error_set(err,
                         "%s has no timeline, table or database yet. Make them with "
                         "torch_npu.profiler.profiler.analyse('%s')",
                         path, path);
    return error_set(err,
                     "%s has no timeline, table or database yet. Make them with CANN's "
                     "'msprof --export=on --output=%s'",
                     path, path);
}

static int read_layout(struct capture *capture, const struct layout *layout, const char *path,
                       struct error *err)
{
    const struct part_files *parts = layout->parts;
    struct outcome outcome = {0};
    if (parts[PART_DATABASE].count && !parts[PART_TIMELINE].count)
        return database_read(capture, parts[PART_DATABASE].items[0].path, err);
    read_text(capture, layout, &outcome);
    for (int part = 0; part < PART_COUNT; part++) {
        const char *why = outcome.failures[part].message;
        if (*why && !outcome.read)
            return error_set(err, "%s", why);
        if (*why)
            notes_add(capture->notes, "A file is left out, wholly or from its fault on: %s.", why);
    }
    return outcome.read ? 0 : refuse_raw(layout, path, err);
}

static int read_recording(struct intake *intake, const char *path, struct error *err)
{
    struct layout layout = {0};
    struct capture capture = {.device_kind = DEVICE_NPU};
    int result = find_files(&layout, path, err);
    if (result == 0) {
        bool is_first = identity_read(&capture, intake, layout.root, path);
        result = read_layout(&capture, &layout, path, err);
        if (layout.has_older_exports)
            notes_add(capture.notes, "%s holds several exports, and the newest is read.", path);
        /* Each would count the memory that was live before it again. */
        if (!is_first && capture.pools.has_entries)
            notes_add(capture.notes, "Memory is from each process's first recording alone. Name "
                                     "another's directory to see its memory.");
        capture.pools.has_entries &= is_first;
    }
    if (result == 0)
        result = capture_finish(&capture, err);
    capture_free(&capture);
    layout_free(&layout);
    return result;
}

static enum maker maker_of_file(const char *path, struct text head)
{
    enum maker maker;
    enum part part = recognise(path, head, &maker);
    /* Alone, a table of steps says nothing of what happened in them. */
    return part == PART_COUNT || part == PART_STEPS ? MAKER_NONE : maker;
}

static enum maker maker_of_directory(const char *path)
{
    struct layout layout = {0};
    layout_of_directory(&layout, path);
    layout_free(&layout);
    return layout.maker;
}

static bool is_msprofs_file(const char *path, struct text head)
{
    return maker_of_file(path, head) == MAKER_MSPROF;
}

static bool is_msprofs_directory(const char *path)
{
    return maker_of_directory(path) == MAKER_MSPROF;
}

static bool is_torchs_file(const char *path, struct text head)
{
    return maker_of_file(path, head) == MAKER_TORCH_NPU;
}

static bool is_torchs_directory(const char *path)
{
    return maker_of_directory(path) == MAKER_TORCH_NPU;
}

const struct importer msprof_importer = {"msprof output", is_msprofs_file, is_msprofs_directory,
                                         read_recording, .lacks_column = tables_lack_column};
const struct importer torch_npu_importer = {"torch_npu profiler output", is_torchs_file,
                                            is_torchs_directory, read_recording};
