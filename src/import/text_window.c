#include "import/text_window.h"

#include <errno.h>

#include "import/byte_runs.h"

/* Small enough to stay in the cache. */
#define READ_SIZE (128 << 10)
#define UTF8_BOM "\xef\xbb\xbf"
#define REPLACEMENT "\xef\xbf\xbd"

const char *text_wide_encoding(struct text head)
{
    if (head.size < 2)
        return NULL;
    if (text_starts_with(head, "\xff\xfe") || (head.data[0] && !head.data[1]))
        return "UTF-16LE";
    return text_starts_with(head, "\xfe\xff") || (!head.data[0] && head.data[1]) ? "UTF-16BE"
                                                                                 : NULL;
}

static int read_into(struct text_window *window, struct buffer *to, size_t size, struct error *err)
{
    ssize_t got = input_read(window->input, buffer_room(to, size), size, err);
    if (got < 0)
        return -1;
    to->size += (size_t)got;
    window->has_ended = (size_t)got < size;
    return 0;
}

static void decode(struct text_window *window)
{
    char *from = (char *)window->undecoded.data;
    size_t left = window->undecoded.size;
    for (;;) {
        size_t room = 2 * left + 1;
        char *to = (char *)buffer_room(&window->bytes, room);
        bool is_invalid =
            iconv(window->decoder, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ;
        window->bytes.size = (size_t)(to - (char *)window->bytes.data);
        if (!is_invalid || left < 2)
            break;
        buffer_add_string(&window->bytes, REPLACEMENT);
        from += 2;
        left -= 2;
    }
    memmove(window->undecoded.data, from, left);
    window->undecoded.size = left;
}

static void show_all(struct text_window *window)
{
    window->at = (const char *)window->bytes.data;
    window->end = window->at + window->bytes.size;
}

static int begin(struct text_window *window, const char *path, struct error *err)
{
    const char *encoding = text_wide_encoding(buffer_text(&window->bytes));
    if (encoding) {
        iconv_t decoder = iconv_open("UTF-8", encoding);
        if ((intptr_t)decoder == -1)
            return error_from_errno(err, "cannot convert %s from %s", path, encoding);
        window->decoder = decoder;
        window->undecoded = window->bytes;
        window->bytes = (struct buffer){0};
        decode(window);
    }
    show_all(window);
    if (text_starts_with(buffer_text(&window->bytes), UTF8_BOM))
        window->at += strlen(UTF8_BOM);
    return 0;
}

int text_window_open(struct text_window *window, const char *path, struct error *err)
{
    *window = (struct text_window){.input = input_open(path, err)};
    if (!window->input || read_into(window, &window->bytes, READ_SIZE, err) < 0)
        return -1;
    return begin(window, path, err);
}

int text_window_over(struct text_window *window, struct text head, struct error *err)
{
    *window = (struct text_window){.has_ended = true};
    buffer_room(&window->bytes, 1);
    buffer_add(&window->bytes, head.data, head.size);
    return begin(window, "the file", err);
}

struct text_position text_window_position(const struct text_window *window, const char *at)
{
    const char *first = (const char *)window->bytes.data;
    const char *last_end = memrchr(first, '\n', (size_t)(at - first));
    int64_t line = window->lines_before + 1 + (last_end ? count_byte(first, at, '\n') : 0);
    int64_t line_start = last_end ? window->offset + (last_end + 1 - first) : window->line_start;
    return (struct text_position){line, window->offset + (at - first) - line_start + 1};
}

int text_window_advance(struct text_window *window, struct error *err)
{
    struct text_position position = text_window_position(window, window->at);
    size_t kept = (size_t)(window->end - window->at);
    window->offset += (int64_t)(window->bytes.size - kept);
    window->lines_before = position.line - 1;
    window->line_start = window->offset - (position.column - 1);
    memmove(window->bytes.data, window->at, kept);
    window->bytes.size = kept;
    /* What is kept is parsed again, so the window must grow by doubling. */
    int result = read_into(window, window->decoder ? &window->undecoded : &window->bytes,
                           MAX(kept, READ_SIZE), err);
    if (result == 0 && window->decoder)
        decode(window);
    show_all(window);
    return result;
}

void text_window_close(struct text_window *window)
{
    if (window->decoder)
        iconv_close(window->decoder);
    input_close(window->input);
    buffer_free(&window->bytes);
    buffer_free(&window->undecoded);
}
