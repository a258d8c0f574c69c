#include "export/template.h"

#include "export/embedded.h"

/* Inside a script element, "</script" or "<!--" in a name would be markup even within quotes. */
#define LESS_THAN "\\u003c"

EMBED_TEXT(bytes_label_js, "export/bytes_label.js");

size_t template_data_size(struct text json)
{
    size_t size = 0;
    for (size_t i = 0; i < json.size; i++)
        size += json.data[i] == '<' ? strlen(LESS_THAN) : 1;
    return size;
}

/* Copies the template up to `gap`, and gives what follows it. */
static const char *copy_until(struct buffer *out, const char *template, const char *gap)
{
    const char *at = strstr(template, gap);
    buffer_add(out, template, (size_t)(at - template));
    return at + strlen(gap);
}

void template_fill(struct buffer *out, const char *html, const char *style,
                   const char *const *scripts, struct text json)
{
    const char *rest = copy_until(out, html, "{{style}}");
    buffer_add_string(out, style);
    rest = copy_until(out, rest, "{{data}}");
    for (size_t i = 0; i < json.size; i++) {
        if (json.data[i] == '<')
            buffer_add_string(out, LESS_THAN);
        else
            buffer_add(out, &json.data[i], 1);
    }
    rest = copy_until(out, rest, "{{script}}");
    buffer_add_string(out, "\"use strict\";\n");
    buffer_add_string(out, bytes_label_js);
    for (; *scripts; scripts++)
        buffer_add_string(out, *scripts);
    buffer_add_string(out, rest);
}
