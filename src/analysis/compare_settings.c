#include "analysis/compare_settings.h"

static void add_if_changed(struct comparison *comparison, struct text name, struct text a,
                           struct text b)
{
    if (text_equal(a, b))
        return;
    struct table *texts = &comparison->texts;
    struct changed_setting setting = {table_add(texts, name),
                                      {table_add(texts, a), table_add(texts, b)}};
    for (size_t i = 0; i < comparison->setting_count; i++)
        if (memcmp(&comparison->settings[i], &setting, sizeof setting) == 0)
            return;
    ARRAY_RESERVE(comparison->settings, comparison->setting_capacity,
                  comparison->setting_count + 1);
    comparison->settings[comparison->setting_count++] = setting;
}

/* Reads one line of NAME=VALUE, and moves past it. */
static bool next_setting(const char **lines, struct text *name, struct text *value)
{
    const char *line = *lines;
    size_t size = strcspn(line, "\n"), name_size = strcspn(line, "=\n");
    size_t value_at = MIN(name_size + 1, size);
    *name = (struct text){line, name_size};
    *value = (struct text){line + value_at, size - value_at};
    *lines += size + (line[size] != '\0');
    return *line != '\0';
}

static struct text value_in(const char *lines, struct text wanted)
{
    for (struct text name, value; next_setting(&lines, &name, &value);)
        if (text_equal(name, wanted))
            return value;
    return text_of("");
}

/* A job of ours that names none has none, but another profiler's file may just not say. */
static bool knows_framework(const struct process_facts *facts)
{
    return *facts->framework || facts->rank_source != RANK_FROM_FILE;
}

void compare_settings(struct comparison *comparison, const struct process_facts *a,
                      const struct process_facts *b)
{
    if (knows_framework(a) && knows_framework(b))
        add_if_changed(comparison, text_of("framework"), text_of(a->framework),
                       text_of(b->framework));
    const char *lists[] = {a->environment, b->environment};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (struct text name, value; next_setting(&lists[i], &name, &value);)
            add_if_changed(comparison, name, value_in(a->environment, name),
                           value_in(b->environment, name));
    if (a->world_size > 0 && b->world_size > 0)
        add_if_changed(comparison, text_of("world size"), text_of(count_label(a->world_size).text),
                       text_of(count_label(b->world_size).text));
}
