/* The C++ object knows only its size. The Python function that is making it knows the rest. */
#include "probes/gloo/groups.h"

#include <stdlib.h>

#include "probes/ccl/torch_groups.h"
#include "probes/gloo/arguments.h"
#include "probes/gloo/gloo.h"
#include "probes/gloo/names.h"
#include "probes/gloo/waits.h"
#include "probes/python/api.h"
#include "recorder/handles.h"
#include "recorder/recorder.h"

#define CONSTRUCTOR                                                                       \
    GLOO_GROUP "C1ERKN3c1013intrusive_ptrINS_5StoreENS1_" NULL_TYPE "IS3_EEEEiiNS2_INS0_" \
               "7OptionsENS5_ISA_EEEE"
#define DESTRUCTOR GLOO_GROUP "D2Ev"

HANDLE_TABLE(groups, struct collective_group *);

struct collective_group *gloo_group_of(word backend)
{
    struct collective_group *group = NULL;
    handles_get(&groups, backend, &group);
    return group;
}

static struct collective_group *open_group(int own_place, int count)
{
    struct group_description group = torch_group_being_made();
    struct collective_group *opened = NULL;
    if (group.count && group.count == count)
        opened = collective_group_open_again("gloo", group.name, group.ranks, count, own_place);
    else
        recorder_note("The calls of a gloo group are not recorded: it was made without "
                      "init_process_group, new_group or split_group, so its members are unknown.");
    free(group.ranks);
    return opened;
}

static void forget_group(word backend)
{
    struct collective_group *group;
    if (handles_take(&groups, backend, &group))
        collective_group_release(group);
}

INTERPOSER(void, on_new_group, CONSTRUCTOR, word backend, word store, int rank, int size,
           word options)
{
    void (*construct)(word, word, int, int, word) = REAL(CONSTRUCTOR);
    construct(backend, store, rank, size, options);
    forget_group(backend);
    gloo_arguments_note();
    struct collective_group *group = open_group(rank, size);
    if (group && !handles_put(&groups, backend, &group)) {
        recorder_note("The calls of some gloo groups are not recorded: there are over 4,096.");
        collective_group_release(group);
    }
}

INTERPOSER(void, on_group_end, DESTRUCTOR, word backend)
{
    void (*destroy)(word) = REAL(DESTRUCTOR);
    destroy(backend);
    forget_group(backend);
}

void gloo_probe_start(void)
{
    if (!python_take_truth(python_attribute(python_loaded_module("torch._C"),
                                            "_distributed_c10d.ProcessGroupGloo")))
        return;
    if (!symbol_find(CONSTRUCTOR))
        recorder_note("gloo's collectives are not recorded: this PyTorch makes its groups in an "
                      "unknown way.");
    gloo_arguments_examine();
    gloo_watch_futures();
}
