#include "analysis/redaction/pseudonyms.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/host_list.h"

/* Keeps memory bounded when a job names millions of files. Later ones share a stand-in. */
#define MAX_NUMBERED 200000
#define LONGEST_WORD 128
/* A shorter number in a text is far more often a step or a size than a job. */
#define SHORTEST_NUMBER 4

/* They name nobody, and analyses look for some of them in names and messages. */
#define EVERYDAY_WORDS                                                                          \
    "root,user,localhost,none,python,torch,pytorch,aten,autograd,c10d,gloo,nccl,hccl,hcom,mpi," \
    "cpu,gpu,npu,cuda,ascend,mindspore,steptrace,run,job,step,rank,node,host,worker,module,"    \
    "owner,memory,code,is,of,out,init,new,process,group,launch,model,weight,gradient,optimizer"

static uint32_t number_of(struct pseudonyms *pseudonyms, enum secret kind, struct text secret)
{
    struct table *given = &pseudonyms->given[kind];
    uint32_t index =
        given->count < MAX_NUMBERED ? table_add(given, secret) : table_find(given, secret);
    return index == TABLE_MISSING ? MAX_NUMBERED + 1 : index + 1;
}

static void put_number(enum secret kind, uint32_t number, struct buffer *out)
{
    static const char *const names[SECRET_COUNT] = {"host",    "user", "job",    "address", "path",
                                                    "program", "run",  "launch", "value"};
    if (number > MAX_NUMBERED)
        buffer_printf(out, "%s-other", names[kind]);
    else
        buffer_printf(out, "%s-%u", names[kind], number);
}

void pseudonyms_put(struct pseudonyms *pseudonyms, enum secret kind, struct text secret,
                    struct buffer *out)
{
    put_number(kind, number_of(pseudonyms, kind, secret), out);
}

void pseudonyms_put_hosts(struct pseudonyms *pseudonyms, const char *list, struct buffer *out)
{
    struct table hosts = {0};
    size_t count = host_list_expand(list, &hosts) ? hosts.count : 0;
    for (uint32_t at = 0; at < count;) {
        buffer_add_string(out, at ? "," : "host-[");
        uint32_t first = number_of(pseudonyms, SECRET_HOST, table_text(&hosts, at)), last = first;
        while (++at < count &&
               number_of(pseudonyms, SECRET_HOST, table_text(&hosts, at)) == last + 1)
            last++;
        buffer_printf(out, "%u-%u%s", first, last, at == count ? "]" : "");
    }
    table_free(&hosts);
}

static struct text lower(struct pseudonyms *pseudonyms, struct text text)
{
    uint8_t *to = buffer_room(&pseudonyms->lowered, text.size);
    for (size_t i = 0; i < text.size; i++)
        to[i] = (uint8_t)tolower((uint8_t)text.data[i]);
    return (struct text){(const char *)to, text.size};
}

/* Its letters and digits up to the first other character, or else that one. */
static struct text first_part(struct text text)
{
    size_t size = 0;
    while (size < text.size && isalnum((uint8_t)text.data[size]))
        size++;
    return (struct text){text.data, MIN(MAX(size, 1), text.size)};
}

static bool is_short_number(struct text word)
{
    size_t digits = 0;
    while (digits < word.size && isdigit((uint8_t)word.data[digits]))
        digits++;
    return digits == word.size && digits < SHORTEST_NUMBER;
}

void pseudonyms_learn(struct pseudonyms *pseudonyms, enum secret kind, struct text word,
                      struct text secret)
{
    uint32_t number =
        kind == SECRET_VALUE || !secret.size ? 0 : number_of(pseudonyms, kind, secret);
    if (word.size < 2 || word.size > LONGEST_WORD || is_short_number(word))
        return;
    word = lower(pseudonyms, word);
    if (text_is_listed(word, EVERYDAY_WORDS))
        return;
    size_t count = pseudonyms->words.count, index = table_add(&pseudonyms->words, word);
    table_add(&pseudonyms->first_parts, first_part(word));
    ARRAY_RESERVE(pseudonyms->known, pseudonyms->known_capacity, index + 1);
    if (index == count || kind < pseudonyms->known[index].kind)
        pseudonyms->known[index] = (struct known_word){kind, number};
}

size_t pseudonyms_replace_word(struct pseudonyms *pseudonyms, struct text text, bool with_values,
                               struct buffer *out)
{
    struct text first = first_part(text);
    if (table_find(&pseudonyms->first_parts, lower(pseudonyms, first)) == TABLE_MISSING)
        return 0;
    struct text word = lower(pseudonyms, (struct text){text.data, MIN(text.size, LONGEST_WORD)});
    for (; word.size; word.size--) {
        if (word.size < text.size && isalnum((uint8_t)text.data[word.size]) &&
            isalnum((uint8_t)text.data[word.size - 1]))
            continue;
        uint32_t index = table_find(&pseudonyms->words, word);
        struct known_word *known = index == TABLE_MISSING ? NULL : &pseudonyms->known[index];
        if (!known || (known->kind == SECRET_VALUE && !with_values))
            continue;
        if (!known->number)
            known->number = number_of(pseudonyms, known->kind, (struct text){text.data, word.size});
        put_number(known->kind, known->number, out);
        return word.size;
    }
    return 0;
}

void pseudonyms_free(struct pseudonyms *pseudonyms)
{
    for (size_t kind = 0; kind < SECRET_COUNT; kind++)
        table_free(&pseudonyms->given[kind]);
    table_free(&pseudonyms->words);
    table_free(&pseudonyms->first_parts);
    free(pseudonyms->known);
    buffer_free(&pseudonyms->lowered);
}
