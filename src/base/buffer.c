#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/decimal.h"

void buffer_add_decimal(struct buffer *buffer, int64_t value)
{
    uint8_t *room = buffer_room(buffer, DECIMAL_ROOM);
    buffer->size += (size_t)(decimal_put(room, value) - room);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int size = vsnprintf(NULL, 0, format, values);
    va_end(values);
    if (size <= 0)
        return;
    va_start(values, format);
    vsnprintf((char *)buffer_room(buffer, (size_t)size + 1), (size_t)size + 1, format, values);
    va_end(values);
    buffer->size += (size_t)size;
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_room(buffer, 1) = '\0';
    return (const char *)buffer->data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
