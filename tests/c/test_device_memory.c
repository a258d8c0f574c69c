#include "support/check.h"

#include "analysis/memory_survey.h"
#include "support/memory_source.h"

#define MB (1LL << 20)

static void add_counter(struct memory_source *memory, int64_t ns, const char *name, int64_t value)
{
    memory_source_add(memory, EVENT_COUNTER, ns)->counter =
        (struct counter){text_of(name), text_of("bytes"), value};
}

static void add_pool(struct memory_source *memory, int64_t ns, struct pool_totals totals)
{
    memory_source_add(memory, EVENT_SITE, ns)->site =
        (struct site){{totals.id}, MB, 1, totals.live_bytes, totals.live_blocks, totals.peak_bytes};
    memory_source_add(memory, EVENT_POOL, ns)->pool = totals;
}

/* Tensors leak 2 MB a step on cuda:1, and the reserve and the driver's blocks grow with them. */
static int64_t steps_left(const char *counted_device)
{
    struct memory_source *memory = memory_source_new();
    struct process *process = memory_source_process(memory, ROLE_RANK, 0, 100);
    process->step_source = STEPS_BY_OPTIMIZER;
    STRING_COPY(process->device, counted_device);
    struct device device = {DEVICE_CUDA, 1};
    for (int64_t step = 1; step <= 20; step++) {
        int64_t ns = step * NS_PER_SECOND, live = 2 * MB * step, reserved = live + 30 * MB;
        add_counter(memory, ns, "device_memory_limit", 1000 * MB);
        add_counter(memory, ns, "device_memory_available", 1000 * MB - reserved);
        add_pool(
            memory, ns,
            (struct pool_totals){{device, POOL_TENSOR}, MB, live, step, live + 10 * MB, reserved});
        add_pool(memory, ns,
                 (struct pool_totals){{device, POOL_DRIVER}, MB, reserved, step, reserved, -1});
        memory_source_step(memory, ns - NS_PER_SECOND, ns);
    }
    struct findings findings = {0};
    const struct selection everything = SELECT_EVERYTHING;
    memory_survey(&memory->source, &everything, &findings, NULL, NULL);
    assert_int_equal(findings.count, 1);
    assert_string_equal(findings.items->pool, "tensor");
    int64_t left = findings.items->steps_left;
    findings_free(&findings);
    source_close(&memory->source);
    return left;
}

static void a_leak_may_use_the_free_device_and_the_spare_reserve(void **state)
{
    (void)state;
    assert_int_equal(steps_left("cuda:1"), (1000 - 40 - 10) / 2);
}

static void another_devices_limit_says_nothing(void **state)
{
    (void)state;
    assert_true(steps_left("cuda:0") == -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leak_may_use_the_free_device_and_the_spare_reserve),
        cmocka_unit_test(another_devices_limit_says_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
