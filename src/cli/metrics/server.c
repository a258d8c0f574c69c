#include "cli/metrics/server.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

/* After each round, so that a flood of requests takes little of the job's CPUs. */
#define REST_PER_WORK 19
#define ACCEPT_PAUSE_MS 100

struct page {
    atomic_size_t users;
    size_t size;
    char bytes[];
};

/* In the order in which they give way to a new client. */
enum stage { FREE, LEAVING, ASKING, RECEIVING };

struct client {
    enum stage stage;
    int fd;
    int64_t deadline_ns;
    struct page *body; /* NULL if `bytes` has the whole answer */
    size_t size, sent;
    char bytes[SERVER_MAX_REQUEST]; /* the request, and then the answer's head */
};

struct server {
    int listener, stop, patience_ms;
    pthread_t thread;
    pthread_mutex_t lock; /* for `page` */
    struct page *page;
    struct client clients[SERVER_MAX_CLIENTS];
};

static void release(struct page *page)
{
    if (page && atomic_fetch_sub(&page->users, 1) == 1)
        free(page);
}

static struct page *borrow_page(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    struct page *page = server->page;
    atomic_fetch_add(&page->users, 1);
    pthread_mutex_unlock(&server->lock);
    return page;
}

void server_publish(struct server *server, struct text text)
{
    struct page *page = xcalloc(1, sizeof *page + text.size);
    atomic_init(&page->users, 1);
    page->size = text.size;
    if (text.size)
        memcpy(page->bytes, text.data, text.size);
    pthread_mutex_lock(&server->lock);
    struct page *old = server->page;
    server->page = page;
    pthread_mutex_unlock(&server->lock);
    release(old);
}

static void hang_up(struct client *client)
{
    if (client->stage != FREE)
        close(client->fd);
    release(client->body);
    client->body = NULL;
    client->stage = FREE;
}

/* The status with which to refuse a request, or NULL. */
static const char *refusal_of(const char *request)
{
    const char *target = request + strcspn(request, " \r\n");
    const char *version = *target == ' ' ? target + 1 + strcspn(target + 1, " \r\n") : target;
    if (!text_starts_with(text_of(version), " HTTP/1."))
        return "400 Bad Request";
    struct text method = {request, (size_t)(target - request)};
    if (!text_equal(method, text_of("GET")) && !text_equal(method, text_of("HEAD")))
        return "405 Method Not Allowed";
    struct text path = {target + 1, strcspn(target + 1, " ?")};
    return text_equal(path, text_of("/metrics")) ? NULL : "404 Not Found";
}

static void compose_answer(struct server *server, struct client *client, const char *refusal)
{
    static const char hint[] = "steptrace answers GET and HEAD of /metrics.\n";
    bool wants_body = !text_starts_with(text_of(client->bytes), "HEAD ");
    struct page *page = refusal ? NULL : borrow_page(server);
    client->size =
        (size_t)snprintf(client->bytes, sizeof client->bytes,
                         "HTTP/1.1 %s\r\nContent-Type: text/plain; %scharset=utf-8\r\n"
                         "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
                         refusal ?: "200 OK", page ? "version=0.0.4; " : "",
                         page ? page->size : strlen(hint), refusal && wants_body ? hint : "");
    if (wants_body)
        client->body = page;
    else
        release(page);
    client->sent = 0;
    client->stage = RECEIVING;
}

static void read_request(struct server *server, struct client *client)
{
    size_t room = sizeof client->bytes - 1 - client->size;
    ssize_t got = recv(client->fd, client->bytes + client->size, room, 0);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            hang_up(client);
        return;
    }
    client->size += (size_t)got;
    client->bytes[client->size] = '\0';
    if (strstr(client->bytes, "\n\r\n") || strstr(client->bytes, "\n\n"))
        compose_answer(server, client, refusal_of(client->bytes));
    else if (strlen(client->bytes) < client->size) /* such as the first bytes of TLS */
        compose_answer(server, client, "400 Bad Request");
    else if ((size_t)got == room)
        compose_answer(server, client, "431 Request Header Fields Too Large");
}

static void send_answer(struct client *client)
{
    size_t of_head = MIN(client->sent, client->size), of_body = client->sent - of_head;
    struct iovec parts[2] = {{client->bytes + of_head, client->size - of_head}};
    if (client->body)
        parts[1] = (struct iovec){client->body->bytes + of_body, client->body->size - of_body};
    ssize_t sent =
        sendmsg(client->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent < 0) {
        if (errno != EAGAIN)
            hang_up(client);
        return;
    }
    client->sent += (size_t)sent;
    if ((size_t)sent < parts[0].iov_len + parts[1].iov_len)
        return;
    /* To close with bytes unread would reset the connection, and could lose the answer. */
    shutdown(client->fd, SHUT_WR);
    client->stage = LEAVING;
}

