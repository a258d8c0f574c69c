#include "export/shape_texts.h"

#include <stdlib.h>

#include "model/shapes.h"

#define MOST_BYTES (256 << 10)

struct text shape_texts_get(struct shape_texts *texts, struct text shapes)
{
    if (UNLIKELY(texts->words.size + texts->shapes.bytes.size > MOST_BYTES)) {
        table_clear(&texts->shapes);
        texts->words.size = 0;
    }
    size_t known = texts->shapes.count;
    uint32_t index = table_memo_add(&texts->memo, &texts->shapes, shapes);
    if (UNLIKELY(index == known)) {
        buffer_room(&texts->words, 0);
        shapes_describe(shapes, &texts->words);
        ARRAY_RESERVE(texts->ends, texts->capacity, known + 1);
        texts->ends[index] = texts->words.size;
    }
    size_t begin = index ? texts->ends[index - 1] : 0;
    return (struct text){(const char *)texts->words.data + begin, texts->ends[index] - begin};
}

void shape_texts_free(struct shape_texts *texts)
{
    table_free(&texts->shapes);
    buffer_free(&texts->words);
    free(texts->ends);
}
