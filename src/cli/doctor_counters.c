#include "cli/doctor_counters.h"

#include "collector/devices/jetson.h"
#include "collector/devices/reader.h"
#include "collector/devices/vendor.h"

static void check_vendor(struct grid *grid, enum device_kind kind, const char *noun)
{
    struct device_message list = device_reader_list(kind);
    grid_add(grid, "%s", list.device_count ? "ok" : "no");
    grid_add(grid, "%s counters", noun);
    if (list.device_count)
        grid_add(grid, "%s lists %u %s%s%s%s", vendor_of(kind)->name, list.device_count, noun,
                 plural(list.device_count), *list.text ? ", the first " : "", list.text);
    else
        grid_add(grid, "%s", list.text);
}

void doctor_check_counters(struct grid *grid)
{
    device_readers_enable();
    check_vendor(grid, DEVICE_NPU, "NPU");
    check_vendor(grid, DEVICE_CUDA, "GPU");
    if (!jetson_is_here(""))
        return;
    grid_add_text(grid, text_of(""));
    grid_add(grid, "note");
    grid_add(grid, JETSON_NOTE);
}
