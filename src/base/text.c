#include "base/text.h"

#include "base/macros.h"

uint64_t text_hash(struct text text)
{
    uint64_t hash = 0x2545f4914f6cdd1dULL + text.size, word = 0;
    if (text.size < sizeof word) {
        for (size_t i = 0; i < text.size; i++)
            word = word << 8 | (uint8_t)text.data[i];
        return hash_mix(hash, word);
    }
    size_t last = text.size - sizeof word;
    for (size_t at = 0; at < last; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        hash = hash_mix(hash, word);
    }
    memcpy(&word, text.data + last, sizeof word);
    return hash_mix(hash, word);
}

uint64_t text_stable_hash(struct text text)
{
    uint64_t hash = 0xcbf29ce484222325ULL;
    for (size_t i = 0; i < text.size; i++)
        hash = (hash ^ (uint8_t)text.data[i]) * 0x100000001b3ULL;
    return hash;
}

int text_compare(struct text a, struct text b)
{
    size_t shared = MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

void text_copy(char *to, size_t capacity, struct text text)
{
    size_t size = MIN(text.size, capacity - 1);
    if (size)
        memcpy(to, text.data, size);
    to[size] = '\0';
}

bool text_is_listed(struct text text, const char *list)
{
    while (*list) {
        struct text word = {list, strcspn(list, ",")};
        if (text_equal(word, text))
            return true;
        list += word.size + (list[word.size] == ',');
    }
    return false;
}
