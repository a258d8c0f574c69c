#include "export/msleaks/file.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

int msleaks_file_open(struct msleaks_file *file, const char *path, const char *table,
                      struct error *err)
{
    *file = (struct msleaks_file){.csv = {&file->output.pending}};
    if (table) {
        if (!(file->database = database_open(path, err)))
            return -1;
        file->table = database_add_table(
            file->database, table,
            "ID INTEGER, Event TEXT, \"Event Type\" TEXT, Name TEXT, \"Timestamp(ns)\" INTEGER, "
            "\"Process Id\" INTEGER, \"Thread Id\" INTEGER, \"Device Id\" TEXT, Ptr TEXT, "
            "Attr TEXT, \"Call Stack(Python)\" TEXT, \"Call Stack(C)\" TEXT");
        return 0;
    }
    if (output_open(&file->output, path, err) < 0) {
        output_close(&file->output);
        return -1;
    }
    csv_put_header(&file->csv, "ID,Event,Event Type,Name,Timestamp(ns),Process Id,Thread Id,"
                               "Device Id,Ptr,Attr,Call Stack(Python),Call Stack(C)");
    return 0;
}

void msleaks_file_attribute(struct msleaks_file *file, const char *key, const char *format, ...)
{
    char value[128];
    va_list values;
    va_start(values, format);
    vsnprintf(value, sizeof value, format, values);
    va_end(values);
    buffer_printf(&file->attributes, file->database ? "%c\"%s\":\"%s\"" : "%c%s:%s",
                  file->attributes.size ? ',' : '{', key, value);
}

static void put_text(struct msleaks_file *file, struct text text)
{
    if (file->database)
        database_put_text(file->table, text);
    else
        csv_put_text(&file->csv, text);
}

static void put_integer(struct msleaks_file *file, int64_t value)
{
    if (file->database)
        database_put_integer(file->table, value);
    else
        csv_put_integer(&file->csv, value);
}

static void put_and_empty(struct msleaks_file *file, struct buffer *text)
{
    if (text->size && !file->database)
        csv_put_quoted(&file->csv, buffer_text(text));
    else
        put_text(file, text->size ? buffer_text(text) : text_of(""));
    text->size = 0;
}

void msleaks_file_put(struct msleaks_file *file, struct msleaks_row row)
{
    char device[24] = "cpu", address[24] = "N/A";
    if (row.device >= 0)
        snprintf(device, sizeof device, "%" PRId64, row.device);
    if (row.has_address)
        snprintf(address, sizeof address, "0x%016" PRIx64, row.address);
    put_integer(file, row.id ?: ++file->last_id);
    put_text(file, text_of(row.event));
    put_text(file, text_of(row.type));
    put_text(file, row.name.size ? row.name : text_of("N/A"));
    put_integer(file, row.time_ns);
    put_integer(file, file->pid);
    put_integer(file, row.thread);
    put_text(file, text_of(device));
    put_text(file, text_of(address));
    buffer_add_string(&file->attributes, file->attributes.size ? "}" : "");
    put_and_empty(file, &file->attributes);
    put_and_empty(file, &file->python_stack);
    put_and_empty(file, &file->native_stack);
    if (file->database)
        return database_end_row(file->table);
    csv_end_row(&file->csv);
    output_drain(&file->output);
}

int msleaks_file_commit(struct msleaks_file *file, struct error *err)
{
    int result =
        file->database ? database_commit(file->database, err) : output_commit(&file->output, err);
    if (file->database)
        database_close(file->database);
    else
        output_close(&file->output);
    buffer_free(&file->attributes);
    buffer_free(&file->python_stack);
    buffer_free(&file->native_stack);
    return result;
}
