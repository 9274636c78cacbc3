/* The real server runs in a child, on a made-up /sys. The test is its keeper and its clients. */
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/file.h"
#include "postgres/json.h"
#include "service/channel.h"
#include "service/client.h"
#include "service/server.h"
#include "service/varlink.h"

#include <cmocka.h>

#define POOL "/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define CALL(method, rest) "{\"method\":\"io.hugekeep." method "\"" rest "}"
#define ASK(parameters) CALL("Ask", ",\"parameters\":{" parameters "}")
#define GET_POOLS CALL("GetPools", "")
#define GET_STATUS CALL("GetStatus", "")
#define RESERVE CALL("Reserve", ",\"parameters\":{\"size_bytes\":1}")
#define NEVER_MSEC 20000 /* only a failing test waits this long */

static char directory[64];
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static pid_t server, helper;
static int keeper, clients[2048];
static size_t client_count;
static json_t *reply;

/* In place, as the server keeps the files open. */
static void put(const char *path, const char *text)
{
    assert_int_equal(directory_create(path_parent(TREE(path)).text, 0755), 0);
    AUTO_CLOSE int fd = open(TREE(path), O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_int_equal(write_all(fd, text, strlen(text)), 0);
}

static void put_kernel(void)
{
    put("/proc/meminfo", "MemTotal: 8388608 kB\nMemAvailable: 4194304 kB\nHugepagesize: 2048 kB\n");
    put(POOL "nr_hugepages", "72\n");
    put(POOL "free_hugepages", "64\n");
    put(POOL "resv_hugepages", "60\n");
    put(POOL "surplus_hugepages", "0\n");
    put(POOL "nr_overcommit_hugepages", "0\n");
}

static int listen_with(int backlog)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(chmod(address.sun_path, 0666), 0);
    assert_int_equal(listen(fd, backlog), 0);
    return fd;
}

/* `limits` may be NULL and `descriptors` 0, for the usual. */
static void launch(const ServerLimits *limits, rlim_t descriptors)
{
    AUTO_CLOSE int listen_fd = listen_with(SOMAXCONN);
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    fflush(NULL);
    server = fork();
    if (server == 0) {
        close(pair[0]);
        if (descriptors && setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 16, descriptors }) < 0)
            _exit(1);
        exit(limits ? server_run_within(listen_fd, pair[1], directory, *limits)
                    : server_run(listen_fd, pair[1], directory));
    }
    close(pair[1]);
    keeper = pair[0];
}

static void start(const ServerLimits *limits)
{
    put_kernel();
    launch(limits, 0);
}

static void need_root(void)
{
    if (geteuid() != 0) {
        print_message("only root can connect as several users\n");
        skip();
    }
}

static int dial_as(uid_t uid)
{
    uid_t own = geteuid();
    int fd = clients[client_count++] = socket(AF_UNIX, SOCK_STREAM, 0);

    assert_int_equal(seteuid(uid), 0);
    int r = connect(fd, (struct sockaddr *)&address, sizeof address);
    assert_int_equal(seteuid(own), 0);
    assert_int_equal(r, 0);
    return fd;
}

static int dial(void)
{
    return dial_as(geteuid());
}

static bool becomes(int fd, short events, int msec)
{
    return poll(&(struct pollfd){ .fd = fd, .events = events }, 1, msec) == 1;
}

static int say(int fd, const char *message)
{
    assert_int_equal(write_all(fd, message, strlen(message) + 1), 0);
    return fd;
}

/* Returns the parameters. */
static json_t *hear(int fd)
{
    static char text[1 << 21];
    size_t count = 0;

    do {
        assert_true(becomes(fd, POLLIN, NEVER_MSEC));
        ssize_t got = recv(fd, text + count, 4096, MSG_PEEK);
        assert_true(got > 0);
        count += (size_t)read(fd, text + count, MIN((size_t)got, strnlen(text + count, (size_t)got) + 1));
    } while (text[count - 1]);
    json_decref(reply);
    reply = json_loads(text, 0, NULL);
    assert_non_null(reply);
    return json_object_get(reply, "parameters");
}

