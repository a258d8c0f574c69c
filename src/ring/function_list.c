#include "ring/function_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "ring/settings.h"

#define MAX_NAME 256

struct reading {
    struct function_list *list;
    struct error *err;
    bool failed;
};

/* Only the first error is kept. */
static struct error *next_error(struct reading *reading, struct error *spare)
{
    bool is_first = !reading->failed;
    reading->failed = true;
    return is_first ? reading->err : spare;
}

static struct text trimmed(struct text text)
{
    while (text.size && strchr(" \t\r\n", text.data[text.size - 1]))
        text.size--;
    while (text.size && strchr(" \t", *text.data))
        text = (struct text){text.data + 1, text.size - 1};
    return text;
}

/* A script's name may have hyphens. */
static bool is_name_byte(unsigned char byte, bool in_module)
{
    return byte >= 0x80 || byte == '_' || (byte >= '0' && byte <= '9') ||
           ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || (in_module && byte == '-');
}

/* Rewrites sysTrace's module@Class@method as module:Class.method. False if it is neither. */
static bool normalise(struct text entry, char name[MAX_NAME])
{
    if (entry.size >= MAX_NAME)
        return false;
    bool in_module = true, after_separator = true;
    for (size_t i = 0; i < entry.size; i++) {
        char byte = entry.data[i];
        if (byte == '@')
            byte = in_module ? ':' : '.';
        bool separates = byte == '.' || (byte == ':' && in_module);
        if (separates ? after_separator : !is_name_byte((unsigned char)byte, in_module))
            return false;
        in_module &= byte != ':';
        after_separator = separates;
        name[i] = byte;
    }
    name[entry.size] = '\0';
    return !in_module && !after_separator;
}

bool function_list_takes(struct text entry)
{
    char name[MAX_NAME];
    return normalise(entry, name);
}

static void add(struct reading *reading, struct text entry, const char *place)
{
    struct function_list *list = reading->list;
    char name[MAX_NAME], line[MAX_NAME + 2];
    struct error spare;
    entry = trimmed(entry);
    /* sysTrace's line for garbage collection, which is always recorded here. */
    if (!entry.size || text_equal(entry, text_of("GC")))
        return;
    if (!normalise(entry, name)) {
        error_set(next_error(reading, &spare),
                  "%s: '%.*s' is not of the form module:function or module:Class.method", place,
                  (int)MIN(entry.size, 80), entry.data);
        return;
    }
    size_t used = strlen(list->lines);
    size_t size = (size_t)snprintf(line, sizeof line, "%c%s\n", FUNCTION_NOT_FOUND, name);
    if (strstr(list->lines, line))
        return;
    if (list->count == MAX_CHOSEN_FUNCTIONS || used + size >= sizeof list->lines) {
        error_set(next_error(reading, &spare),
                  "%s: too many Python functions; the limit is %d, with %d KB of names", place,
                  MAX_CHOSEN_FUNCTIONS, CHOSEN_FUNCTIONS_SIZE / 1024);
        return;
    }
    memcpy(list->lines + used, line, size + 1);
    list->count++;
}

static void read_file(struct reading *reading, const char *path)
{
    struct error spare;
    struct stat status;
    /* Every process reads it afresh, and would wait for ever on a pipe. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        error_set(next_error(reading, &spare), "the function list %s is not a regular file", path);
        return;
    }
    FILE *file = fopen(path, "re");
    char *line = NULL, place[512];
    size_t capacity = 0;
    for (unsigned number = 1; file && getline(&line, &capacity, file) >= 0; number++) {
        snprintf(place, sizeof place, "%.400s, line %u", path, number);
        add(reading, (struct text){line, strcspn(line, "#")}, place);
    }
    if (!file || ferror(file))
        error_from_errno(next_error(reading, &spare), "cannot read the function list %s", path);
    free(line);
    if (file)
        fclose(file);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

bool function_list_is_given(void)
{
    return *variable(VARIABLE_PYTHON_FUNCTION) || *variable(VARIABLE_PYTHON_FUNCTION_LIST);
}

int function_list_read(struct function_list *list, struct error *err)
{
    struct reading reading = {list, err};
    list->lines[0] = '\0';
    list->count = 0;
    for (const char *at = variable(VARIABLE_PYTHON_FUNCTION); *at;) {
        size_t size = strcspn(at, ",");
        add(&reading, (struct text){at, size}, "--python-function");
        at += size + (at[size] == ',');
    }
    const char *path = variable(VARIABLE_PYTHON_FUNCTION_LIST);
    if (*path)
        read_file(&reading, path);
    return reading.failed ? -1 : 0;
}

int function_list_check(struct error *err)
{
    const char *path = variable(VARIABLE_PYTHON_FUNCTION_LIST);
    char absolute[PATH_MAX];
    if (*path) {
        if (settings_absolute_path(path, absolute, err) < 0)
            return -1;
        setenv(VARIABLE_PYTHON_FUNCTION_LIST, absolute, 1);
    }
    struct function_list list;
    return function_list_read(&list, err);
}
