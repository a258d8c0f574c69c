#include "cli/deaths.h"

#include "analysis/trouble/trouble.h"

bool death_of_attempt(const struct reading *reading, int64_t attempt, struct buffer *out)
{
    struct source *source = reading_open_attempt(reading, attempt);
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
