/* What `steptrace run` tells the job, through the same variables that bare LD_PRELOAD uses. */
#pragma once

#include <limits.h>

#include "base/number_list.h"
#include "model/process.h"

#define VARIABLE_OUTPUT "STEPTRACE_OUTPUT"
#define VARIABLE_LEVEL "STEPTRACE_LEVEL"
#define VARIABLE_STEPS "STEPTRACE_STEPS"
#define VARIABLE_DELAY "STEPTRACE_DELAY"
#define VARIABLE_DURATION "STEPTRACE_DURATION"
#define VARIABLE_BUDGET "STEPTRACE_BUDGET"
#define VARIABLE_FIRST_STEP "STEPTRACE_FIRST_STEP"
#define VARIABLE_RUN_ID "STEPTRACE_RUN_ID"
#define VARIABLE_NATIVE_STACKS "STEPTRACE_NATIVE_STACKS"
#define VARIABLE_HOST_HEAP "STEPTRACE_HOST_HEAP"
#define VARIABLE_MINDSPORE_POOL "STEPTRACE_MINDSPORE_POOL"
#define VARIABLE_ACCESSES "STEPTRACE_ACCESSES"
#define VARIABLE_CANN "STEPTRACE_CANN"
#define VARIABLE_PYTHON_FUNCTION "STEPTRACE_PYTHON_FUNCTION"
#define VARIABLE_PYTHON_FUNCTION_LIST "STEPTRACE_PYTHON_FUNCTION_LIST"
#define VARIABLE_SAMPLE_HZ "STEPTRACE_SAMPLE_HZ"
#define VARIABLE_HOST_SYS "STEPTRACE_HOST_SYS"
#define VARIABLE_HOST_SYS_HZ "STEPTRACE_HOST_SYS_HZ"
#define VARIABLE_DEVICE_SYS "STEPTRACE_DEVICE_SYS"
#define VARIABLE_DEVICE_SYS_HZ "STEPTRACE_DEVICE_SYS_HZ"
#define VARIABLE_OSRT_THRESHOLD "STEPTRACE_OSRT_THRESHOLD"
#define VARIABLE_STORAGE_LIMIT "STEPTRACE_STORAGE_LIMIT"
#define VARIABLE_HANG_AFTER "STEPTRACE_HANG_AFTER"
#define VARIABLE_ON_FINDING "STEPTRACE_ON_FINDING"
#define VARIABLE_ON_FINDING_LIMIT "STEPTRACE_ON_FINDING_LIMIT"
#define VARIABLE_METRICS "STEPTRACE_METRICS"
#define VARIABLE_METRICS_FILE "STEPTRACE_METRICS_FILE"
/* sysTrace's, which stand in for VARIABLE_OUTPUT and VARIABLE_RUN_ID. */
#define VARIABLE_SYSTRACE_DUMP_PATH "SYSTRACE_DUMP_PATH"
#define VARIABLE_SYSTRACE_JOB_NAME "ENV_ARGO_WORKFLOW_NAME"
/* Set by the first traced process, for its descendants. */
#define VARIABLE_LAUNCH "STEPTRACE_LAUNCH"

#define HEAP_LIBRARY_NAME "libsteptrace-heap.so"

struct settings {
    char output[PATH_MAX]; /* absolute */
    enum level level;
    struct number_list steps;
    bool is_timed;                 /* by --delay or --duration */
    int64_t delay_ns, duration_ns; /* 0 for none */
    int64_t launched_ns, read_ns;  /* since the epoch: the launch, and this process's start */
    uint32_t budget_ppm;
    int64_t first_step;
    bool native_stacks, host_heap, mindspore_pool, accesses;
    struct host_options host;
    int64_t storage_limit;
    char launch[40], job[96];
};

/* NULL for an empty one too. */
const char *settings_variable(const char *name);
/* On failure, each bad value is replaced by its default, except an output that is left empty. */
int settings_read(struct settings *settings, struct error *err);
/* Whether a collector must start a reader beside it. `run` takes these variables for its own. */
bool settings_want_a_lookout(void);
/* A number such as 1.5, times `unit`, in any locale. -1 for anything else. */
int64_t settings_parse_decimal(struct text text, int64_t unit);
/* Expands ~, and drops "." and doubled slashes. The path need not exist. */
int settings_absolute_path(const char *path, char absolute[PATH_MAX], struct error *err);
/* Fills in the facts that the settings and the launcher's variables give. */
void settings_describe(const struct settings *settings, struct process_facts *facts);
/* Leaves a rank that came from the process group alone. */
void settings_read_rank(struct process_facts *facts);
