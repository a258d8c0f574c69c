/* Which physical device a job's number means. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/files.h"
#include "collector/devices/choice.h"
#include "collector/devices/jetson.h"
#include "collector/devices/variables.h"

static unsigned running_on; /* a bit for each candidate */
static struct error why;

static bool runs_process(int candidate, int64_t pid)
{
    return pid == 7 && running_on >> candidate & 1;
}

static struct device_request request_for(uint32_t index, const char *visible, bool in_bus_order)
{
    struct device_request request = {
        READ_FOR_PROCESS, {0, index}, .pid = 7, .variables = {true, visible != NULL, in_bus_order}};
    STRING_COPY(request.variables.visible, visible ? visible : "");
    return request;
}

static int gpu(struct candidate *items, uint32_t index, const char *visible, bool in_bus_order)
{
    struct device_request request = request_for(index, visible, in_bus_order);
    request.device.kind = DEVICE_CUDA;
    return choose_device(&request, &(struct candidates){items, 3, runs_process}, &why);
}

static int npu(uint32_t index, const char *visible)
{
    struct device_request request = request_for(index, visible, false);
    request.device.kind = DEVICE_NPU;
    return choose_device(&request, &(struct candidates){NULL, 8, runs_process}, &why);
}

static void equal_gpus_go_by_the_bus(void **state)
{
    (void)state;
    struct candidate same[] = {{"GPU-aa1", "A", 30}, {"GPU-aa2", "A", 10}, {"GPU-b", "A", 20}};
    running_on = 0;
    assert_int_equal(gpu(same, 0, NULL, false), 1);
    assert_int_equal(gpu(same, 2, NULL, false), 0);
    assert_int_equal(gpu(same, 1, "2, 1", false), 2);
    assert_int_equal(gpu(same, 1, "GPU-b,GPU-aa2", false), 1);
    assert_int_equal(gpu(same, 0, "GPU-aa", false), -1);
    assert_int_equal(gpu(same, 3, NULL, false), -1);
    assert_int_equal(gpu(same, 1, "2", false), -1);
    assert_non_null(strstr(why.message, "names fewer"));
}

static void the_list_of_processes_outranks_the_variables(void **state)
{
    (void)state;
    struct candidate same[] = {{"GPU-a", "A", 1}, {"GPU-b", "A", 2}, {"GPU-c", "A", 3}};
    running_on = 4;
    assert_int_equal(gpu(same, 0, "1", false), 2);
    running_on = 3;
    assert_int_equal(gpu(same, 0, "1", false), 1);
    assert_int_equal(gpu(same, 0, "2", false), -1);
}

static void unequal_gpus_and_instances_need_more(void **state)
{
    (void)state;
    struct candidate mixed[] = {{"GPU-a", "A", 1}, {"GPU-b", "B", 2}, {"GPU-c", "A", 3}};
    struct candidate split[] = {
        {"GPU-a", "A", 1}, {"MIG-b", "A", 2, true}, {"MIG-c", "A", 2, true}};
    running_on = 0;
    assert_int_equal(gpu(mixed, 0, NULL, false), -1);
    assert_non_null(strstr(why.message, "CUDA_DEVICE_ORDER"));
    assert_int_equal(gpu(mixed, 1, NULL, true), 1);
    assert_int_equal(gpu(split, 0, "1", true), -1);
    assert_int_equal(gpu(split, 0, "MIG-c", false), 2);
    running_on = 2;
    assert_int_equal(gpu(mixed, 0, NULL, false), 1);
    assert_int_equal(gpu(split, 0, "MIG-GPU-b/1/0", false), 1);
}

static void an_npu_number_is_a_place_or_a_logic_id(void **state)
{
    (void)state;
    running_on = 0;
    assert_int_equal(npu(3, NULL), 3);
    assert_int_equal(npu(1, "4,5,6,7"), 5);
    assert_int_equal(npu(6, "4,5,6,7"), 6);
    assert_int_equal(npu(1, "0,1"), 1);
    assert_int_equal(npu(2, "4,5"), -1);
    assert_int_equal(npu(8, NULL), -1);
    assert_int_equal(npu(1, "1,2"), -1);
    running_on = 4;
    assert_int_equal(npu(1, "1,2"), 2);
}

static void variables_are_read_as_they_are_now(void **state)
{
    (void)state;
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    struct device_variables found;
    setenv("CUDA_VISIBLE_DEVICES", "3,1", 1);
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    unsetenv("ASCEND_RT_VISIBLE_DEVICES");
    device_variables_read(&found, DEVICE_CUDA, memory, (uintptr_t)&environ);
    assert_true(found.are_known && found.has_visible && found.in_bus_order);
    assert_string_equal(found.visible, "3,1");
    device_variables_read(&found, DEVICE_NPU, memory, (uintptr_t)&environ);
    assert_true(found.are_known && !found.has_visible);
    device_variables_read(&found, DEVICE_CUDA, memory, 8);
    assert_false(found.are_known);
    close(memory);
}

static void a_jetson_is_known_by_its_device_tree(void **state)
{
    (void)state;
    static const char names[] = "nvidia,p3737-0000\0nvidia,tegra234";
    char *root = xasprintf("%s/steptrace-XXXXXX", files_temporary_directory());
    assert_non_null(mkdtemp(root));
    assert_false(jetson_is_here(root));
    char *path = xasprintf("%s/proc/device-tree/compatible", root);
    *strrchr(path, '/') = '\0';
    assert_int_equal(files_make_directory(path, &why), 0);
    path[strlen(path)] = '/';
    int file = files_create_at(AT_FDCWD, path, O_WRONLY);
    assert_int_equal(files_write_all(file, names, sizeof names), 0);
    close(file);
    assert_true(jetson_is_here(root));
    files_remove_tree(root);
    free(path);
    free(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_gpus_go_by_the_bus),
        cmocka_unit_test(the_list_of_processes_outranks_the_variables),
        cmocka_unit_test(unequal_gpus_and_instances_need_more),
        cmocka_unit_test(an_npu_number_is_a_place_or_a_logic_id),
        cmocka_unit_test(variables_are_read_as_they_are_now),
        cmocka_unit_test(a_jetson_is_known_by_its_device_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
