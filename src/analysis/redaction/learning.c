#include "analysis/redaction/learning.h"

#include <ctype.h>
#include <dirent.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "analysis/redaction/addresses.h"
#include "base/host_list.h"
#include "model/namesakes.h"

/* A value shorter than these is likely to be an ordinary word, such as "adam" or "bf16". */
#define SHORTEST_MIXED_VALUE 6
#define SHORTEST_PLAIN_VALUE 12

static void learn(struct pseudonyms *pseudonyms, enum secret kind, struct text word)
{
    pseudonyms_learn(pseudonyms, kind, word, word);
}

static void learn_host(struct pseudonyms *pseudonyms, const char *name)
{
    learn(pseudonyms, SECRET_HOST, text_of(name));
    pseudonyms_learn(pseudonyms, SECRET_HOST, namesake_plain_name(name), text_of(name));
    if (!isdigit((uint8_t)*name))
        pseudonyms_learn(pseudonyms, SECRET_HOST,
                         (struct text){name, strcspn(name, "." NAMESAKE_MARK)}, text_of(name));
}

/* A file's base name is kept. */
static bool has_extension(struct text name)
{
    size_t dot = name.size;
    while (dot && isalpha((uint8_t)name.data[dot - 1]))
        dot--;
    return dot > 1 && dot < name.size && name.data[dot - 1] == '.';
}

static void learn_value(struct pseudonyms *pseudonyms, struct text value)
{
    size_t letters = 0;
    for (size_t i = 0; i < value.size; i++)
        letters += isalpha((uint8_t)value.data[i]) != 0;
    if (letters > 1 && *value.data != '-' && !has_extension(value) &&
        value.size >= (letters == value.size ? SHORTEST_PLAIN_VALUE : SHORTEST_MIXED_VALUE))
        learn(pseudonyms, SECRET_VALUE, value);
}

/* Each argument, value and directory in it. */
static void learn_values(struct pseudonyms *pseudonyms, const char *text, const char *separators)
{
    for (size_t size; *(text += strspn(text, separators)); text += size) {
        size = strcspn(text, separators);
        learn_value(pseudonyms, (struct text){text, size});
    }
}

static void learn_users(struct pseudonyms *pseudonyms, const char *text)
{
    static const char *const homes[] = {"/home/", "/homes/", "/users/", "/Users/"};
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        for (const char *name = text; (name = strstr(name, homes[i]));) {
            name += strlen(homes[i]);
            learn(pseudonyms, SECRET_USER, (struct text){name, strcspn(name, "/ \n'\":,")});
        }
    }
}

static void learn_from_process(struct pseudonyms *pseudonyms, const struct process *process)
{
    const struct process_facts *facts = &process->facts;
    learn(pseudonyms, SECRET_JOB, text_of(facts->job));
    /* PBS puts its server after the number. */
    pseudonyms_learn(pseudonyms, SECRET_JOB, (struct text){facts->job, strcspn(facts->job, ".")},
                     text_of(facts->job));
    const char *port = strrchr(facts->rendezvous, ':');
    struct text master = {facts->rendezvous, port ? (size_t)(port - facts->rendezvous) : 0};
    if (master.size && address_size(master) != master.size)
        learn(pseudonyms, SECRET_ADDRESS, master);
    const char *texts[] = {process->command, process->ending.place, process->ending.exception,
                           process->notes, facts->notes};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        learn_users(pseudonyms, texts[i]);
    learn_values(pseudonyms, process->command, " =/,'\"");
    for (const char *value = facts->environment; (value = strchr(value, '='));) {
        size_t size = strcspn(++value, "\n");
        learn_value(pseudonyms, (struct text){value, size});
        value += size;
    }
}

static void learn_listed_hosts(struct pseudonyms *pseudonyms, const struct source *source)
{
    struct table lists = {0}, hosts = {0};
    for (size_t i = 0; i < source->process_count; i++) {
        const char *list = source->processes[i].facts.node_list;
        size_t known = lists.count;
        if (table_add(&lists, text_of(list)) == known)
            host_list_expand(list, &hosts);
    }
    for (uint32_t i = 0; i < hosts.count; i++)
        learn(pseudonyms, SECRET_HOST, table_text(&hosts, i));
    table_free(&lists);
    table_free(&hosts);
}

void learn_from_source(struct pseudonyms *pseudonyms, const struct source *source)
{
    for (size_t i = 0; i < source->process_count; i++)
        if (source->processes[i].role == ROLE_RANK)
            learn_host(pseudonyms, source->processes[i].host);
    for (size_t i = 0; i < source->machine_count; i++)
        learn_host(pseudonyms, source->machines[i].host);
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        learn_host(pseudonyms, process->host);
        learn_from_process(pseudonyms, process);
        /* It is the name of a file or directory, which profilers make of the host's. */
        if (source->imported_from)
            learn(pseudonyms, SECRET_PATH, text_of(process->title));
    }
    learn_listed_hosts(pseudonyms, source);
}

static int is_visible_directory(const struct dirent *entry)
{
    return *entry->d_name != '.' &&
           (entry->d_type == DT_DIR || entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN);
}

static void learn_nodes(struct pseudonyms *pseudonyms, const char *run)
{
    struct dirent **entries;
    int count = scandir(run, &entries, is_visible_directory, alphasort);
    for (int i = 0; i < count; i++) {
        learn_host(pseudonyms, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

void learn_from_directory(struct pseudonyms *pseudonyms, const struct source *source,
                          const char *path)
{
    if (!source->imported_from)
        learn_nodes(pseudonyms, path);
    struct stat status;
    const struct passwd *owner = stat(path, &status) == 0 ? getpwuid(status.st_uid) : NULL;
    const char *users[] = {owner ? owner->pw_name : NULL, getenv("USER")};
    for (size_t i = 0; i < COUNT_OF(users); i++)
        if (users[i])
            learn(pseudonyms, SECRET_USER, text_of(users[i]));
    char *whole = realpath(path, NULL);
    learn_users(pseudonyms, whole ?: path);
    learn_values(pseudonyms, whole ?: path, "/");
    free(whole);
}
