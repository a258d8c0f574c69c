#include "probes/mpi/library.h"

#include <dlfcn.h>
#include <string.h>

#include "recorder/recorder.h"

#define LONGEST_VERSION 8192

struct mpi_library mpi;

/* A program has its own copies of the library's variables, and those are the ones in use. */
static word variable(void *scope, const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    return (word)(found ? found : dlsym(scope, name));
}

static bool take_as_open_mpi(void *scope)
{
    mpi = (struct mpi_library){
        .handle_size = sizeof(word),
        .status_size = 24,
        .source_at = 0,
        .any_source = -1,
        .in_place = 1,
        .no_status = 0,
        .world = variable(scope, "ompi_mpi_comm_world"),
        .self = variable(scope, "ompi_mpi_comm_self"),
        .no_communicator = variable(scope, "ompi_mpi_comm_null"),
        .byte = variable(scope, "ompi_mpi_byte"),
        .no_type = variable(scope, "ompi_mpi_datatype_null"),
    };
    return dlsym(scope, "ompi_mpi_comm_world") && mpi.self && mpi.no_communicator && mpi.byte &&
           mpi.no_type;
}

/* These makers have agreed on MPICH's interface. */
static bool take_as_mpich(void *scope)
{
    static char version[LONGEST_VERSION + 1];
    int size, (*describe)(char *, int *) = dlsym(scope, "PMPI_Get_library_version");
    mpi = (struct mpi_library){
        .handle_size = sizeof(int),
        .status_size = 20,
        .source_at = 8,
        .any_source = -2,
        .in_place = (word)-1,
        .no_status = 1,
        .world = 0x44000000,
        .self = 0x44000001,
        .no_communicator = 0x04000000,
        .byte = 0x4c00010d,
        .no_type = 0x0c000000,
    };
    return describe && describe(version, &size) == MPI_SUCCEEDED &&
           (strstr(version, "MPICH") || strstr(version, "Intel(R) MPI"));
}

/* Either maker can also build the interface of MPI 5, whose constants are different again. */
static bool has_standard_interface(void *scope)
{
    int major = -1, minor, (*ask)(int *, int *) = dlsym(scope, "PMPI_Abi_get_version");
    Dl_info library;
    return (ask && ask(&major, &minor) == MPI_SUCCEEDED && major > 0) ||
           (dladdr(dlsym(scope, "PMPI_Comm_rank"), &library) &&
            strstr(basename(library.dli_fname), "mpi_abi"));
}

bool mpi_library_load(void *scope)
{
    bool known =
        !has_standard_interface(scope) && (take_as_open_mpi(scope) || take_as_mpich(scope));
#define FIND(name, ...) known = known && (mpi.name = dlsym(scope, "PMPI_" #name)) != NULL;
    MPI_QUERIES(FIND)
#undef FIND
    if (!known)
        recorder_note("MPI calls are not recorded: this library has the binary interface of "
                      "neither Open MPI nor MPICH, or is older than MPI 3.");
    return known;
}

struct mpi_envelope mpi_envelope_of(word status)
{
    struct mpi_envelope envelope;
    memcpy(&envelope, (const char *)status + mpi.source_at, sizeof envelope);
    return envelope;
}

int64_t mpi_bytes(int64_t count, word type)
{
    int64_t size, bytes;
    type = mpi_handle(type);
    if (count == 0)
        return 0;
    /* The job may handle the error of a missing type. The same error of ours would end it. */
    if (count < 0 || !type || type == mpi.no_type ||
        mpi.Type_size_x(type, &size) != MPI_SUCCEEDED || size < 0)
        return -1;
    return __builtin_mul_overflow(count, size, &bytes) ? -1 : bytes;
}

int64_t mpi_bytes_received(word status)
{
    int64_t bytes;
    return mpi.Get_elements_x((const void *)status, mpi.byte, &bytes) == MPI_SUCCEEDED ? bytes : -1;
}
