/* Another tool in the job's process, which links to mspti as a framework's profiler does. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int msptiSubscribe(void **subscriber, void *callback, void *context);
int msptiUnsubscribe(void *subscriber);
int msptiActivityRegisterCallbacks(void (*request)(uint8_t **, size_t *, size_t *),
                                   void (*complete)(uint8_t *, size_t, size_t));
int msptiActivityFlushAll(uint32_t flags);

static void *subscriber;
static _Atomic size_t received;

static void request(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(*size = 2 << 20);
    *most_records = 0;
}

static void complete(uint8_t *buffer, size_t size, size_t filled)
{
    (void)size;
    received += filled;
    free(buffer);
}

void client_subscribe(void)
{
    printf("subscribed: %d\n", msptiSubscribe(&subscriber, NULL, NULL));
}

void client_await(void)
{
    int result;
    for (int tries = 0; (result = msptiSubscribe(&subscriber, NULL, NULL)) && tries < 3000; tries++)
        usleep(10000);
    printf("awaited: %d\n", result);
}

void client_unsubscribe(void)
{
    msptiUnsubscribe(subscriber);
}

void client_register(void)
{
    msptiActivityRegisterCallbacks(request, complete);
}

void client_count(void)
{
    msptiActivityFlushAll(1);
    printf("received: %s\n", received ? "some" : "none");
}
