#include "collector/symboliser.h"

void symboliser_name(struct symboliser **state, int64_t pid, uint64_t address, struct frame *frame)
{
    (void)state;
    (void)pid;
    (void)address;
    frame->function = frame->file = text_of("?");
}

void symboliser_free(struct symboliser *symboliser)
{
    (void)symboliser;
}
