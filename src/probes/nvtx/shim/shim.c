/*
 * What NVTX loads. Every descendant inherits the variable that names it, also one whose LD_PRELOAD
 * was cleared, so the variable must not name the tracer itself.
 */
#include <dlfcn.h>

#include "base/macros.h"
#include "probes/nvtx/interface.h"

EXPORTED int InitializeInjectionNvtx2(nvtx_export_getter get_exports);
int InitializeInjectionNvtx2(nvtx_export_getter get_exports)
{
    int (*inject)(nvtx_export_getter) = dlsym(RTLD_DEFAULT, "steptrace_nvtx_inject");
    dlerror();
    return inject ? inject(get_exports) : 0;
}
