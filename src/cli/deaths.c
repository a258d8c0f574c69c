#include "cli/deaths.h"

#include "analysis/trouble/trouble.h"
#include "trace/run.h"

bool death_of_attempt(const char *run_path, int64_t attempt, struct buffer *out)
{
    struct error ignored;
    struct source *source = run_open(run_path, (struct attempt_choice){attempt}, &ignored);
    if (!source)
        return false;
    struct findings findings = {0};
    trouble_find(source, &SELECT_EVERYTHING, &findings);
    bool found = findings.count > 0;
    if (found)
        finding_message(findings.items, out);
    findings_free(&findings);
    source_close(source);
    return found;
}
