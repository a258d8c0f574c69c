/* Stand-ins such as "host-2", and the words known to need one. Zeroed is empty. */
#pragma once

#include "base/table.h"

enum secret {
    SECRET_HOST,
    SECRET_USER,
    SECRET_JOB,
    SECRET_ADDRESS,
    SECRET_PATH,
    SECRET_PROGRAM,
    SECRET_RUN,
    SECRET_LAUNCH,
    SECRET_VALUE, /* of an argument or a variable */
    SECRET_COUNT
};

struct pseudonyms {
    struct table given[SECRET_COUNT];
    struct table words, first_parts; /* in lower case */
    struct known_word {
        enum secret kind;
        uint32_t number; /* 0 until it is first met, for a value */
    } * known;
    size_t known_capacity;
    struct buffer lowered;
};

/* Numbers count in the order of first use, so they tell nothing of what they stand for. */
void pseudonyms_put(struct pseudonyms *pseudonyms, enum secret kind, struct text secret,
                    struct buffer *out);
/* For a list as in base/host_list.h: another such, in the same order. */
void pseudonyms_put_hosts(struct pseudonyms *pseudonyms, const char *list, struct buffer *out);
/* From now on, `word` is found in texts and shown as `secret` is. Everyday words are not. */
void pseudonyms_learn(struct pseudonyms *pseudonyms, enum secret kind, struct text word,
                      struct text secret);
/* Puts the stand-in for the longest known word that starts `text`. Gives its size, or 0. */
size_t pseudonyms_replace_word(struct pseudonyms *pseudonyms, struct text text, bool with_values,
                               struct buffer *out);
void pseudonyms_free(struct pseudonyms *pseudonyms);
