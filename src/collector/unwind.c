#include "collector/unwind.h"

#include "collector/libraries.h"

struct unwinding {
    const struct clock_record *tick;
    uint64_t values[REGISTER_COUNT + 1]; /* by base */
    bool known[REGISTER_COUNT + 1];
};

static uint64_t address_of(const struct unwinding *at, struct location location)
{
    return at->values[location.base] + (uint64_t)(int64_t)location.offset;
}

static bool evaluate(const struct unwinding *at, struct location location, uint64_t *value)
{
    if (location.base > BASE_FRAME || !at->known[location.base])
        return false;
    *value = address_of(at, location);
    if (!location.in_memory)
        return true;
    uint64_t offset = *value - at->tick->registers[REGISTER_SP];
    if (offset >= at->tick->stack_size || at->tick->stack_size - offset < sizeof *value)
        return false;
    memcpy(value, at->tick->stack + offset, sizeof *value);
    *value += (uint64_t)location.addend;
    return true;
}

static bool step_out(struct unwinding *at, const struct call_rule *rule, uint64_t *return_slot)
{
    at->known[BASE_FRAME] = false;
    if (!evaluate(at, rule->frame, &at->values[BASE_FRAME]))
        return false;
    at->known[BASE_FRAME] = true;
    struct unwinding caller = *at;
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        struct location location = rule->registers[i];
        /* An epilogue's rules still name the slots of registers that it has restored. */
        bool restored = location.in_memory && location.base == BASE_FRAME &&
                        address_of(at, location) < at->tick->registers[REGISTER_SP];
        if (location.base != BASE_UNCHANGED && !restored)
            caller.known[i] = evaluate(at, location, &caller.values[i]);
    }
    struct location way_back = rule->registers[REGISTER_RETURN];
    caller.values[REGISTER_SP] = at->values[BASE_FRAME];
    caller.values[REGISTER_PC] = caller.values[REGISTER_RETURN] & CODE_ADDRESS_MASK;
    caller.known[REGISTER_SP] = true;
    if (!caller.known[REGISTER_RETURN] || caller.values[REGISTER_SP] < at->values[REGISTER_SP])
        return false;
    *return_slot = way_back.in_memory ? address_of(at, way_back) : 0;
    *at = caller;
    return true;
}

void unwind(struct native_stack *stack, const struct clock_record *tick,
            struct symboliser **symboliser, int64_t pid)
{
    stack->count = 0;
    stack->is_whole = false;
    if (!tick->stack_size)
        return;
    struct unwinding at = {tick};
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        at.values[i] = tick->registers[i];
        at.known[i] = true;
    }
    struct native_frame frame = {0};
    /* A return address lies after its call, which may be its function's last instruction. */
    for (uint64_t after_call = 0; stack->count < MAX_NATIVE_FRAMES;) {
        if (!symboliser_locate(symboliser, pid, at.values[REGISTER_PC] - after_call, &frame.place))
            return;
        stack->frames[stack->count++] = frame;
        if (!frame.place.library)
            return;
        const struct call_rule *rule = library_call_rule(frame.place.library, frame.place.offset);
        stack->is_whole = rule->is_outermost;
        if (rule->is_outermost || !step_out(&at, rule, &frame.return_slot))
            return;
        after_call = !rule->is_signal;
    }
}
