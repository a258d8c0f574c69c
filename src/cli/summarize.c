#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/progress_bar.h"
#include "cli/reading.h"
#include "cli/summary_files.h"
#include "ring/settings.h"
#include "trace/block.h"
#include "trace/run.h"

struct share {
    int64_t task, tasks; /* from 0 */
    int64_t nodes, ranks;
    bool failed;
};

static struct share choose_share(const struct command *command, const char *given)
{
    struct process_facts facts;
    process_facts_init(&facts);
    settings_read_rank(&facts);
    if (!given && facts.rank >= 0 && facts.rank < facts.world_size)
        return (struct share){facts.rank, facts.world_size};
    if (!given)
        return (struct share){0, 1};
    char *task = xstrdup(given), *slash = strchr(task, '/');
    if (slash)
        *slash = '\0';
    struct share share = {number_parse(task), slash ? number_parse(slash + 1) : -1};
    free(task);
    if (share.task < 0 || share.task >= share.tasks)
        command_misused(command, "--task: '%s' is not I/N, with I from 0 to N less one", given);
    return share;
}

/* Only this node's files are opened, so that the tasks together read the run once. */
static void summarize_node(struct share *share, const char *directory)
{
    struct error err;
    struct source *source = run_open(directory, (struct attempt_choice){0}, &err);
    if (!source) {
        command_warn("A node is left out: %s.", err.message);
        return;
    }
    source_help_summaries(source, (struct summary_help){reading_workers()});
    int64_t ranks =
        summary_files_store(source_summaries(source, &SELECT_EVERYTHING), directory, &err);
    source_close(source);
    if (ranks < 0) {
        command_fail(&err);
        share->failed = true;
        return;
    }
    share->nodes++;
    share->ranks += ranks;
}

static int is_node_or_trace(const struct dirent *entry)
{
    return entry->d_name[0] != '.' &&
           (entry->d_type != DT_REG || trace_is_file_name(entry->d_name));
}

/* The same in every locale, as all tasks must agree. */
static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int summarize_share(struct share *share, const char *path, struct error *err)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_node_or_trace, by_name);
    if (count < 0)
        return error_from_errno(err, "cannot read %s", path);
    bool is_one_node = false;
    for (int i = 0; i < count; i++)
        is_one_node |= trace_is_file_name(entries[i]->d_name);
    if (is_one_node && share->task == 0)
        summarize_node(share, path);
    /* A single node has a bar of its own. */
    bool has_bar = !is_one_node && count > share->tasks;
    if (has_bar)
        progress_bar_begin("Summarizing", count);
    for (int i = 0; i < count; i++) {
        char *directory = xasprintf("%s/%s", path, entries[i]->d_name);
        if (!is_one_node && i % share->tasks == share->task)
            summarize_node(share, directory);
        free(directory);
        free(entries[i]);
        progress_bar_advance(1);
    }
    if (has_bar)
        progress_bar_end();
    free(entries);
    if (!count || (share->tasks == 1 && !share->nodes && !share->failed))
        return error_set(err,
                         "%s is not a steptrace run: expected the directory that "
                         "'steptrace run -o' wrote",
                         path);
    return 0;
}

static int summarize(const struct command *command, char **words)
{
    const char *task = NULL;
    const struct option options[] = {
        {"task", 0, "I/N", "do share I of N, from 0 (default: as mpirun or srun says)", &task},
        {0},
    };
    command_parse(command, words, options, NULL);
    if (!words[0])
        command_misused(command, "no run given: name the directory that 'steptrace run' wrote");
    if (words[1])
        command_misused(command, "one run is expected, and '%s' is a second", words[1]);
    struct share share = choose_share(command, task);
    struct error err;
    char *path = files_expand_home(words[0]);
    int result = summarize_share(&share, path, &err);
    free(path);
    if (result < 0)
        return command_fail(&err);
    struct buffer out = {0};
    if (share.tasks > 1)
        buffer_printf(&out, "Task %" PRId64 " of %" PRId64 ": ", share.task, share.tasks);
    buffer_printf(&out, "%s rank%s on %s node%s summarized.\n", count_label(share.ranks).text,
                  plural(share.ranks), count_label(share.nodes).text, plural(share.nodes));
    int status = command_print(&out);
    return share.failed ? EXIT_FAILED : status;
}

const struct command summarize_command = {
    "summarize",
    "RUN [OPTION...]",
    "Prepare the report on a large run, as tasks of mpirun or srun",
    "# Each task reads its share of the nodes, and the report then uses that\n"
    "srun -N 16 steptrace summarize out\n"
    "steptrace report out",
    summarize,
    .details = "The report is the same with and without it.",
};
