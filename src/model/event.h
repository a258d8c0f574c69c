/*
 * The one event model. Live, stored and imported events all take these shapes, so no analysis
 * knows which vendor or probe they came from. Enumerations are stored in runs: only append.
 */
#pragma once

#include "base/text.h"
#include "base/units.h"

/* The step of an event outside every step, and of all events in a process that counts none. */
#define NO_STEP (-1)
/* Slots are below this. */
#define MAX_OPEN_SPANS 16384

enum phase {
    PHASE_NONE,
    PHASE_LOADER,
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_OPTIMIZER,
    PHASE_COMPILE,
    PHASE_COUNT
};

enum span_kind {
    SPAN_OPERATOR,
    SPAN_BACKWARD_NODE, /* `link` names its forward operator */
    SPAN_RANGE,         /* named by the user or the framework; may overlap other spans */
    SPAN_PHASE,         /* `name` says whose phase, such as the model's class */
    SPAN_FUNCTION,      /* a Python function */
    SPAN_GC,
    SPAN_WAIT,       /* for collectives to finish */
    SPAN_DEVICE_API, /* `link` names the device tasks that it launched */
    SPAN_KIND_COUNT
};

/* What keeps a thread from the step's own work. Phases say when; this says why. */
enum activity {
    ACTIVITY_NONE,
    ACTIVITY_LOADER,
    ACTIVITY_GC,
    ACTIVITY_IO,
    ACTIVITY_COLLECTIVE_WAIT,
    ACTIVITY_DEVICE_WAIT,
    ACTIVITY_COUNT
};

/* Known only at a span's end. */
enum span_flag {
    SPAN_LINK_SOURCE = 1, /* of all spans with this `link`, the one that others point to */
    SPAN_STILL_OPEN = 2,  /* the recording ended first */
    SPAN_END_LOST = 4,    /* it ended at this time or later */
    SPAN_HAS_GC_RESULT = 8,
};

struct gc_result {
    uint32_t generation, collected, uncollectable;
};

/* Every begin gets one end, and both carry the whole span. */
struct span {
    uint32_t slot; /* small, and unique among the open spans of a process */
    uint32_t kind, phase, flags;
    struct text name;
    struct text shapes; /* see model/shapes.h */
    uint64_t link;      /* 0 for none */
    int64_t begin_ns, begin_step;
    uint32_t activity, stack; /* operators have neither */
    struct gc_result gc;
};

enum step_source {
    STEPS_UNKNOWN,
    STEPS_BY_TIME,
    STEPS_BY_COLLECTIVE,
    STEPS_BY_MODEL_CALL,
    STEPS_BY_BACKWARD,
    STEPS_BY_LOADER,
    STEPS_BY_OPTIMIZER,
    STEPS_BY_MARK,
    STEP_SOURCE_COUNT
};

enum step_flag {
    STEP_DETAILED = 1,   /* operators were on from its start to its end */
    STEP_UNFINISHED = 2, /* the recording ended first */
    STEP_LOST_EVENTS = 4,
    STEP_FORWARD_INFERRED = 8, /* no model call was seen; forward is the time before backward */
    STEP_HOLDS_START_UP = 16,
    STEP_SCHEDULER_KNOWN = 32,
    STEP_PARTLY_DETAILED = 64,  /* operators were switched inside it */
    STEP_FOLLOWS_ANOMALY = 128, /* which is why it is detailed */
    STEP_DETAIL_AGED = 256,     /* operators were on in it, and ageing has removed them */
};

/* What recording took from the job: for what is always on, and for detail. */
enum cost_kind { COST_ALWAYS, COST_DETAIL, COST_COUNT };

/* Sums up `count` steps that end at the event's time. The last has the event's step number. */
struct step {
    int64_t count, begin_ns;
    int64_t next; /* the number of the step that begins here */
    uint32_t source, flags;
    int64_t phase_ns[PHASE_COUNT]; /* disjoint; PHASE_NONE has the rest */
    /* Of the thread that steps. */
    uint32_t thread;
    int64_t activity_ns[ACTIVITY_COUNT]; /* disjoint; ACTIVITY_NONE has the rest */
    int64_t on_cpu_ns, waiting_ns;       /* with STEP_SCHEDULER_KNOWN; waiting is for a CPU */
    int64_t throttled_ns;                /* how long its cgroup was out of CPU quota */
    int64_t cost_ns[COST_COUNT];         /* of all threads; estimated from a sample of calls */
    uint32_t stands_for; /* if ageing kept it as a sample, of so many steps; else 0 */
};

struct mark {
    struct text name;
};

/* What a full ring drops first comes first. */
enum priority { PRIORITY_DETAIL, PRIORITY_NORMAL, PRIORITY_VITAL, PRIORITY_COUNT };

/* Events of this thread were lost between `begin_ns` and the event's time. */
struct gap {
    int64_t begin_ns, count;
    uint32_t priority; /* the highest that was lost */
};