static void hear_error(int fd, const char *name)
{
    hear(fd);
    assert_string_equal(json_string_at(reply, "error"), name);
}

static uint64_t available_pages(int fd)
{
    return json_count_at(json_array_get(json_object_get(hear(fd), "pools"), 0), "available");
}

static void assert_served(int fd)
{
    assert_int_equal(available_pages(say(fd, GET_POOLS)), 4);
}

static void assert_closed(int fd)
{
    char byte;

    assert_true(becomes(fd, POLLIN, NEVER_MSEC));
    assert_true(read(fd, &byte, 1) <= 0);
}

static Request take_request(void)
{
    Request request;

    assert_true(becomes(keeper, POLLIN, NEVER_MSEC));
    assert_int_equal(channel_receive_request(keeper, &request), 0);
    return request;
}

static void answer_with(uint64_t id, json_t *answer)
{
    AUTO_CLOSE int fd = memfd_create("reply", 0);
    AUTO_FREE char *text = json_dumps(answer, 0);

    json_decref(answer);
    assert_int_equal(write_all(fd, text, strlen(text)), 0);
    assert_int_equal(channel_send_reply(keeper, id, fd), 0);
}

static void answer(Request request)
{
    answer_with(request.id, varlink_reply(json_pack("{si}", "kind", request.kind)));
}

static void pools_are_read_on_each_call_and_after_a_failure(void **state)
{
    (void)state;
    launch(NULL, 0);
    int fd = dial();
    hear_error(say(fd, GET_POOLS), "io.hugekeep.Failed");
    put_kernel();
    assert_served(fd);
    assert_served(fd);
    put(POOL "resv_hugepages", "10\n");
    assert_int_equal(available_pages(say(fd, GET_POOLS)), 54);
}

static void service_describes_itself(void **state)
{
    size_t i;
    json_t *name;

    (void)state;
    start(NULL);
    int fd = say(dial(), "{\"method\":\"org.varlink.service.GetInfo\",\"parameters\":null}");
    json_auto_t *names = json_incref(json_object_get(hear(fd), "interfaces"));
    assert_int_equal(json_array_size(names), 2);
    json_array_foreach(names, i, name) {
        say(fd, PATH("{\"method\":\"org.varlink.service.GetInterfaceDescription\","
                     "\"parameters\":{\"interface\":\"%s\"}}",
                     json_string_value(name)));
        assert_non_null(strstr(json_string_at(hear(fd), "description"),
                               PATH("\ninterface %s\n", json_string_value(name))));
    }
    hear_error(say(fd, CALL("Nothing", "")), "org.varlink.service.MethodNotFound");
    hear_error(say(fd, "{\"method\":\"io.other.GetPools\"}"), "org.varlink.service.InterfaceNotFound");
}

static void wrong_parameters_are_named(void **state)
{
    const char *const cases[][2] = {
        { ASK(""), "size_bytes" },
        { ASK("\"size_bytes\":null,\"page_bytes\":4096"), "size_bytes" },
        { ASK("\"size_bytes\":\"1\""), "size_bytes" },
        { ASK("\"size_bytes\":1.0"), "size_bytes" },
        { ASK("\"size_bytes\":-1"), "size_bytes" },
        { ASK("\"size_bytes\":72057594037927937"), "size_bytes" },
        { ASK("\"size_bytes\":1,\"page_bytes\":0"), "page_bytes" },
        { ASK("\"size_bytes\":1,\"nodes\":0"), "nodes" },
        { ASK("\"size_bytes\":1,\"uid\":0"), "uid" },
        { ASK("\"cluster\":15"), "cluster" },
        { ASK("\"cluster\":\"\""), "cluster" },
        { ASK("\"data_directory\":\"pg\""), "data_directory" },
        { ASK("\"cluster\":\"a\",\"data_directory\":\"/a\""), "data_directory" },
        { CALL("GetPools", ",\"parameters\":[]"), "parameters" },
        { CALL("GetPools", ",\"oneway\":1"), "oneway" },
        { CALL("GetPools", ",\"upgrade\":true"), "upgrade" },
        { "{\"method\":\"org.varlink.service.GetInterfaceDescription\"}", "interface" },
    };

    (void)state;
    start(NULL);
    int fd = dial();
    FOR_EACH(wrong, cases, ARRAY_SIZE(cases)) {
        assert_string_equal(json_string_at(hear(say(fd, (*wrong)[0])), "parameter"), (*wrong)[1]);
        assert_string_equal(json_string_at(reply, "error"), "org.varlink.service.InvalidParameter");
    }
    hear_error(say(fd, PATH(ASK("\"cluster\":\"%01024d\""), 0)), "org.varlink.service.InvalidParameter");
    assert_false(becomes(keeper, POLLIN, 0));
}

