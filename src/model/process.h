/* Who a stream of events belongs to. Unknown numbers are -1. Enumerations are stored: append. */
#pragma once

#include "base/error.h"
#include "model/event.h"
#include "model/trouble.h"

#define MAX_ANCESTORS 12

enum level { LEVEL_STEP, LEVEL_AUTO, LEVEL_OP, LEVEL_KERNEL, LEVEL_COUNT };

enum role {
    ROLE_RANK, /* as recorded, any process of the job; see model/ranks.h */
    ROLE_LOADER_WORKER,
    ROLE_LAUNCHER, /* steptrace run itself */
    ROLE_HELPER,
    ROLE_MACHINE, /* no process: it holds a node's counters */
    ROLE_COUNT
};

enum rank_source {
    RANK_BY_START_ORDER,
    RANK_FROM_TORCHRUN,
    RANK_FROM_MPI,
    RANK_FROM_SLURM,
    RANK_FROM_ASCEND,
    RANK_FROM_PROCESS_GROUP, /* from here on, no variable overrides it */
    RANK_FROM_MPI_WORLD,
    RANK_FROM_FILE, /* another profiler's */
    RANK_SOURCE_COUNT
};

enum host_source { HOST_CPU, HOST_MEMORY, HOST_DISK, HOST_NETWORK, HOST_OSRT, HOST_SOURCE_COUNT };

/* The device counters that are read on request. */
enum device_source {
    DEVICE_SYS_CORE,
    DEVICE_SYS_MEM,
    DEVICE_SYS_LINK,
    DEVICE_SYS_MEDIA,
    DEVICE_SOURCE_COUNT
};

#define MAX_SAMPLE_HZ 1000000
#define MAX_COUNTER_HZ 100

/* How closely the host is watched. */
struct host_options {
    uint32_t sample_hz; /* 0 for off */
    uint32_t sources;   /* a bit for each host_source */
    uint32_t counter_hz;
    uint32_t device_sources, device_hz; /* a bit for each device_source */
    int64_t call_threshold_ns;
    int64_t hang_after_ns; /* 0 to judge by the steps */
};

#define CHOSEN_FUNCTIONS_SIZE 8192

/* What became of a Python function that the user chose. */
enum function_state {
    FUNCTION_NOT_FOUND = '?',
    FUNCTION_UNFIT = '!', /* found, but of a kind whose calls cannot be seen */
    FUNCTION_GENERATOR = '~',
    FUNCTION_TIMED = '+',
};

/* In a Slurm job, but in no step that holds all of its ranks. */
#define OUTSIDE_STEPS "batch"
/* Where two machines have one name, this and the boot id follow it. */
#define NAMESAKE_MARK "+"

/* What a process says of itself. Plain bytes, as it also lives in shared memory. */
struct process_facts {
    char launch[40];     /* one for each `steptrace run`, or each preloaded process tree */
    char job[96];        /* the scheduler's job id, or --run-id */
    char rendezvous[96]; /* where its ranks meet */
    char framework[48];
    int64_t restart, rank, world_size, worker, first_step;
    uint32_t role, rank_source, level;
    uint32_t can_record_operators, detailed_from_start;
    uint32_t budget_ppm; /* the millionths of its time that level auto may spend on detail */
    uint32_t exited;     /* through exit(), with `exit_code` */
    int64_t exit_code;
    char environment[768];    /* lines NAME=VALUE */
    char notes[3072];         /* lines */
    uint64_t environ_address; /* a job may choose its devices after it starts. Never stored */
    struct host_options host;
    int64_t storage_limit;                 /* bytes on its node */
    char functions[CHOSEN_FUNCTIONS_SIZE]; /* lines: a function_state, then the name */
    /* Which start within the job: Slurm's step number, a name for an mpirun, or OUTSIDE_STEPS. */
    char job_step[24];
    char node_list[400]; /* of a Slurm step, as in "n[1-4],m7"; empty if it is longer */
    int64_t node_index;  /* of its own node in that list */
};

struct process_id {
    int64_t pid, started;
};

struct process {
    struct process_facts facts;
    char host[72], title[96], device[16];
    char command[512];                              /* with secrets masked */
    struct process_id id, ancestors[MAX_ANCESTORS]; /* nearest first */
    int64_t begin_ns, end_ns;
    uint32_t ended;
    int64_t exit_code, exit_signal;
    int64_t lost_events;
    int64_t forgotten_blocks; /* live when a collector was killed, and not counted since */
    /* If it vanished just as the kernel counted a kill for memory, its last RSS; else 0. */
    int64_t killed_at_bytes;
    char limit_name[24]; /* of the tightest limit on its memory */
    char notes[1536];    /* the collector's own, as lines */
    uint32_t step_source;
    uint32_t provisional; /* a better source of steps may yet start the count afresh */
    uint32_t numbering;   /* how often that has happened */
    int64_t early_step;   /* where events from before the last fresh start belong */
    struct stall stall;
    struct ending ending;
    /* The time of the SAMPLE_STALL and EVENT_LAST_CALL events for the stall, or else the end. */
    int64_t snapshot_ns;
    int64_t late_ns;        /* how far a reader must look ahead for late events */
    int64_t doubtful_times; /* of devices: reversed or absurd */
    uint32_t has_device_counters;
    char boot[9]; /* the start of its kernel's boot id, which tells namesakes apart */

    /* Imported from a file that gives only the order of events, so its times mean nothing. */
    bool has_no_clock;

    size_t stream; /* the source's own handle */
    /* What ageing has done to its files. A time is 0 where it has done nothing. */
    struct aged {
        int64_t detail_step, detail_ns; /* up to here, detail is gone */
        int64_t summed_step, summed_ns; /* up to here, most steps are summed up */
        int64_t stride;                 /* of which at least one in so many is whole */
    } aged;
    /* Set by ranks_assign(), never stored. */
    enum role role;
    enum rank_source rank_source;
    int64_t rank; /* for a worker or helper, the rank that it serves */
};

void process_facts_init(struct process_facts *facts);
/* Makes facts from an untrusted place safe to use. */
void process_facts_repair(struct process_facts *facts);
/* Adds a line unless it is there already or there is no room. */
void process_facts_note(struct process_facts *facts, const char *note);
/* The same for a note of the collector's, which new facts do not replace. */
void process_note(struct process *process, const char *format, ...) PRINTF_LIKE(2, 3);
void process_init(struct process *process);

const char *level_name(enum level level);
/* -1 for an unknown name. */
int level_parse(const char *name);
const char *role_name(enum role role);
const char *host_source_name(enum host_source source);
const char *device_source_name(enum device_source source);
const char *rank_source_name(enum rank_source source);
