#include "probes/torch/operators.h"

#include <pthread.h>

#include "probes/torch/accesses.h"
#include "probes/torch/inputs.h"
#include "probes/torch/phases.h"
#include "probes/torch/ranges.h"
#include "recorder/cost.h"
#include "recorder/detail.h"
#include "recorder/record.h"
#include "recorder/recorder.h"
#include "recorder/trial.h"

/* Deeper operators are recorded like ranges, without shapes. */
#define MAX_DEPTH 48
#define SEQUENCE_BITS 48

static struct torch_layout layout;
static bool has_shapes, has_accesses;

static __thread struct {
    size_t depth;
    struct open_operator {
        const void *function;
        int64_t sequence; /* -1 if it cannot have made an autograd node */
    } open[MAX_DEPTH];
} self;

/* Autograd numbers its nodes thread by thread. */
static uint64_t link_of(uint64_t thread, int64_t sequence)
{
    return sequence < 0 ? 0 : thread << SEQUENCE_BITS | ((uint64_t)sequence + 1);
}

static void record_begin(const void *function)
{
    uint8_t scope = FIELD_AT(uint8_t, function, layout.scope);
    struct text name = text_of(layout.name(function));
    if (scope == SCOPE_USER || self.depth == MAX_DEPTH || layout.is_async(function)) {
        torch_range_begin(function, scope == SCOPE_USER ? SPAN_RANGE : SPAN_OPERATOR, name);
        return;
    }
    int64_t began_ns = cost_begin(COST_DETAIL);
    uint8_t packed[RECORD_MAX_SHAPES];
    struct text shapes = {0};
    if (has_shapes && !torch_is_compiling())
        shapes = torch_pack_inputs(&layout, function, packed);

    int64_t sequence = layout.sequence ? FIELD_AT(int64_t, function, layout.sequence) : -1;
    if (scope == SCOPE_BACKWARD) {
        uint64_t thread = FIELD_AT(uint64_t, function, layout.forward_thread);
        self.open[self.depth++] = (struct open_operator){function, -1};
        record_operator_begin(SPAN_BACKWARD_NODE, name, shapes, link_of(thread, sequence));
    } else {
        self.open[self.depth++] = (struct open_operator){function, sequence};
        record_operator_begin(SPAN_OPERATOR, name, shapes,
                              sequence < 0 ? 0 : link_of(layout.thread_id(), sequence));
        if (UNLIKELY(has_accesses) && shapes.size)
            torch_record_accesses(&layout, function, name);
    }
    cost_end(COST_DETAIL, began_ns);
}

static __attribute__((used)) void begin_operator(const void *function)
{
    detail_poll();
    if (detail_is_on() && !torch_is_loading())
        record_begin(function);
}
TORCH_START_CALLBACK(on_operator_begin, begin_operator);

/* Many operators carry one number. The innermost during which it was used up made the node. */
static bool made_node(int64_t sequence)
{
    if (sequence < 0 || (int64_t)layout.next_sequence() <= sequence)
        return false;
    for (size_t i = 0; i < self.depth; i++)
        if (self.open[i].sequence == sequence)
            self.open[i].sequence = -1;
    return true;
}

static void on_operator_end(const void *function, void *context)
{
    (void)context;
    for (size_t at = self.depth; at-- > 0;) {
        if (self.open[at].function != function)
            continue;
        int64_t began_ns = cost_begin(COST_DETAIL), sequence = self.open[at].sequence;
        size_t still_open = --self.depth - at;
        if (UNLIKELY(still_open))
            memmove(&self.open[at], &self.open[at + 1], still_open * sizeof *self.open);
        record_operator_end(made_node(sequence) ? SPAN_LINK_SOURCE : 0, (uint32_t)still_open);
        cost_end(COST_DETAIL, began_ns);
        return;
    }
    torch_range_end(function);
}

/* Even a disabled callback slows backward, so it is removed. */
static void set_operators(enum level level)
{
    static uint64_t handle;
    bool on = level != LEVEL_STEP;
    if (on && !handle) {
        handle = layout.add_callback(torch_callback_for(on_operator_begin, on_operator_end));
    } else if (!on && handle) {
        layout.remove_callback(handle);
        handle = 0;
    }
}

static void forget_parent(void)
{
    self.depth = 0;
}

static void rehearse(void)
{
    torch_find_layout(&layout);
}

void torch_operators_start(bool tested_version)
{
    const char *failure = tested_version || trial_survives(rehearse)
                              ? torch_find_layout(&layout)
                              : "a trial of the self-check did not survive";
    if (failure) {
        recorder_note("This PyTorch's operators are not recorded: %s.", failure);
        return;
    }
    has_shapes = layout.inputs && layout.dtype && layout.undefined_tensor;
    if (!has_shapes)
        recorder_note("Shapes and dtypes are not recorded: this PyTorch's tensors have an unknown "
                      "layout.");
    else if (!layout.list_items)
        recorder_note("Shapes in tensor lists are not recorded: this PyTorch's lists have an "
                      "unknown layout.");
    has_accesses = has_shapes && layout.storage_data;
    if (recorder_settings()->accesses && !has_accesses)
        recorder_note("Accesses are not recorded: this PyTorch's storage has an unknown layout.");
    if (!layout.sequence)
        recorder_note("Backward is not linked to forward: this PyTorch's sequence numbers were "
                      "not found.");
    pthread_atfork(NULL, NULL, forget_parent);
    static struct detail_probe probe = {set_operators};
    detail_offer(&probe);
}