static void what_is_no_call_ends_the_connection(void **state)
{
    AUTO_FREE char *longest = text_format("%*s", (int)VARLINK_CALL_BYTES_MAX - 1, GET_POOLS);
    AUTO_FREE char *too_long = text_format(" %s", longest);
    const char *const messages[] = {
        "",
        "\xFF",
        "[]",
        "{\"method\":1}",
        CALL("GetPools", ",\"method\":\"a.B\""),
        CALL("GetPools", ",\"a\":[[[[[[[[]]]]]]]]"),
        ASK("\"cluster\":\"a\\u0000\""),
        too_long,
    };

    (void)state;
    start(NULL);
    FOR_EACH(message, messages, ARRAY_SIZE(messages)) {
        int fd = say(dial(), *message);
        hear_error(fd, "io.hugekeep.InvalidRequest");
        assert_closed(fd);
    }
    assert_int_equal(available_pages(say(dial(), longest)), 4);
    assert_int_equal(available_pages(say(dial(), CALL("GetPools", ",\"a\":\"\\\"[[[[[[[[[[\""))), 4);

    int fd = dial();
    assert_int_equal(write_all(fd, GET_POOLS, strlen(GET_POOLS)), 0);
    shutdown(fd, SHUT_WR);
    assert_non_null(strstr(json_string_at(hear(fd), "message"), "NUL"));
}

static void pipelined_calls_of_a_half_closed_client_are_answered_in_order(void **state)
{
    (void)state;
    start(NULL);
    int fd = say(dial(), CALL("Apply", ",\"oneway\":true"));
    say(say(fd, CALL("GetPools", ",\"oneway\":true")), CALL("GetPools", ",\"oneway\":true"));
    say(fd, CALL("Nothing", ",\"oneway\":true"));
    say(fd, CALL("GetStatus", ",\"more\":true"));
    say(fd, GET_POOLS);
    assert_int_equal(write_all(fd, "\n", 1), 0);
    shutdown(fd, SHUT_WR);

    answer(take_request());
    answer(take_request());
    assert_int_equal(json_integer_value(json_object_get(hear(fd), "kind")), REQUEST_STATUS);
    assert_int_equal(json_object_size(reply), 1);
    assert_int_equal(available_pages(fd), 4);
    assert_closed(fd);
}

static void keeper_may_answer_in_any_order_and_at_any_length(void **state)
{
    AUTO_FREE char *large = text_format("%01000000d", 0);

    (void)state;
    start(NULL);
    int first = say(dial(), GET_STATUS);
    Request early = take_request();
    int second = say(dial(), RESERVE);
    Request late = take_request();
    assert_served(dial());

    answer_with(late.id, varlink_failure(-EPERM, "no"));
    hear_error(second, "io.hugekeep.PermissionDenied");
    answer_with(early.id, varlink_reply(json_pack("{ss}", "text", large)));
    assert_string_equal(json_string_at(hear(first), "text"), large);
    assert_served(first);
}

