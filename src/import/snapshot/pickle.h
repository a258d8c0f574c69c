/*
 * Python's pickles of protocols 2 to 5, as data. Nothing is run or looked up: an object of a class
 * becomes PICKLE_OTHER. Values never change, so one that holds itself holds an earlier state, and
 * no walk can loop.
 */
#pragma once

#include "base/table.h"
#include "import/input.h"

enum pickle_kind {
    PICKLE_NONE, /* also what is missing */
    PICKLE_INTEGER,
    PICKLE_WIDE_INTEGER,
    PICKLE_TEXT, /* or bytes */
    PICKLE_LIST, /* or a tuple or set */
    PICKLE_DICT,
    PICKLE_OTHER,
};

/* The kind is in the lowest bits. Equal texts are equal values. */
typedef uint64_t pickle_value;

struct pickle {
    pickle_value root;
    struct table texts, batches;
    struct buffer skipped_class; /* the first */
    bool was_cut;                /* the root then has only its complete entries */
    /* Sharing lets a small file stand for a huge value. When this runs out, all values are empty.
     */
    int64_t items_left;
};

struct pickle_items {
    pickle_value *values;
    size_t count, capacity;
};

bool pickle_is_head(struct text head);
/* Needs pickle_free() even if it fails. */
int pickle_read(struct pickle *pickle, struct input *input, struct error *err);
void pickle_free(struct pickle *pickle);

enum pickle_kind pickle_kind(pickle_value value);
/* The value that has this text, for use as a key. */
pickle_value pickle_word(struct pickle *pickle, const char *text);
/* Empty for another kind. */
struct text pickle_text(const struct pickle *pickle, pickle_value value);
/* An unsigned one of 64 bits comes out negative. */
int64_t pickle_integer(const struct pickle *pickle, pickle_value value, int64_t otherwise);
/* Replaces `items` with those of a list, or with none. The caller frees `values`. */
void pickle_list(struct pickle *pickle, pickle_value list, struct pickle_items *items);
/* Looks up `count` keys at once. */
void pickle_find(struct pickle *pickle, pickle_value dict, const pickle_value *keys, size_t count,
                 pickle_value *values);

/* For the reader of opcodes. */
pickle_value pickle_make(enum pickle_kind kind, uint64_t number);
pickle_value pickle_make_integer(struct pickle *pickle, int64_t number);
pickle_value pickle_make_text(struct pickle *pickle, struct text text);
/* A list or dict with more items; a dict's are keys and values in turn. */
pickle_value pickle_extend(struct pickle *pickle, pickle_value container, const pickle_value *items,
                           size_t count, struct buffer *scratch);
