/* The importer of PyTorch's memory snapshots, and its reader of pickles. */
#include "support/imports.h"

const char *const fuzz_files[] = {"rank1.pickle", NULL};

static struct buffer seed;

static void text(const char *string)
{
    buffer_printf(&seed, "\x8c%c%s", (char)strlen(string), string);
}

static void number(const char *key, int64_t value)
{
    text(key);
    buffer_add(&seed, "\x8a\x08", 2);
    buffer_add(&seed, &value, sizeof value);
}

static void word(const char *key, const char *value)
{
    text(key);
    text(value);
}

/* "(" begins the items, "u" adds them to a dict "}", and "e" to a list "]". */
static void opcodes(const char *key, const char *codes)
{
    if (key)
        text(key);
    buffer_add_string(&seed, codes);
}

static void frame(const char *name, const char *file, int64_t line)
{
    opcodes(NULL, "}(");
    word("name", name);
    word("filename", file);
    number("line", line);
    opcodes(NULL, "u");
}

static void block(const char *state, int64_t size)
{
    opcodes(NULL, "}(");
    word("state", state);
    number("size", size);
    opcodes("history", "]}(");
    number("real_size", size - 100);
    opcodes("frames", "h\x01uau");
}

static void entry(const char *action, int64_t address, int64_t size, int64_t time_us)
{
    opcodes(NULL, "}(");
    word("action", action);
    number(strcmp(action, "oom") ? "addr" : "device_free", address);
    number("size", size);
    number("time_us", time_us);
    opcodes("frames", "h\x01u");
}

static void annotation(const char *name, const char *stage, int64_t time_us)
{
    opcodes(NULL, "}(");
    word("name", name);
    word("stage", stage);
    number("time_us", time_us);
    opcodes(NULL, "u");
}

static void add_snapshot(int64_t tick, const char *range)
{
    opcodes(NULL, "\x80\x04}(");
    opcodes("own", "](");
    frame("torch::autograd::generated::MulBackward0::apply(int)", "??", 0);
    frame("step", "train.py", 7);
    opcodes(NULL, "eq\x01");
    opcodes("object", "ccollections\nOrderedDict\n)R");
    opcodes("segments", "]}(");
    number("address", 4096);
    number("total_size", 4096);
    opcodes("blocks", "](");
    block("active_allocated", 1024);
    block("active_allocated", 1024);
    block("inactive", 2048);
    opcodes(NULL, "eua");
    opcodes("device_traces", "]](");
    entry("workspace_snapshot", 65536, 512, tick);
    entry("segment_alloc", 65536, 512, tick);
    entry("alloc", 65536, 512, tick);
    entry("segment_map", 6144, 2048, tick);
    entry("free_requested", 6144, 100, 2 * tick);
    entry("free_completed", 6144, 100, 3 * tick);
    entry("oom", 512, 900, 4 * tick);
    entry("alloc", 5120, 924, 5 * tick);
    entry("oom", 512, 2000, 7 * tick);
    opcodes(NULL, "ea");
    opcodes("external_annotations", "](");
    annotation(range, "START", 3 * tick);
    annotation(range, "END", 6 * tick);
    opcodes(NULL, "eu.");
    FUZZ_ADD_IMPORT_SEED(buffer_text(&seed));
    buffer_free(&seed);
}

void fuzz_make_seeds(void)
{
    add_snapshot(0, "");
    add_snapshot(1000, "ProfilerStep#3");
    add_snapshot(1000, "Optimizer.step#SGD.step");
}
