#include "export/msprof/msprof.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/caveats.h"
#include "base/files.h"
#include "export/msprof/profile.h"

struct staged {
    char *hidden_path, *path;
};

static int stage(struct staged *staged, const struct run_part *run, const struct process *rank,
                 const char *parent, struct error *err)
{
    struct label name = prof_directory_name(
        1, rank ? rank->begin_ns : source_attempt(run->source)->begin_ns, rank ? rank->id.pid : 0);
    staged->hidden_path = xasprintf("%s/.%s.part", parent, name.text);
    staged->path = xasprintf("%s/%s", parent, name.text);
    struct msprof_survey survey;
    msprof_survey_make(&survey, run->source, run->selection, rank);
    int result =
        prof_directory_write(staged->hidden_path, &survey, &(struct msprof_options){0}, err);
    msprof_survey_free(&survey);
    return result;
}

int msprof_write(const struct export_request *request, const char *parent, struct error *err)
{
    const struct run_part *run = &request->run;
    bool existed = access(parent, F_OK) == 0;
    struct staged *all = xcalloc(run->source->process_count + 1, sizeof *all);
    size_t count = 0, shown = 0;
    int result = 0;
    caveats_note(run->source, run->selection);
    for (size_t i = 0; i < run->source->process_count && result == 0; i++) {
        const struct process *process = &run->source->processes[i];
        if (process->role == ROLE_RANK && selection_has_rank(run->selection, process->rank))
            result = stage(&all[count++], run, process, parent, err);
    }
    if (!count)
        result = stage(&all[count++], run, NULL, parent, err);
    while (result == 0 && shown < count)
        if (rename(all[shown].hidden_path, all[shown].path) == 0)
            shown++;
        else
            result = error_from_errno(err, "cannot write %s", all[shown].path);
    for (size_t i = 0; i < count; i++) {
        if (result < 0)
            files_remove_tree(i < shown ? all[i].path : all[i].hidden_path);
        free(all[i].hidden_path);
        free(all[i].path);
    }
    if (result < 0 && !existed)
        rmdir(parent);
    free(all);
    return result;
}
