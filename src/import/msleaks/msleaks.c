#include "import/msleaks/msleaks.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/progress_bar.h"
#include "import/input.h"
#include "import/msleaks/dump.h"

struct dump_file {
    const char *path;
    bool is_database, has_rows, has_python_calls;
    int64_t begin_ns, end_ns;
};

static bool knows_file(const char *path, struct text head)
{
    return records_are_in(path, head, dump_columns) ||
           records_are_in(path, head, python_trace_columns);
}

static const char *lacks_column(struct text head)
{
    return csv_head_lacks(head, dump_columns) ?: csv_head_lacks(head, python_trace_columns);
}

static struct dump_file look_at(const char *path)
{
    struct error ignored;
    char *bytes = xcalloc(1, IMPORT_HEAD_SIZE);
    struct input *input = input_open(path, &ignored);
    ssize_t size = input ? input_read(input, bytes, IMPORT_HEAD_SIZE, &ignored) : 0;
    input_close(input);
    struct text head = {bytes, (size_t)MAX(size, 0)};
    struct dump_file file = {path, records_head_is_database(head),
                             .has_python_calls = records_are_in(path, head, python_trace_columns),
                             INT64_MAX};
    file.has_rows = !file.has_python_calls || records_are_in(path, head, dump_columns);
    free(bytes);
    /* It is scanned before it is read. */
    struct stat status;
    if (stat(path, &status) == 0)
        progress_bar_lengthen(status.st_size);
    return file;
}

static void scan_python_calls(struct records *records, struct dump_file *file)
{
    struct error ignored;
    struct row call;
    for (int64_t end_ns; records_next(records, &ignored) > 0 &&
                         row_read_python_call(&call, &end_ns, records, &ignored) == 0;) {
        file->begin_ns = call.time_ns < 0 ? file->begin_ns : MIN(file->begin_ns, call.time_ns);
        file->end_ns = MAX(file->end_ns, MAX(call.time_ns, end_ns));
    }
}

static void scan(struct dump *dump, struct dump_file *file)
{
    struct error ignored;
    struct notes unheard = {0};
    const struct csv_column *columns = file->has_rows ? dump_columns : python_trace_columns;
    struct records *records =
        records_open(file->path, file->is_database, columns, &unheard, &ignored);
    if (records && file->has_rows)
        dump_scan(dump, records, &file->begin_ns, &file->end_ns);
    else if (records)
        scan_python_calls(records, file);
    if (records)
        records_close(records);
    notes_free(&unheard);
}

/* Every launch adds to the same directory. Files are of one launch if their times overlap. */
static int64_t find_newest_launch(const struct dump_file *files, size_t count)
{
    int64_t begin_ns = 0;
    for (size_t i = 0; i < count; i++)
        begin_ns = MAX(begin_ns, files[i].end_ns);
    for (bool moved = true; moved;) {
        moved = false;
        for (const struct dump_file *file = files; file < files + count; file++)
            if (file->end_ns >= begin_ns && file->begin_ns < begin_ns) {
                begin_ns = file->begin_ns;
                moved = true;
            }
    }
    return begin_ns;
}

static int read_table(struct dump *dump, const struct dump_file *file,
                      const struct csv_column *columns, struct error *err)
{
    struct records *records =
        records_open(file->path, file->is_database, columns, intake_notes(dump->intake), err);
    if (!records)
        return -1;
    int result = (columns == dump_columns ? dump_read : dump_read_python_calls)(dump, records, err);
    records_close(records);
    return result;
}

static int read_file(struct dump *dump, const struct dump_file *file, struct error *err)
{
    if (file->has_rows && read_table(dump, file, dump_columns, err) < 0)
        return -1;
    return file->has_python_calls ? read_table(dump, file, python_trace_columns, err) : 0;
}

static int read_dumps(struct intake *intake, const char *const *paths, size_t count,
                      struct error *err)
{
    struct dump_file *files = xcalloc(count, sizeof *files);
    struct dump dump = {intake};
    for (size_t i = 0; i < count; i++)
        files[i] = look_at(paths[i]);
    for (size_t i = 0; i < count; i++)
        scan(&dump, &files[i]);
    int64_t begin_ns = find_newest_launch(files, count), earlier = 0;
    const char *example = NULL;
    int result = -1;
    for (const struct dump_file *file = files; file < files + count; file++) {
        if (file->begin_ns != INT64_MAX && file->end_ns < begin_ns) {
            earlier++;
            example = file->path;
        } else if (read_file(&dump, file, err) == 0) {
            result = 0;
        } else if (count > 1) {
            notes_add(intake_notes(intake), "A file is left out from its fault on: %s.",
                      err->message);
        }
    }
    if (earlier)
        notes_add(intake_notes(intake),
                  "Only the newest launch is read. That leaves out %s dump%s %s.",
                  count_label(earlier).text, earlier == 1 ? "," : "s, such as", example);
    dump_finish(&dump);
    free(files);
    return result;
}

const struct importer msleaks_importer = {"msLeaks dump", knows_file, .read_together = read_dumps,
                                          lacks_column};
