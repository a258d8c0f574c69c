/* How the ranks that answered stand. */
#pragma once

#include "base/buffer.h"
#include "cli/ctl_exchange.h"
#include "model/source.h"

void ctl_as_text(const struct addressee *addressees, size_t count, struct buffer *out);
void ctl_as_json(const struct source *source, const struct addressee *addressees, size_t count,
                 struct buffer *out);
