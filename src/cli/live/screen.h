/* Takes over the terminal, and gives it back however the program ends or stops. */
#pragma once

#include "base/text.h"

/* From now on, q and the signals that end a program do so, even while the caller is busy. */
void screen_open(void);
/* The lines must fit. */
void screen_draw(struct text lines);
/* True if it ended early, as the screen must be drawn again. */
bool screen_wait(int timeout_ms);
void screen_close(void);
