#include "cli/host_counters_table.h"
#include "cli/host_output.h"
#include "cli/reading.h"

#define DEFAULT_ROWS 10

static void write_text(const struct host_tables *tables, const struct reading *reading,
                       size_t shown, struct buffer *out)
{
    host_tables_as_text(tables, shown, out);
    size_t before = out->size;
    host_counters_as_text(reading->source, &reading->selection, out);
    if (out->size == before)
        buffer_add_string(out, tables->counters_asked
                                   ? "Counters: none were read in this part of the run.\n"
                                   : "Counters: none. 'steptrace run --host-sys "
                                     "cpu,mem,disk,network' records them.\n");
    reading_notes_as_text(reading->source, out);
}

static void write_json(const struct host_tables *tables, const struct reading *reading,
                       struct buffer *out)
{
    struct json json = reading_begin_json(out);
    host_tables_as_json(tables, &json);
    host_counters_as_json(reading->source, &reading->selection, &json);
    reading_end_json(reading->source, &json);
}

static int host(const struct command *command, char **words)
{
    const char *as_json = NULL, *top = NULL;
    const struct option options[] = {
        {"json", 0, NULL, "print one JSON object, with every row", &as_json},
        {"top", 0, "N", "rows in each table (default 10; 0 for all)", &top},
        {0},
    };
    struct reading reading;
    struct error err;
    reading_parse(&reading, command, words, options);
    size_t shown = reading_parse_top(command, top, DEFAULT_ROWS);
    if (reading_open(&reading, &err) < 0)
        return command_fail(&err);

    struct host_tables tables;
    struct buffer out = {0};
    host_tables_make(&tables, reading.source, &reading.selection);
    if (as_json)
        write_json(&tables, &reading, &out);
    else
        write_text(&tables, &reading, shown, &out);
    host_tables_free(&tables);
    source_close(reading.source);
    return command_print(&out);
}

const struct command host_command = {
    "host",
    "RUN [OPTION...]",
    "Show Python functions, GC, threads, CPU samples and counters",
    "steptrace host out --rank 0 --steps 10-20",
    host,
    .details = "It also has the blocking calls of 'steptrace run --host-sys osrt'. A section "
               "without data says how to record it. RUN is a directory that 'steptrace run' wrote "
               "or is still writing, or another profiler's files.",
};
