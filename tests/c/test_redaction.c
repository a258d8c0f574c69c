#include <stdlib.h>

#include "analysis/redaction/redacted.h"
#include "model/stacks.h"
#include "support/check.h"
#include "support/memory_source.h"

static void learn(struct scrubber *scrubber, enum secret kind, const char *word)
{
    pseudonyms_learn(&scrubber->pseudonyms, kind, text_of(word), text_of(word));
}

static void texts_lose_what_is_private_and_no_more(void **state)
{
    static const struct {
        enum text_kind kind;
        const char *text, *expected; /* NULL if it stays */
    } cases[] = {
        {TEXT_LABEL, "ckpt_alice_3 on GPU-7, not gpu-70", "ckpt_user-1_3 on host-1, not gpu-70"},
        {TEXT_LABEL, "root of job 44123 in step 12", "root of job job-1 in step 12"},
        {TEXT_LABEL, "train/forward"},
        {TEXT_LABEL, "训练/验证"},
        {TEXT_LABEL, "保存到/data/x, to→/data/y", "保存到path-1, to→path-2"},
        {TEXT_LABEL, "Optimizer.step#AdamW.step"},
        {TEXT_LABEL, "model.net"},
        {TEXT_LABEL, "load#/data/x/a.bin", "load#a.bin"},
        {TEXT_LABEL, "file=data/x/a.bin, ~/b", "file=a.bin, path-1"},
        {TEXT_LABEL, "in /home/j.doe.", "in path-1."},
        {TEXT_LABEL, "in /data/My Big Set/a.bin now", "in a.bin now"},
        {TEXT_LABEL, "from /a/b to /a/c", "from path-1 to path-2"},
        {TEXT_LABEL, "exp-42 KEY=abc N=1", "value-1 KEY=value-2 N=1"},
        {TEXT_LABEL, "10.1.2.3%eth0_60000_0", "address-1_60000_0"},
        {TEXT_LABEL, "[fe80::1a]:80 0a:1b:2c:3d:4e:5f", "[address-1]:80 address-2"},
        {TEXT_LABEL, "db.corp.net, a@b.cc, (s3://b/k)", "address-1, address-2, (address-3)"},
        {TEXT_CODE, "c10d::add exp-42"},
        {TEXT_CODE, "Default/network-Net/Conv2D-op1"},
        {TEXT_CODE, "(owner PTA@model@weight)"},
        {TEXT_MESSAGE, "E: no 'my data/set' or runs/x", "E: no 'path-1' or path-2"},
        {TEXT_MESSAGE, "E: cp --to x failed", "E: cp value-1"},
        {TEXT_MESSAGE, "E: [/b/gloo/transport/tcp/pair.cc:5] 10.0.0.1:80",
         "E: [.../gloo/transport/pair.cc:5] address-1:80"},
        {TEXT_NOTE, "I/O of 3 MB/s in /proc/stat: use --level op, or TASK_QUEUE_ENABLE=0."},
        {TEXT_NOTE, "a/b_1.json is cut, as X was already set, to 'y z'.",
         "path-1 is cut, as X was already set, to 'value-1'."},
        {TEXT_SOURCE_FILE, "<frozen importlib._bootstrap>"},
        {TEXT_SOURCE_FILE, "/a b/trainer", "trainer"},
        {TEXT_SOURCE_FILE, "/v/site-packages/torch/nn/x.py", ".../site-packages/torch/nn/x.py"},
        {TEXT_SOURCE_FILE, "/v/lib/python3.9/site-packages/ours/x.py", ".../site-packages/x.py"},
        {TEXT_DATA_FILE, "socket"},
        {TEXT_DATA_FILE, "/dev/null"},
        {TEXT_DATA_FILE, "/dev/shm/x", "path-1"},
        {TEXT_DATA_FILE, "/a/alice-exp-42.pt", "user-1-value-1.pt"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scrubber scrubber = {0};
        learn(&scrubber, SECRET_HOST, "gpu-7");
        learn(&scrubber, SECRET_USER, "alice");
        learn(&scrubber, SECRET_USER, "root");
        learn(&scrubber, SECRET_JOB, "44123");
        learn(&scrubber, SECRET_JOB, "12");
        learn(&scrubber, SECRET_VALUE, "exp-42");
        struct buffer out = {0};
        scrubber_put(&scrubber, cases[i].kind, text_of(cases[i].text), &out);
        assert_string_equal(buffer_string(&out), cases[i].expected ?: cases[i].text);
        /* A text may be cut anywhere, and has no NUL after it. */
        for (size_t size = 1; size < strlen(cases[i].text); size++) {
            char *cut = memcpy(xcalloc(size, 1), cases[i].text, size);
            scrubber_put(&scrubber, cases[i].kind, (struct text){cut, size}, &out);
            free(cut);
        }
        buffer_free(&out);
        scrubber_free(&scrubber);
    }
}

/* The line that is blamed in a stack of two frames: 1 for the outer, 2 for the inner. */
static char blamed_line(const char *outer, const char *inner)
{
    struct stacks stacks = {0};
    struct buffer where = {0};
    stacks_add(&stacks,
               &(struct frame){1, NO_STACK, 1, false, text_of("<module>"), text_of(outer)});
    stacks_add(&stacks, &(struct frame){2, 1, 2, false, text_of("g"), text_of(inner)});
    stacks_where(&stacks, 2, &where);
    char line = (char)where.data[where.size - 1];
    buffer_free(&where);
    stacks_free(&stacks);
    return line;
}

static void what_only_starts_a_program_is_not_blamed(void **state)
{
    (void)state;
    assert_int_equal(blamed_line("<string>", "/v/lib/python3.9/multiprocessing/spawn.py"), '2');
    assert_int_equal(blamed_line("/v/bin/finetune", "/v/site-packages/tuner/cli.py"), '2');
    assert_int_equal(blamed_line("<string>", "/v/site-packages/tuner/cli.py"), '1');
    assert_int_equal(blamed_line("/v/bin/finetune.py", "/v/site-packages/tuner/cli.py"), '1');
    assert_int_equal(blamed_line("/v/bin/finetune", "/v/site-packages/torch/x.py"), '1');
}

static void the_same_frame_is_blamed_and_namesakes_stay_apart(void **state)
{
    static const char *const files[] = {
        "/home/a/x.py",
        "/home/b/x.py",
        "/home/a/torch/x.py",
        "/src/torch/optim/x.py",
        "/v/lib/python3.9/x.py",
        "/v/lib64/python3.9/json/x.py",
        "/v/lib/python3.9/site-packages/ours/x.py",
        "/usr/lib/python3/dist-packages/ours/x.py",
        "/v/site-packages/ray/train/torch/x.py",
        "/v/site-packages/torch/x.py",
        "/v/site-packages/torch_npu/x.py",
        "/v/site-packages/mindspore/x.py",
        "/tmp/torchinductor_a/ab/x.py",
        "<string>",
        "/v/lib/python3.9/multiprocessing/spawn.py",
        "/v/bin/finetune",
        "/v/bin/finetune.py",
        "<eval_with_key>.0 from /home/a/y.py:3",
    };
    (void)state;
    struct scrubber scrubber = {0};
    struct buffer clean[COUNT_OF(files)] = {0};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        scrubber_put(&scrubber, TEXT_SOURCE_FILE, text_of(files[i]), &clean[i]);
    for (size_t a = 0; a < COUNT_OF(files); a++) {
        for (size_t b = 0; b < COUNT_OF(files); b++) {
            assert_int_equal(blamed_line(buffer_string(&clean[a]), buffer_string(&clean[b])),
                             blamed_line(files[a], files[b]));
            assert_int_equal(text_equal(buffer_text(&clean[a]), buffer_text(&clean[b])), a == b);
        }
    }
    assert_string_equal(buffer_string(&clean[1]), "dir-2/x.py");
    assert_string_equal(buffer_string(&clean[3]), ".../torch/optim/x.py");
    for (size_t i = 0; i < COUNT_OF(files); i++)
        buffer_free(&clean[i]);
    scrubber_free(&scrubber);
}

static bool holds_canary(const void *bytes, size_t size)
{
    return size && memmem(bytes, size, "cnry", strlen("cnry"));
}

static void no_field_or_event_keeps_a_canary(void **state)
{
    (void)state;
    struct memory_source *memory = memory_source_new();
    struct process *process = memory_source_process(memory, ROLE_RANK, 0, 10);
    struct process_facts *facts = &process->facts;
    STRING_COPY(process->host, "cnryhost");
    STRING_COPY(process->title, "trainer: cnrytitle x");
    STRING_COPY(process->command, "python cnrycommand");
    STRING_COPY(process->boot, "cnryboot");
    STRING_COPY(process->notes, "On cnryhost.\nIn /cnrydir.\n");
    STRING_COPY(process->ending.place, "run (/cnrydir/libx.so)");
    STRING_COPY(process->ending.exception, "E: cnrymaster");
    STRING_COPY(facts->launch, "cnrylaunch");
    STRING_COPY(facts->job, "cnryjob");
    STRING_COPY(facts->job_step, "cnrystep");
    STRING_COPY(facts->node_list, "cnrynode[1-2],cnryhost");
    STRING_COPY(facts->rendezvous, "cnrymaster:1");
    STRING_COPY(facts->environment, "A=cnry\nmalloc=libc\n");
    STRING_COPY(facts->notes, "For cnryjob.\n");
    STRING_COPY(facts->functions, "+cnryhost:f\n");
    for (int kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        struct event *event = memory_source_add(memory, kind, 1);
        struct text *texts[MAX_EVENT_TEXTS];
        event->thread_name = text_of("cnryjob");
        /* The others are ours: shapes, units, members, operations. */
        size_t count = event_texts(event, texts);
        bool has_two =
            kind == EVENT_FRAME || kind == EVENT_SYSTEM_CALL || kind == EVENT_DEVICE_TASK;
        for (size_t i = 0; i < MIN(count, has_two ? 2U : 1U); i++)
            *texts[i] = text_of(kind == EVENT_RIVAL ? "cnryrival" : "cnryhost /cnrydir/x.py");
    }
    struct scrubber scrubber = {0};
    struct source *source = source_redact(&memory->source, "cnryrun", &scrubber);
    assert_false(holds_canary(source->processes, sizeof *source->processes));
    assert_string_equal(source->processes->ending.place, "run (libx.so)");
    assert_string_equal(source->processes->facts.node_list, "host-[2-3,1-1]");
    assert_non_null(strstr(source->processes->facts.environment, "\nmalloc=libc\n"));
    struct cursor *cursor = source->read(source, source->processes, &SELECT_EVERYTHING);
    notes_add(&memory->source.notes, "cnryrun/cnryother/1.stt is corrupt.");
    int seen = 0;
    for (struct event event; cursor->next(cursor, &event); seen++) {
        struct text *texts[MAX_EVENT_TEXTS];
        assert_false(holds_canary(event.thread_name.data, event.thread_name.size));
        for (size_t i = event_texts(&event, texts); i--;)
            assert_false(holds_canary(texts[i]->data, texts[i]->size));
    }
    cursor->close(cursor);
    assert_int_equal(seen, EVENT_KIND_COUNT);
    assert_int_equal(notes_count(&source->notes), 1);
    assert_false(holds_canary(source->notes.lines.bytes.data, source->notes.lines.bytes.size));
    source_close(source);
    scrubber_free(&scrubber);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_lose_what_is_private_and_no_more),
        cmocka_unit_test(what_only_starts_a_program_is_not_blamed),
        cmocka_unit_test(the_same_frame_is_blamed_and_namesakes_stay_apart),
        cmocka_unit_test(no_field_or_event_keeps_a_canary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
