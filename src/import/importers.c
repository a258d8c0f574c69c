#include "import/ascend/ascend.h"
#include "import/importer.h"
#include "import/kineto/kineto.h"
#include "import/msleaks/msleaks.h"
#include "import/snapshot/snapshot.h"
#include "import/systrace/systrace.h"

const struct importer *const importers[] = {
    &snapshot_importer,
    &torch_npu_importer,
    &msprof_importer,
    &kineto_importer,
    &systrace_importer,
    &msleaks_importer,
    NULL,
};

const struct importer *importer_of_directory(const char *path)
{
    const struct importer *const *importer = importers;
    while (*importer && !((*importer)->knows_directory && (*importer)->knows_directory(path)))
        importer++;
    return *importer;
}