static void clients_that_left_still_count_against_their_user(void **state)
{
    Request held[SERVER_USER_REQUESTS_MAX];

    (void)state;
    start(NULL);
    FOR_EACH(request, held, ARRAY_SIZE(held)) {
        int fd = say(dial(), GET_STATUS);
        *request = take_request();
        shutdown(fd, SHUT_RDWR);
    }
    shutdown(say(dial(), GET_STATUS), SHUT_RDWR);
    shutdown(say(dial(), CALL("Apply", ",\"oneway\":true")), SHUT_RDWR);
    assert_false(becomes(keeper, POLLIN, 100));
    answer(held[0]);
    assert_int_equal(take_request().kind, REQUEST_APPLY);
}

static void many_reservations_wait_and_leave_room_for_others(void **state)
{
    Request held[SERVER_USER_REQUESTS_MAX];

    (void)state;
    need_root();
    start(NULL);
    for (int i = 0; i < 128; i++)
        say(dial_as(1001), RESERVE);
    FOR_EACH(request, held, ARRAY_SIZE(held))
        *request = take_request();
    say(dial_as(1002), GET_STATUS);
    assert_int_equal(take_request().uid, 1002);

    for (size_t i = 0; i < 128; i++)
        answer(i < ARRAY_SIZE(held) ? held[i] : take_request());
    for (int i = 0; i < 128; i++)
        assert_int_equal(json_count_at(hear(clients[i]), "kind"), REQUEST_RESERVE);
}

static void full_channel_is_busy_for_all_but_root(void **state)
{
    (void)state;
    need_root();
    start(NULL);
    for (uid_t uid = 1; uid <= SERVER_REQUESTS_MAX; uid++) {
        say(dial_as(uid), GET_STATUS);
        take_request();
    }
    hear_error(say(dial_as(1001), GET_STATUS), "io.hugekeep.Busy");
    say(dial(), GET_STATUS);
    assert_int_equal(take_request().uid, 0);
}

static void user_at_the_limit_loses_its_longest_idle_connection(void **state)
{
    (void)state;
    start(&(ServerLimits){ .connections = 10, .user_connections = 2, .patience_usec = SECONDS(60) });
    int older = dial(), idler = dial();
    assert_served(idler);
    assert_served(older);
    int newer = dial();
    hear_error(idler, "io.hugekeep.Busy");
    assert_closed(idler);

    say(older, GET_STATUS);
    say(newer, GET_STATUS);
    Request first = take_request(), second = take_request();
    hear_error(dial(), "io.hugekeep.Busy");
    answer(first);
    answer(second);
    hear_error(older, "");
    hear_error(newer, "");
}

static void crowd_within_few_descriptors_locks_nobody_out(void **state)
{
    (void)state;
    need_root();
    put_kernel();
    launch(NULL, 64);
    int early = dial_as(1002);
    for (int i = 0; i < 1000; i++) {
        const char *sent = i % 4 == 0   ? ""
                           : i % 4 == 1 ? "{\"method\":"
                           : i % 4 == 2 ? "garbage"
                                        : GET_STATUS;
        send(dial_as(1001), sent, strlen(sent) + (i % 4 > 1), MSG_NOSIGNAL);
    }
    assert_served(dial_as(1003));
    assert_served(early);
}

static void others_get_their_turn_before_a_user_with_many_calls_is_done(void **state)
{
    AUTO_FREE char *costly = text_format(CALL("GetPools", ",\"a\":[%0*d]"), 12001, 1);

    (void)state;
    need_root();
    start(NULL);
    for (char *at = strchr(costly, '[') + 2; *at == '0'; at += 2)
        *at = ',';
    for (int i = 0; i < 100; i++)
        assert_served(dial_as(1001));
    int other = dial_as(1002);
    assert_served(other);

    /* All calls are there at once, the other user's last; the channel shows the order of service. */
    kill(server, SIGSTOP);
    waitpid(server, NULL, WUNTRACED);
    for (int i = 0; i < 100; i++)
        say(say(clients[i], costly), GET_STATUS);
    say(say(say(other, GET_POOLS), GET_POOLS), GET_STATUS);
    kill(server, SIGCONT);
    assert_int_equal(take_request().uid, 1002);
}

