#include "collector/host_rdma.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "base/procfs.h"

#define ADAPTERS "/sys/class/infiniband"
#define WHAT "InfiniBand or RoCE ports"
/* port_rcv_data and port_xmit_data count words of four bytes, whatever the link's width. */
#define WORD_BYTES 4

/* Which of these exist depends on the driver. */
static const struct {
    enum host_counter counter;
    const char *file;
    int64_t scale;
} files[] = {
    {RDMA_RECEIVED, "counters/port_rcv_data", WORD_BYTES},
    {RDMA_SENT, "counters/port_xmit_data", WORD_BYTES},
    {RDMA_RECEIVE_ERRORS, "counters/port_rcv_errors", 1},
    {RDMA_SEND_DISCARDS, "counters/port_xmit_discards", 1},
    {RDMA_SEND_WAIT_TICKS, "counters/port_xmit_wait", 1},
    {RDMA_LINK_DOWNS, "counters/link_downed", 1},
    {RDMA_ECN_MARKS, "hw_counters/np_ecn_marked_roce_packets", 1},
    {RDMA_CNPS_SENT, "hw_counters/np_cnp_sent", 1},
    {RDMA_CNPS_HANDLED, "hw_counters/rp_cnp_handled", 1},
    {RDMA_ACK_TIMEOUTS, "hw_counters/local_ack_timeout_err", 1},
    {RDMA_SEQUENCE_ERRORS, "hw_counters/packet_seq_err", 1},
    {RDMA_RETRANSMITS, "hw_counters/roce_adp_retrans", 1},
    {RDMA_OUT_OF_BUFFER, "hw_counters/out_of_buffer", 1},
};

static void read_port(struct host_reading *reading, const char *adapter, const char *port)
{
    char *device = xasprintf("%s/%s", adapter, port);
    size_t known = reading->names.count;
    bool any = false;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *number =
            host_reading_file(reading, ADAPTERS "/%s/ports/%s/%s", adapter, port, files[i].file);
        if (number)
            host_reading_set(reading, files[i].counter, device, procfs_number_in(number, ""),
                             files[i].scale);
        else if (errno != ENOENT)
            host_reading_refused(reading, "some " WHAT, ADAPTERS);
        any |= number || errno != ENOENT;
    }
    if (!any)
        process_note(reading->owner, "Some " WHAT " have no counters that steptrace knows.");
    /* "100 Gb/sec (4X EDR)" */
    const char *rate = reading->names.count > known
                           ? host_reading_file(reading, ADAPTERS "/%s/ports/%s/rate", adapter, port)
                           : NULL;
    double gigabits = rate ? strtod(rate, NULL) : 0;
    if (gigabits > 0 && gigabits < 1e6)
        host_reading_set(reading, RDMA_SPEED, device, (int64_t)(gigabits * 1e9 / 8), 1);
    free(device);
}

/* Frees `path`. */
static DIR *open_listing(struct host_reading *reading, char *path)
{
    DIR *listing = opendir(path);
    if (!listing && errno != ENOENT)
        host_reading_refused(reading, WHAT, ADAPTERS);
    free(path);
    return listing;
}

/* Closes the listing at its end. Accepts NULL. */
static const char *next_name(DIR *listing)
{
    if (!listing)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            return entry->d_name;
    closedir(listing);
    return NULL;
}

void host_rdma_read(struct host_reading *reading)
{
    DIR *adapters = open_listing(reading, xasprintf("%s" ADAPTERS, reading->root));
    for (const char *adapter; (adapter = next_name(adapters));) {
        DIR *ports =
            open_listing(reading, xasprintf("%s" ADAPTERS "/%s/ports", reading->root, adapter));
        for (const char *port; (port = next_name(ports));)
            read_port(reading, adapter, port);
    }
}
