#include "recorder/stacks.h"

#include <pthread.h>
#include <sys/mman.h>

#include "recorder/native_stack.h"
#include "recorder/recorder.h"

#define TEXT_SLOTS 65536
#define FRAME_SLOTS (2 * RING_STACKS)

/* Finds what the ring's table already holds, so that a stack keeps its number. */
static struct lookup {
    uint32_t texts[TEXT_SLOTS], frames[FRAME_SLOTS];
    uint32_t text_count, text_size, frame_count;
} * lookup;
static uint64_t lookup_attachment;
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static uint32_t read_nothing(void)
{
    return NO_STACK;
}

static uint32_t (*read_python_stack)(void) = read_nothing;
uint32_t (*stack_reader)(void) = read_nothing;

static uint32_t read_both_stacks(void)
{
    return native_stack_extend(read_python_stack());
}

static void forget_parent(void)
{
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

static bool prepare_lookup(void)
{
    if (lookup && lookup_attachment == recorder_attachment->serial)
        return true;
    if (lookup)
        munmap(lookup, sizeof *lookup);
    lookup = mmap(NULL, sizeof *lookup, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (lookup == MAP_FAILED)
        lookup = NULL;
    lookup_attachment = recorder_attachment->serial;
    return lookup != NULL;
}

/* 0 when there is no room. */
static uint32_t intern_text(struct stack_table *table, struct text text)
{
    text.size = MIN(text.size, RECORD_MAX_NAME);
    size_t at = text_hash(text) % TEXT_SLOTS;
    for (; lookup->texts[at]; at = (at + 1) % TEXT_SLOTS)
        if (text_equal(stack_table_text(table, lookup->texts[at]), text))
            return lookup->texts[at];
    uint16_t size = (uint16_t)text.size;
    uint32_t offset = lookup->text_size + sizeof size;
    if (offset + size > sizeof table->texts || lookup->text_count >= TEXT_SLOTS * 3 / 4)
        return 0;
    memcpy(table->texts + lookup->text_size, &size, sizeof size);
    memcpy(table->texts + offset, text.data, size);
    lookup->text_size = offset + size;
    lookup->text_count++;
    return lookup->texts[at] = offset;
}

static uint32_t intern_frame(struct stack_table *table, struct shared_frame frame)
{
    size_t at = text_hash((struct text){(const char *)&frame, sizeof frame}) % FRAME_SLOTS;
    for (; lookup->frames[at]; at = (at + 1) % FRAME_SLOTS)
        if (memcmp(&table->frames[lookup->frames[at]], &frame, sizeof frame) == 0)
            return lookup->frames[at];
    if (lookup->frame_count + 1 == RING_STACKS)
        return NO_STACK;
    table->frames[++lookup->frame_count] = frame;
    return lookup->frames[at] = lookup->frame_count;
}

static uint32_t push(struct shared_frame frame, struct text function, struct text file)
{
    struct ring *ring = recorder_attachment->ring;
    if (!ring || pthread_mutex_lock(&lock) != 0)
        return frame.caller;
    uint32_t stack = NO_STACK;
    if (prepare_lookup() &&
        (frame.line == NATIVE_LINE || ((frame.function = intern_text(&ring->stacks, function)) &&
                                       (frame.file = intern_text(&ring->stacks, file)))))
        stack = intern_frame(&ring->stacks, frame);
    pthread_mutex_unlock(&lock);
    static _Atomic bool noted;
    if (!stack && !atomic_exchange(&noted, true))
        recorder_note("The table of stacks is full: new stacks lack their inner calls.");
    return stack ? stack : frame.caller;
}

uint32_t stack_push(uint32_t caller, struct text function, struct text file, uint32_t line)
{
    return push((struct shared_frame){caller, MIN(line, NATIVE_LINE - 1)}, function, file);
}

uint32_t stack_push_native(uint32_t caller, uintptr_t address)
{
    return push((struct shared_frame){caller, NATIVE_LINE, .address = address}, text_of(""),
                text_of(""));
}

void stack_offer_reader(uint32_t (*read)(void))
{
    read_python_stack = read;
    if (stack_reader != read_both_stacks)
        stack_reader = read;
}

void stack_add_native_frames(void)
{
    stack_reader = read_both_stacks;
}
