#include "model/namesakes.h"

#include <stdio.h>
#include <stdlib.h>

struct bearer {
    const char *boot;
    bool has_namesake;
};

static void rename_all(struct process *processes, size_t count, const struct table *hosts,
                       const struct bearer *bearers)
{
    for (struct process *process = processes; process < processes + count; process++) {
        uint32_t host = table_find(hosts, text_of(process->host));
        if (host == TABLE_MISSING || !bearers[host].has_namesake || !*process->boot)
            continue;
        char *name = xasprintf("%s" NAMESAKE_MARK "%s", process->host, process->boot);
        STRING_COPY(process->host, name);
        free(name);
    }
}

void namesakes_tell_apart(struct source *source)
{
    struct table hosts = {0};
    struct bearer *bearers = xcalloc(source->process_count, sizeof *bearers);
    for (size_t i = 0; i < source->process_count; i++) {
        const struct process *process = &source->processes[i];
        struct bearer *bearer = &bearers[table_add(&hosts, text_of(process->host))];
        if (!bearer->boot)
            bearer->boot = process->boot;
        if (bearer->has_namesake || strcmp(bearer->boot, process->boot) == 0)
            continue;
        bearer->has_namesake = true;
        notes_add(&source->notes,
                  "Several machines are called %s, so each is shown with the start of its boot id.",
                  process->host);
    }
    rename_all(source->processes, source->process_count, &hosts, bearers);
    if (source->machine_count)
        rename_all(source->machines, source->machine_count, &hosts, bearers);
    free(bearers);
    table_free(&hosts);
}