struct device {
    uint32_t kind; /* enum device_kind */
    uint32_t index;
};
/* The index in a free, which vendors report by its address alone. */
#define ANY_DEVICE 1023U
enum device_kind { DEVICE_CPU, DEVICE_CUDA, DEVICE_NPU, DEVICE_KIND_COUNT };
enum pool { POOL_TENSOR, POOL_WORKSPACE, POOL_DRIVER, POOL_HEAP, POOL_ATB, POOL_COUNT };

struct pool_id {
    struct device device;
    uint32_t kind; /* enum pool */
};

#define NO_STACK 0
#define MAX_STACKS (1U << 18)

/* Defines `stack` as `caller` plus one call. It comes before any use, and may come again. */
struct frame {
    uint32_t stack, caller;
    uint32_t line, native;
    struct text function, file; /* a native frame with no line has its library as `file` */
};

/*
 * An allocation, a free, or a failed request. A free has its block's size and stack. A failed
 * request comes again, with an address, if the device then grants as much.
 */
struct allocation {
    struct pool_id pool;
    uint32_t stack;
    uint64_t address;
    int64_t bytes;
};

/* The thread's innermost operator was given a tensor of the block that starts at `address`. */
struct access {
    uint64_t address;
};

/* Blocks from one stack and phase are counted together. */
struct site_id {
    struct pool_id pool;
    uint32_t stack, phase;
    uint32_t weights; /* the framework has since shown them to be parameters */
};

/* Over one step. The figures hold for every later step too, until the site comes again. */
struct site {
    struct site_id id;
    int64_t allocated_bytes, allocated_blocks;
    int64_t live_bytes, live_blocks; /* at the step's end */
    int64_t peak_bytes;              /* its share of the pool's peak in the step */
};

/* The sum of a pool's sites, which holds in the same way. */
struct pool_totals {
    struct pool_id id;
    int64_t allocated_bytes, live_bytes, live_blocks, peak_bytes;
    int64_t reserved_bytes; /* -1 if the pool keeps no reserve of its own */
};

/* Counters in bytes. "Available" is what the process could still get, under `limit`. */
enum memory_counter {
    MEMORY_RSS,
    MEMORY_PSS,
    MEMORY_PRIVATE,
    MEMORY_OUTSIDE_TENSORS,        /* private memory less the tensor pool */
    MEMORY_MAPPED_OUTSIDE_TENSORS, /* the same, of what is writable, touched or not */
    MEMORY_LIMIT,
    MEMORY_AVAILABLE,
    MEMORY_OTHER_PROCESSES, /* their use of the same limit */
    MEMORY_COUNTER_COUNT
};

/* One call's issue, start and finish are separate events: the later two are optional and late. */
enum collective_stage { COLLECTIVE_ISSUED, COLLECTIVE_STARTED, COLLECTIVE_FINISHED };
/* Whom a call may have to wait for. */
enum collective_pattern {
    PATTERN_ALL,    /* every member */
    PATTERN_ROOTED, /* some members, as in a broadcast or reduce; `peer` is the root, if known */
    PATTERN_SEND,
    PATTERN_RECEIVE,
    PATTERN_COUNT
};

/*
 * Every stage carries the whole call. Ranks are the job's own, never those within the group.
 * A call is the same on all members if `group`, `members` and `sequence` are. Sends and receives
 * do not use up those numbers: they count apart for each sender, receiver and tag.
 */
struct collective {
    struct text group;     /* the same on every member */
    struct text members;   /* see model/members.h */
    struct text operation; /* in torch.distributed's words, such as all_reduce */
    struct text timed_by;  /* the source of this stage's time, such as gloo */
    uint32_t stage, pattern, stack;
    uint32_t failed;   /* it finished with an error */
    uint64_t call;     /* joins the stages within one process */
    int64_t sequence;  /* from 0. Like `peer`, -1 until a receive from anyone has finished */
    int64_t peer, tag; /* -1 where there is none */
    int64_t bytes; /* this rank's input, or for a receive or scatter its output; -1 if unknown */
    int64_t issuing_step;
    /* Off the CPU, issuing only queues it. It starts when its stream gets there. */
    struct device device;
    uint32_t stream, time_is_doubtful;
};

static inline bool collective_is_message(const struct collective *call)
{
    return call->pattern == PATTERN_SEND || call->pattern == PATTERN_RECEIVE;
}

/* In a snapshot: a call that is unfinished, the last of its group, or the last that failed. */
struct last_call {
    struct collective call; /* at the last stage that it reached */
    int64_t earlier_uses;   /* of the same stack, to issue calls */
};

enum task_kind {
    TASK_KERNEL,
    TASK_COPY,
    TASK_SET,
    TASK_COMMUNICATION, /* a collective's own kernel or task */
    TASK_OTHER,         /* neither computes nor moves data, such as the wait for an event */
    TASK_KIND_COUNT
};

/* Work on a device that ended at the event's time. */
struct device_task {
    struct device device;
    uint32_t stream;
    struct text name, type; /* the operator's type is empty if the vendor gives none */
    uint64_t link;
    int64_t begin_ns, bytes, issuing_step; /* bytes are -1 where none move */
    uint32_t kind;
    uint32_t time_is_doubtful; /* it was reversed or absurd, and the task now has no length */
    uint32_t core;             /* see model/cores.h */
};

