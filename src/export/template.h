/* Puts a page's style, data and scripts into its HTML, at {{style}}, {{data}} and {{script}}. */
#pragma once

#include "base/buffer.h"

/* `scripts` ends with NULL. They follow what all pages share. */
void template_fill(struct buffer *out, const char *html, const char *style,
                   const char *const *scripts, struct text json);
/* The bytes that JSON takes in a page. */
size_t template_data_size(struct text json);
