/* Names come from the job and may hold any bytes. These keep them text in every output. */
#pragma once

#include "base/buffer.h"

/* Bytes that are not UTF-8 become \xNN. */
void escape_utf8(struct buffer *out, struct text text);
/* The same, and control characters too. */
void escape_for_terminal(struct buffer *out, struct text text);
/* A JSON string, with its quotes, that holds escape_utf8()'s result. */
void escape_json(struct buffer *out, struct text text);
