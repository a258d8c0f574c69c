#include "ring/launchers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/restarts.h"
#include "ring/settings.h"

/* Open MPI 4 numbers the jobs that one mpirun spawns in the bits below. */
#define MPIRUN_SHIFT 16

const char *launchers_job_id(void)
{
    static const char *const names[] = {
        VARIABLE_RUN_ID,
        "SLURM_JOB_ID",
        "PBS_JOBID",
        "LSB_JOBID",
        "OMPI_MCA_ess_base_jobid",
        "PMIX_NAMESPACE",
        VARIABLE_SYSTRACE_JOB_NAME,
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (settings_variable(names[i]))
            return settings_variable(names[i]);
    const char *rendezvous_id = settings_variable("TORCHELASTIC_RUN_ID");
    return rendezvous_id && strcmp(rendezvous_id, "none") != 0 ? rendezvous_id : "";
}

static int64_t number_in(const char *name)
{
    return number_parse(settings_variable(name));
}

static int64_t restart_count(const char *name)
{
    int64_t count = number_in(name);
    return count < 0 ? 0 : count % RESTARTS_PER_REQUEUE;
}

static void name_mpirun(struct process_facts *facts)
{
    const char *space = settings_variable("PMIX_NAMESPACE") ?: "";
    int64_t job = number_in("OMPI_MCA_ess_base_jobid");
    uint64_t id = job >= 0 ? (uint64_t)job >> MPIRUN_SHIFT
                           : text_stable_hash((struct text){space, strcspn(space, "@")});
    snprintf(facts->job_step, sizeof facts->job_step, "mpi-%" PRIx64, id);
}

static void name_slurm_step(struct process_facts *facts)
{
    const char *nodes = settings_variable("SLURM_STEP_NODELIST") ?: "";
    snprintf(facts->job_step, sizeof facts->job_step, "%" PRId64, number_in("SLURM_STEP_ID"));
    if (number_in("SLURM_STEP_NUM_TASKS") == 1)
        return;
    facts->node_index = MAX(number_in("SLURM_NODEID"), 0);
    if (strlen(nodes) < sizeof facts->node_list)
        STRING_COPY(facts->node_list, nodes);
}

/* An mpirun starts its remote ranks inside a step of Slurm's, and its own node's outside it. */
static void describe_step(struct process_facts *facts)
{
    *facts->job_step = *facts->node_list = '\0';
    facts->node_index = -1;
    if (settings_variable(VARIABLE_RUN_ID))
        return;
    bool is_under_hydra = settings_variable("MPI_LOCALNRANKS");
    if (settings_variable("OMPI_COMM_WORLD_RANK"))
        name_mpirun(facts);
    else if (number_in("SLURM_STEP_ID") >= 0 && !is_under_hydra)
        name_slurm_step(facts);
    else if (settings_variable("SLURM_JOB_ID"))
        STRING_COPY(facts->job_step, OUTSIDE_STEPS);
}

void launchers_describe(struct process_facts *facts)
{
    const char *address = settings_variable("MASTER_ADDR"),
               *port = settings_variable("MASTER_PORT");
    facts->restart = restart_count("SLURM_RESTART_COUNT") * RESTARTS_PER_REQUEUE +
                     restart_count("TORCHELASTIC_RESTART_COUNT");
    if (address && port)
        snprintf(facts->rendezvous, sizeof facts->rendezvous, "%.80s:%s", address, port);
    describe_step(facts);
}
