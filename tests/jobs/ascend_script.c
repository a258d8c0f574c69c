/*
 * A job on stand-ins for CANN, which follows a script. Times are nanoseconds from `origin`.
 *
 *   device N | handle-device N    aclrtSetDevice, as a linked call or through a handle
 *   record KIND START END PLACE CORRELATION AMOUNT VARIANT NAME [TIMES]
 *   client FUNCTION               calls the other tool
 *   origin | step | sleep MS | touch PATH | await PATH | fork | finalize | kill
 *   loaded [MS]                   whether mspti is loaded, or gets loaded in that time
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../stand_ins/mspti/report.h"
#include "base/clock.h"
#include "steptrace.h"

static int64_t origin_ns;
static uint32_t device;

static void *must(void *found)
{
    if (!found) {
        fprintf(stderr, "ascend_script: %s\n", dlerror() ?: "a step of the script failed");
        exit(1);
    }
    return found;
}

static const char *word(void)
{
    return strtok(NULL, " \n") ?: "";
}

static int64_t number(void)
{
    return strtoll(word(), NULL, 10);
}

/* CANN reports only to an mspti that somebody has loaded. */
static void *loaded_mspti(void)
{
    return dlopen("libmspti.so", RTLD_LAZY | RTLD_NOLOAD);
}

static void record(void)
{
    struct mspti_report report = {(uint32_t)number(), .device = device};
    report.start = (uint64_t)(origin_ns + number());
    report.end = (uint64_t)(origin_ns + number());
    report.place = (uint32_t)number();
    report.correlation = (uint64_t)number();
    report.amount = (uint64_t)number();
    report.variant = (uint32_t)number();
    static char names[1 << 20], *free_name = names;
    const char *name = word();
    report.name = strcmp(name, "NULL") == 0 ? NULL : free_name;
    free_name = stpcpy(free_name, name) + 1;
    void *mspti = loaded_mspti();
    typeof(stand_in_mspti_report) *tell = mspti ? dlsym(mspti, "stand_in_mspti_report") : NULL;
    for (int64_t times = number() ?: 1; tell && times > 0; times--)
        tell(&report);
}

static void set_device(void *scope)
{
    int (*set)(int32_t) = must(dlsym(scope, "aclrtSetDevice"));
    device = (uint32_t)number();
    printf("device %u: %d\n", device, set((int32_t)device));
    /* mspti's records have the driver's number. */
    char *visible = getenv("ASCEND_RT_VISIBLE_DEVICES");
    for (uint32_t left = device + 1; visible && *visible && left; left--)
        device = (uint32_t)strtoul(visible + (*visible == ','), &visible, 10);
}

static void call_client(void)
{
    must(dlopen("libmspti.so", RTLD_LAZY | RTLD_GLOBAL));
    void (*call)(void) = must(dlsym(must(dlopen("libmspti_client.so", RTLD_LAZY)), word()));
    call();
}

static void fork_and_step(void)
{
    int status;
    if (fork() == 0) {
        steptrace_step();
        _exit(0);
    }
    wait(&status);
    printf("child: %d\n", status);
}

static void follow(const char *command, void *cann)
{
    if (strcmp(command, "record") == 0) {
        record();
    } else if (strcmp(command, "device") == 0 || strcmp(command, "handle-device") == 0) {
        set_device(*command == 'h' ? cann : RTLD_DEFAULT);
    } else if (strcmp(command, "client") == 0) {
        call_client();
    } else if (strcmp(command, "origin") == 0) {
        origin_ns = clock_ns(CLOCK_REALTIME);
    } else if (strcmp(command, "step") == 0) {
        steptrace_step();
    } else if (strcmp(command, "sleep") == 0) {
        usleep((useconds_t)number() * 1000);
    } else if (strcmp(command, "touch") == 0) {
        FILE *file = must(fopen(word(), "we"));
        fprintf(file, "%d", (int)getpid());
        fclose(file);
    } else if (strcmp(command, "await") == 0) {
        const char *path = word();
        for (int waited = 0; access(path, F_OK) < 0 && waited < 12000; waited++)
            usleep(5000);
    } else if (strcmp(command, "fork") == 0) {
        fork_and_step();
    } else if (strcmp(command, "finalize") == 0) {
        printf("finalized: %d\n", ((int (*)(void))must(dlsym(RTLD_DEFAULT, "aclFinalize")))());
    } else if (strcmp(command, "loaded") == 0) {
        for (int64_t ms = number(); ms > 0 && !loaded_mspti(); ms -= 5)
            usleep(5000);
        printf("mspti loaded: %d\n", loaded_mspti() != NULL);
    } else if (strcmp(command, "kill") == 0) {
        raise(SIGKILL);
    } else {
        must(NULL);
    }
}

int main(int count, char **words)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    FILE *script = must(count == 2 ? fopen(words[1], "re") : NULL);
    /* Privately, as Python loads it. */
    void *cann = must(dlopen("libacl_rt.so", RTLD_NOW));
    for (char line[1024]; fgets(line, sizeof line, script);)
        follow(strtok(line, " \n") ?: "", cann);
    return fclose(script);
}