static uint64_t server_status(const char *key)
{
    AUTO_FREE char *text = NULL;

    assert_int_equal(file_read(PATH("/proc/%d/status", server), &text, NULL), 0);
    return field_number(text, key);
}

static void idle_slow_and_deaf_clients_are_dropped_but_not_those_who_wait(void **state)
{
    (void)state;
    start(&(ServerLimits){ .connections = 10, .user_connections = 10, .patience_usec = MSEC(300) });
    int waiting = say(dial(), GET_STATUS);
    Request request = take_request();
    int idle = dial(), deaf = dial();

    while (send(deaf, GET_POOLS, sizeof GET_POOLS, MSG_NOSIGNAL) > 0)
        continue;
    assert_closed(idle);
    int slow = dial();
    for (int i = 0; send(slow, " ", 1, MSG_NOSIGNAL) > 0; i++) {
        assert_in_range(i, 0, NEVER_MSEC / 10);
        usleep(MSEC(10));
    }
    answer(request);
    hear_error(waiting, "");
}

static void server_without_clients_sleeps(void **state)
{
    char state_line[256] = "";

    (void)state;
    start(&(ServerLimits){ .connections = 10, .user_connections = 10, .patience_usec = MSEC(300) });
    int fd = say(dial(), GET_POOLS);
    shutdown(fd, SHUT_WR);
    hear(fd);
    assert_closed(fd);
    while (!strstr(state_line, ") S "))
        assert_int_equal(file_read_line(PATH("/proc/%d/stat", server), state_line, sizeof state_line), 0);
    usleep(MSEC(50));
    uint64_t before = server_status("voluntary_ctxt_switches");
    usleep(MSEC(700));
    assert_int_equal(server_status("voluntary_ctxt_switches"), before);
}

static void client_carries_requests_and_errors_unchanged(void **state)
{
    static const int codes[] = { 0, -EPERM, -ESRCH, -EINVAL, -EBUSY, -EIO };
    const Request asked = { .kind = REQUEST_ASK,
                            .size_bytes = 5,
                            .page_bytes = GiB(1),
                            .nodes = 0x13,
                            .data_directory = "/\xE9\n\"" };
    pid_t caller = getpid();

    (void)state;
    start(NULL);
    helper = fork();
    if (helper == 0) {
        FOR_EACH(code, codes, ARRAY_SIZE(codes)) {
            Request got = { 0 }, expected = asked;
            if (!becomes(keeper, POLLIN, NEVER_MSEC) || channel_receive_request(keeper, &got) < 0)
                break;
            expected.id = got.id, expected.uid = geteuid(), expected.gid = getegid(), expected.pid = caller;
            json_t *same = json_pack("{sb}", "same", memcmp(&got, &expected, sizeof got) == 0);
            answer_with(got.id, *code ? varlink_failure(*code, "why \xFF") : varlink_reply(same));
        }
        _exit(0);
    }
    FOR_EACH(code, codes, ARRAY_SIZE(codes)) {
        json_auto_t *parameters = NULL;
        Error error = { "" };
        assert_int_equal(client_call(directory, &asked, now_usec() + MSEC(NEVER_MSEC), &parameters, &error),
                         *code);
        assert_string_equal(error.text, *code ? "why \xFF" : "");
        assert_int_equal(json_true_at(parameters, "same"), *code == 0);
    }
}

static void client_gives_up_on_an_absent_stopped_or_swamped_daemon(void **state)
{
    const Request request = { .kind = REQUEST_STATUS };
    Path far = path_format("%s/%0120d/..", directory, 0);
    json_t *parameters = NULL;

    (void)state;
    assert_int_equal(client_call(directory, &request, UINT64_MAX, &parameters, NULL), -ECONNREFUSED);
    AUTO_CLOSE int listen_fd = listen_with(0);
    for (int full_backlog = 0; full_backlog <= 1; full_backlog++)
        assert_int_equal(client_call(directory, &request, now_usec() + MSEC(50), &parameters, NULL),
                         -ETIMEDOUT);
    assert_int_equal(mkdir(path_parent(far.text).text, 0700), 0);
    assert_int_equal(client_call(far.text, &request, now_usec() + MSEC(50), &parameters, NULL), -ETIMEDOUT);
    close_descriptor(&listen_fd);
    assert_int_equal(client_call(directory, &request, UINT64_MAX, &parameters, NULL), -ECONNREFUSED);
}