static void await_leaving(struct client *client)
{
    ssize_t got = recv(client->fd, client->bytes, sizeof client->bytes, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        hang_up(client);
}

static void attend(struct server *server, struct client *client)
{
    if (client->stage == ASKING)
        read_request(server, client);
    if (client->stage == RECEIVING)
        send_answer(client);
    if (client->stage == LEAVING)
        await_leaving(client);
}

static struct client *make_room(struct server *server)
{
    struct client *least = server->clients;
    for (struct client *at = least; at < server->clients + SERVER_MAX_CLIENTS; at++)
        if (at->stage != least->stage ? at->stage < least->stage
                                      : at->deadline_ns < least->deadline_ns)
            least = at;
    hang_up(least);
    return least;
}

/* False if the listener would stay ready to no use, as without a free descriptor. */
static bool admit(struct server *server)
{
    int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    struct client *client = make_room(server);
    client->stage = ASKING;
    client->fd = fd;
    client->size = 0;
    client->deadline_ns = clock_ns(CLOCK_MONOTONIC) + server->patience_ms * NS_PER_MS;
    attend(server, client);
    return true;
}

/* Drops the clients whose time is up, and gives how long to wait for the others. */
static int list_clients(struct server *server, struct pollfd *waits)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), first_ns = INT64_MAX;
    for (size_t i = 0; i < SERVER_MAX_CLIENTS; i++) {
        struct client *client = &server->clients[i];
        if (client->deadline_ns <= now_ns)
            hang_up(client);
        waits[i] = (struct pollfd){client->stage == FREE ? -1 : client->fd,
                                   client->stage == RECEIVING ? POLLOUT : POLLIN};
        if (client->stage != FREE)
            first_ns = MIN(first_ns, client->deadline_ns);
    }
    return first_ns == INT64_MAX ? -1 : (int)((first_ns - now_ns) / NS_PER_MS) + 1;
}

static void rest(int64_t ns)
{
    nanosleep(&(struct timespec){0, MIN(ns, ACCEPT_PAUSE_MS * NS_PER_MS)}, NULL);
}

static void *serve(void *argument)
{
    struct server *server = argument;
    struct pollfd waits[SERVER_MAX_CLIENTS + 2];
    struct pollfd *listener = &waits[SERVER_MAX_CLIENTS], *stop = listener + 1;
    *listener = (struct pollfd){server->listener, POLLIN};
    *stop = (struct pollfd){server->stop, POLLIN};
    while (!stop->revents) {
        int64_t worked_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        bool failed = poll(waits, COUNT_OF(waits), list_clients(server, waits)) < 0;
        if (failed) /* as under a tiny limit of open files */
            poll(stop, 1, 0);
        for (size_t i = 0; i < SERVER_MAX_CLIENTS; i++)
            if (waits[i].revents)
                attend(server, &server->clients[i]);
        failed = failed || (listener->revents && !admit(server));
        worked_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - worked_ns;
        rest(failed ? INT64_MAX : worked_ns * REST_PER_WORK);
    }
    return NULL;
}

static void destroy(struct server *server)
{
    close(server->listener);
    if (server->stop >= 0)
        close(server->stop);
    for (size_t i = 0; i < SERVER_MAX_CLIENTS; i++)
        hang_up(&server->clients[i]);
    release(server->page);
    pthread_mutex_destroy(&server->lock);
    free(server);
}

/* Signals are for the main thread, which passes them on to the job. */
static int start_thread(struct server *server)
{
    sigset_t all, outer;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &outer);
    int failure = pthread_create(&server->thread, NULL, serve, server);
    pthread_sigmask(SIG_SETMASK, &outer, NULL);
    errno = failure;
    return failure ? -1 : 0;
}

struct server *server_start(int listener, int patience_ms, struct text first, struct error *err)
{
    struct server *server = xcalloc(1, sizeof *server);
    server->listener = listener;
    server->patience_ms = patience_ms;
    pthread_mutex_init(&server->lock, NULL);
    server_publish(server, first);
    server->stop = eventfd(0, EFD_CLOEXEC);
    if (server->stop >= 0 && start_thread(server) == 0)
        return server;
    error_from_errno(err, "cannot start the server");
    destroy(server);
    return NULL;
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    eventfd_write(server->stop, 1);
    pthread_join(server->thread, NULL);
    destroy(server);
}
