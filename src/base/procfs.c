#include "base/procfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/secrets.h"

/* Positions in /proc/PID/stat, as proc(5) counts them. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_REAPED_USER = 16,
    STAT_REAPED_SYSTEM = 17,
    STAT_THREADS = 20,
    STAT_STARTED = 22,
    STAT_MAPPED = 23,
    STAT_WAIT_STATUS = 52
};

static ssize_t read_entry(int64_t pid, const char *entry, char *string, size_t capacity)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRId64 "/%s", pid, entry);
    return files_read_string(path, string, capacity);
}

bool procfs_status(int64_t pid, struct procfs_status *status)
{
    char line[1024];
    read_entry(pid, "stat", line, sizeof line);
    char *at = strrchr(line, ')');
    if (!at || strlen(at) < 3)
        return false;
    char state = at[2];
    at += 3;
    int64_t fields[STAT_WAIT_STATUS + 1];
    for (int i = STAT_STATE + 1; i <= STAT_WAIT_STATUS; i++)
        fields[i] = strtoll(at, &at, 10);
    status->state = state;
    status->parent = fields[STAT_PARENT];
    status->started = fields[STAT_STARTED];
    status->user_ticks = fields[STAT_USER];
    status->system_ticks = fields[STAT_SYSTEM];
    status->minor_faults = fields[STAT_MINOR_FAULTS];
    status->major_faults = fields[STAT_MAJOR_FAULTS];
    status->threads = fields[STAT_THREADS];
    status->mapped_bytes = fields[STAT_MAPPED];
    status->reaped_ticks = fields[STAT_REAPED_USER] + fields[STAT_REAPED_SYSTEM];
    status->wait_status = fields[STAT_WAIT_STATUS];
    /* A process whose first thread has left shows as a zombie while the others run. */
    status->ended = (state == 'Z' || state == 'X') && fields[STAT_THREADS] <= 1;
    return true;
}

/* A word that is cut short may have lost what shows it to be secret, so it is left out. */
static struct text read_whole_words(int64_t pid, char *words, size_t capacity)
{
    ssize_t size = read_entry(pid, "cmdline", words, capacity);
    if (size == (ssize_t)capacity - 1)
        while (size > 0 && words[size - 1])
            words[--size] = '\0';
    return (struct text){words, (size_t)MAX(size, 0)};
}

void procfs_command(int64_t pid, char *line, size_t capacity)
{
    char words[8192];
    secrets_mask_command(read_whole_words(pid, words, sizeof words), line, capacity);
}

void procfs_title(int64_t pid, char *title, size_t capacity)
{
    char words[8192], masked[sizeof words], program[512];
    struct text all = read_whole_words(pid, words, sizeof words);
    secrets_mask_command(all, masked, sizeof masked);
    /* A program may have put its whole command line in its first word. */
    secrets_mask_command(text_of(words), program, sizeof program);
    const char *previous = words, *script = "";
    for (const char *word = words + strlen(words) + 1; word < words + all.size && !*script;
         word += strlen(word) + 1) {
        const char *dot = strrchr(word, '.');
        if (*word != '-' && (strcmp(previous, "-m") == 0 || (dot && strcmp(dot, ".py") == 0)) &&
            strstr(masked, word))
            script = basename(word);
        previous = word;
    }
    snprintf(title, capacity, "%s%s%s", basename(program), *script ? " " : "", script);
}

int64_t procfs_number(const char *path, const char *key)
{
    char lines[16384];
    files_read_string(path, lines, sizeof lines);
    return procfs_number_in(lines, key);
}

int64_t procfs_number_in(const char *lines, const char *key)
{
    for (const char *line = lines; line; line = strchr(line, '\n'), line += line != NULL) {
        if (strncmp(line, key, strlen(key)) == 0) {
            char *end;
            int64_t number = strtoll(line + strlen(key), &end, 10);
            return end > line + strlen(key) ? number : -1;
        }
    }
    return -1;
}

int64_t procfs_tick_ns(void)
{
    return NS_PER_SECOND / sysconf(_SC_CLK_TCK);
}

void procfs_boot(char *id, size_t capacity)
{
    char whole[40] = "";
    files_read_string("/proc/sys/kernel/random/boot_id", whole, sizeof whole);
    text_copy(id, capacity, (struct text){whole, strspn(whole, "0123456789abcdef")});
}