static void keeper_refuses_packets_out_of_range(void **state)
{
    static const Request wrong[] = {
        { .kind = REQUEST_KINDS },    { .uid = (uid_t)-1 },         { .gid = (gid_t)-1 },       { .pid = -1 },
        { .size_bytes = UINT64_MAX }, { .page_bytes = UINT64_MAX }, { .data_directory = "pg" },
    };
    static const char zeros[sizeof(Request) + 1];
    Request request = { 0 };

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, clients), 0);
    client_count = 2;
    FOR_EACH(packet, wrong, ARRAY_SIZE(wrong))
        assert_int_equal(channel_send_request(clients[0], packet), 0);
    assert_int_equal(write_all(clients[0], zeros, sizeof zeros), 0);
    assert_int_equal(write_all(clients[0], zeros, sizeof zeros - 2), 0);
    memset(request.cluster, 'a', sizeof request.cluster);
    assert_int_equal(channel_send_request(clients[0], &request), 0);

    for (size_t i = 0; i < ARRAY_SIZE(wrong) + 2; i++)
        assert_int_equal(channel_receive_request(clients[1], &request), -EBADMSG);
    assert_int_equal(channel_receive_request(clients[1], &request), 0);
    assert_int_equal(strlen(request.cluster), PATH_BYTES - 1);
    assert_int_equal(channel_receive_request(clients[1], &request), -EAGAIN);
    shutdown(clients[0], SHUT_RDWR);
    assert_int_equal(channel_receive_request(clients[1], &request), -EPIPE);
}

static int set_up(void **state)
{
    (void)state;
    alarm(120);
    SET(directory, "/tmp/hugekeep-server-XXXXXX");
    tree_set_root(must(mkdtemp(directory)));
    PRINT(address.sun_path, "%s/" SOCKET_NAME, directory);
    return chmod(directory, 0755);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

/* The server has to end cleanly, with its clients still there, when the keeper goes. */
static int tear_down(void **state)
{
    int status = 0;

    (void)state;
    if (helper)
        waitpid(TAKE(helper, 0), NULL, 0);
    if (server) {
        kill(server, SIGCONT);
        close(keeper);
        waitpid(TAKE(server, 0), &status, 0);
    }
    while (client_count)
        close(clients[--client_count]);
    return nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS) || status;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pools_are_read_on_each_call_and_after_a_failure),
        TEST(service_describes_itself),
        TEST(wrong_parameters_are_named),
        TEST(what_is_no_call_ends_the_connection),
        TEST(pipelined_calls_of_a_half_closed_client_are_answered_in_order),
        TEST(keeper_may_answer_in_any_order_and_at_any_length),
        TEST(clients_that_left_still_count_against_their_user),
        TEST(many_reservations_wait_and_leave_room_for_others),
        TEST(full_channel_is_busy_for_all_but_root),
        TEST(user_at_the_limit_loses_its_longest_idle_connection),
        TEST(crowd_within_few_descriptors_locks_nobody_out),
        TEST(others_get_their_turn_before_a_user_with_many_calls_is_done),
        TEST(idle_slow_and_deaf_clients_are_dropped_but_not_those_who_wait),
        TEST(server_without_clients_sleeps),
        TEST(client_carries_requests_and_errors_unchanged),
        TEST(client_gives_up_on_an_absent_stopped_or_swamped_daemon),
        TEST(keeper_refuses_packets_out_of_range),
    };
    struct rlimit descriptors;

    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ descriptors.rlim_max, descriptors.rlim_max });
    return cmocka_run_group_tests(tests, NULL, NULL);
}