/* A runtime call that has ended. Only stored: sources give it as a SPAN_DEVICE_API. */
struct device_call {
    struct text name;
    uint64_t link;
    int64_t begin_ns;
};

struct counter {
    struct text name, unit;
    int64_t value;
};

enum sample_kind {
    SAMPLE_CPU,    /* stands for so much CPU time */
    SAMPLE_GLANCE, /* stands for so much wall time, running or not */
    SAMPLE_STALL,  /* where the thread was once its process had stopped making progress */
    SAMPLE_KIND_COUNT
};

enum thread_state {
    THREAD_UNKNOWN,
    THREAD_RUNNABLE,
    THREAD_SLEEPING,
    THREAD_IN_IO,
    THREAD_STOPPED,
    THREAD_STATE_COUNT
};

struct sample {
    uint32_t stack, kind, state;
    int64_t weight_ns;
    uint32_t phase, activity; /* of a glance */
};

/* One thread over the step that ends next, or in a process without steps, since the last one. */
struct thread_time {
    int64_t elapsed_ns, on_cpu_ns, waiting_ns; /* for the rest of `elapsed_ns` it was blocked */
    int64_t minor_faults, major_faults;
};

/* Another process, or other threads of this one, on the CPUs that the stepping thread waited for.
 */
struct rival {
    struct text name;
    int64_t pid, begin_ns, cpu_ns;
};

/* A blocking libc call that ended at the event's time. */
struct system_call {
    struct text name, file;
    uint32_t activity, stack;
    int64_t begin_ns, bytes; /* bytes are -1 where none move */
};

enum event_kind {
    EVENT_SPAN_BEGIN,
    EVENT_SPAN_END,
    EVENT_STEP,
    EVENT_MARK,
    EVENT_GAP,
    EVENT_ALLOCATE,
    EVENT_FREE,
    EVENT_OUT_OF_MEMORY,
    EVENT_COLLECTIVE,
    EVENT_DEVICE_TASK,
    EVENT_COUNTER,
    EVENT_SAMPLE,
    EVENT_FRAME,
    EVENT_SITE,
    EVENT_POOL,
    EVENT_THREAD_TIME,
    EVENT_RIVAL,
    EVENT_SYSTEM_CALL,
    EVENT_LAST_CALL,
    EVENT_DEVICE_CALL,
    EVENT_ACCESS,
    EVENT_KIND_COUNT
};

/* Texts are borrowed, and valid until the producer's next event. */
struct event {
    enum event_kind kind;
    uint32_t thread; /* for a span's end, the thread that began it */
    struct text thread_name;
    int64_t time_ns; /* since the epoch, on its node's clock */
    int64_t step;
    int64_t late_ns; /* as stored, how long before `time_ns` it happened; see model/late.h */
    union {
        struct span span;
        struct step summary;
        struct mark mark;
        struct gap gap;
        struct allocation allocation;
        struct collective collective;
        struct device_task device_task;
        struct counter counter;
        struct sample sample;
        struct frame frame;
        struct site site;
        struct pool_totals pool;
        struct thread_time thread_time;
        struct rival rival;
        struct system_call system_call;
        struct last_call last_call;
        struct device_call device_call;
        struct access access;
    };
};

/* Sources refuse other values, so that analyses can add and subtract without overflow. */
static inline bool time_is_plausible(int64_t ns)
{
    return ns >= 0 && ns < INT64_MAX / 2;
}

static inline bool step_is_plausible(int64_t step)
{
    return step >= NO_STEP && step < INT64_MAX / 2;
}

static inline int64_t first_step_of(const struct event *step)
{
    return step->step - (step->summary.count > 1 ? step->summary.count - 1 : 0);
}

/* How many steps a whole one speaks for, in sums over a run. */
static inline int64_t step_weight(const struct step *step)
{
    return step->stands_for ? step->stands_for : 1;
}

/* NO_STACK for a kind that has none. */
uint32_t event_stack(const struct event *event);
#define MAX_EVENT_TEXTS 4
/* Points at the texts of its own kind, without the thread's name, and gives their number. */
size_t event_texts(struct event *event, struct text *texts[MAX_EVENT_TEXTS]);
const char *phase_name(enum phase phase);
const char *span_kind_name(enum span_kind kind);
const char *activity_name(enum activity activity);
/* The same on every member of the call, within one program. */
uint64_t collective_key(const struct collective *call, int64_t own_rank);
/* For JSON, and as a phrase that follows "Steps are". */
const char *step_source_name(enum step_source source);
const char *step_source_phrase(enum step_source source);
const char *pool_name(enum pool pool);
/* "cpu", "cuda:0" */
struct label device_label(struct device device);
const char *memory_counter_name(enum memory_counter counter);

static inline bool pool_id_equal(struct pool_id a, struct pool_id b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}
