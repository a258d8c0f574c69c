#include "support/check.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/files.h"
#include "cli/metrics/address.h"
#include "cli/metrics/seat.h"
#include "cli/metrics/server.h"

#define GET "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"
#define FOR_EVER_MS 600000

static struct address served;

static struct server *serve(int patience_ms, struct text text)
{
    struct address wanted;
    struct error err;
    assert_int_equal(address_parse(&wanted, "0", &err), 0);
    int listener = address_listen(&wanted, &served, &err);
    assert_true(listener >= 0);
    struct server *server = server_start(listener, patience_ms, text, &err);
    assert_non_null(server);
    return server;
}

static int call(struct text request)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, &served.any, served.size), 0);
    assert_int_equal(files_write_all(fd, request.data, request.size), 0);
    return fd;
}

/* Valid until the next call. */
static const char *answer_on(int fd)
{
    static struct buffer answer;
    answer.size = 0;
    for (ssize_t got = 1; got > 0; answer.size += (size_t)MAX(got, 0)) {
        assert_int_equal(poll(&(struct pollfd){fd, POLLIN}, 1, 60000), 1);
        got = read(fd, buffer_room(&answer, 1 << 16), 1 << 16);
    }
    close(fd);
    return buffer_string(&answer);
}

static const char *body_of(const char *answer)
{
    const char *gap = strstr(answer, "\r\n\r\n");
    assert_non_null(gap);
    return gap + 4;
}

static void assert_status(struct text request, const char *status)
{
    char head[13];
    STRING_COPY(head, answer_on(call(request)));
    assert_string_equal(head + MIN(strlen(head), strlen("HTTP/1.1 ")), status);
}

static void addresses_parse_or_say_why_not(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"9400", "127.0.0.1:9400"},
        {":9400", "127.0.0.1:9400"},
        {"localhost:1", "127.0.0.1:1"},
        {"0.0.0.0:65535", "0.0.0.0:65535"},
        {"[::1]:0", "[::1]:0"},
        {"[::]:80", "[::]:80"},
        {"65536", "the port 65536 is above 65535"},
        {"::1", "'::1' is not PORT, HOST:PORT or [IPV6]:PORT"},
        {"[::1]", "'[::1]' is not PORT, HOST:PORT or [IPV6]:PORT"},
        {"localhost", "'localhost' is not PORT, HOST:PORT or [IPV6]:PORT"},
        {"localhost:", "'localhost:' is not PORT, HOST:PORT or [IPV6]:PORT"},
        {"-1", "'-1' is not PORT, HOST:PORT or [IPV6]:PORT"},
        {"http://localhost:1", "'http://localhost:1' is not PORT, HOST:PORT or [IPV6]:PORT"},
        {"[]:1", "'' is not an IPv6 address"},
        {"[localhost]:1", "'localhost' is not an IPv6 address"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address;
        struct error err;
        if (address_parse(&address, cases[i][0], &err) < 0)
            assert_string_equal(err.message, cases[i][1]);
        else
            assert_string_equal(address_label(&address).text, cases[i][1]);
    }
}

static void only_get_and_head_of_metrics_are_answered(void **state)
{
    (void)state;
    struct server *server = serve(FOR_EVER_MS, text_of("a 1\n"));
    assert_string_equal(body_of(answer_on(call(text_of(GET)))), "a 1\n");
    server_publish(server, text_of("a 22\n"));
    assert_string_equal(body_of(answer_on(call(text_of(GET GET)))), "a 22\n");
    const char *head = answer_on(call(text_of("HEAD /metrics HTTP/1.0\n\n")));
    assert_non_null(strstr(head, "Content-Length: 5\r\n"));
    assert_non_null(strstr(head, "Content-Type: text/plain; version=0.0.4"));
    assert_string_equal(body_of(head), "");

    static const char *const cases[][2] = {
        {"GET /metrics?x=1 HTTP/1.1\r\n\r\n", "200"},
        {"GET / HTTP/1.1\r\n\r\n", "404"},
        {"GET /metrics/ HTTP/1.1\r\n\r\n", "404"},
        {"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", "405"},
        {"GET /metrics\r\n\r\n", "400"},
        {"GET\r\n\r\n", "400"},
        {"\n\n", "400"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_status(text_of(cases[i][0]), cases[i][1]);
    assert_status((struct text){"\x16\x03\x01\0", 4}, "400");
    static char endless[3 * SERVER_MAX_REQUEST];
    memset(endless, 'a', sizeof endless);
    assert_status((struct text){endless, sizeof endless}, "431");

    int slow = call(text_of(""));
    for (const char *at = GET; *at; at++)
        assert_int_equal(write(slow, at, 1), 1);
    assert_string_equal(body_of(answer_on(slow)), "a 22\n");
    server_stop(server);
}

static void idle_clients_make_way_and_a_slow_one_keeps_its_page(void **state)
{
    (void)state;
    enum { LARGE = 16 << 20 };
    char *large = xcalloc(LARGE + 1, 1);
    memset(large, 'x', LARGE);
    struct server *server = serve(FOR_EVER_MS, text_of(large));
    int slow = call(text_of(GET)), gone = call(text_of(GET)), idle[2 * SERVER_MAX_CLIENTS];
    assert_int_equal(poll(&(struct pollfd){slow, POLLIN}, 1, 60000), 1);
    close(gone);
    server_publish(server, text_of("a 1\n"));
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        idle[i] = call(text_of(i % 2 ? "GET /met" : ""));
    assert_string_equal(body_of(answer_on(call(text_of(GET)))), "a 1\n");
    for (size_t i = 0; i < SERVER_MAX_CLIENTS; i++)
        assert_string_equal(answer_on(idle[i]), "");
    assert_true(strcmp(body_of(answer_on(slow)), large) == 0);
    server_stop(server);
    for (size_t i = SERVER_MAX_CLIENTS; i < COUNT_OF(idle); i++)
        assert_string_equal(answer_on(idle[i]), "");
    free(large);
}

static void a_connection_has_a_time_limit_and_the_port_is_free_at_once(void **state)
{
    (void)state;
    struct server *server = serve(20, text_of(""));
    assert_string_equal(answer_on(call(text_of("GET /metrics HTTP/1.1\r\n"))), "");
    struct address bound;
    struct error err;
    assert_int_equal(address_listen(&served, &bound, &err), -1);
    assert_non_null(strstr(err.message, strerror(EADDRINUSE)));
    server_stop(server);
    int listener = address_listen(&served, &bound, &err);
    assert_true(listener >= 0);
    close(listener);
}

static void one_launch_has_the_seat_and_a_judge_gets_it(void **state)
{
    struct seat first = seat_make(*state), second = first, judge = first;
    assert_true(seat_is_ours(&first, false));
    assert_false(seat_is_ours(&second, false));
    assert_true(seat_is_ours(&first, false));

    assert_false(seat_is_ours(&judge, true));
    assert_false(seat_is_ours(&first, false));
    seat_leave(&first);
    assert_false(seat_is_ours(&second, false));
    assert_true(seat_is_ours(&judge, true));

    seat_close(&judge);
    assert_true(seat_is_ours(&second, false));
    assert_false(seat_is_ours(&first, false));
    seat_close(&second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_parse_or_say_why_not),
        cmocka_unit_test(only_get_and_head_of_metrics_are_answered),
        cmocka_unit_test(idle_clients_make_way_and_a_slow_one_keeps_its_page),
        cmocka_unit_test(a_connection_has_a_time_limit_and_the_port_is_free_at_once),
        TEST_IN_DIRECTORY(one_launch_has_the_seat_and_a_judge_gets_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
