/* The real server runs in a child, on a made-up /sys. The test is its root process and its clients. */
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
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/file.h"
#include "report/json.h"
#include "service/channel.h"
#include "service/root/root.h"
#include "service/server/server.h"
#include "service/service.h"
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
static int keeper, listener, clients[2048];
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

/* `descriptors` may be 0, for the usual. */
static void launch(ServerOptions options, rlim_t descriptors)
{
    AUTO_CLOSE int its_fd = -1;

    listener = listen_with(SOMAXCONN);
    assert_int_equal(channel_open(&keeper, &its_fd), 0);
    fflush(NULL);
    server = fork();
    if (server == 0) {
        close(keeper);
        if (descriptors && setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 16, descriptors }) < 0)
            _exit(1);
        int r = server_run(listener, its_fd, directory, options);
        /* The leak checker runs at exit(), and the sanitizer's own _exit() makes calls too. */
        if (options.is_confined)
            syscall(SYS_exit_group, r);
        exit(r);
    }
}

static ServerOptions unconfined(void)
{
    ServerOptions options = SERVER_OPTIONS;

    options.is_confined = false;
    return options;
}

static void start(const ServerOptions *options)
{
    put_kernel();
    launch(options ? *options : unconfined(), 0);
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

/* As root gets it. */
typedef struct {
    Packet packet;
    Caller caller;
} Taken;

static bool try_to_take(Taken *ret)
{
    AUTO_CLOSE int fd = -1;
    uid_t sender;

    return becomes(keeper, POLLIN, NEVER_MSEC) &&
           channel_receive_call(keeper, &ret->packet, &fd, &sender) == 0 &&
           caller_identify(fd, listener, sender, &ret->caller) == 0;
}

static Taken take_request(void)
{
    Taken taken;

    assert_true(try_to_take(&taken));
    return taken;
}

static void answer_with(Taken taken, json_t *answer)
{
    AUTO_CLOSE int fd = memfd_create("replies", 0);
    AUTO_FREE char *text = varlink_text(answer);

    assert_int_equal(channel_add_reply(fd, &taken.packet.id, 1, text), 0);
    assert_int_equal(channel_send_replies(keeper, fd), 0);
}

static void answer(Taken taken)
{
    answer_with(taken, varlink_reply(json_pack("{si}", "kind", (int)taken.packet.method)));
}

static void pools_are_read_on_each_call_and_after_a_failure(void **state)
{
    (void)state;
    launch(unconfined(), 0);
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
    assert_int_equal(json_integer_value(json_object_get(hear(fd), "kind")), METHOD_STATUS);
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
    Taken early = take_request();
    int second = say(dial(), RESERVE);
    Taken late = take_request();
    assert_served(dial());

    answer_with(late, varlink_failure(-EPERM, "no"));
    hear_error(second, "io.hugekeep.PermissionDenied");
    answer_with(early, varlink_reply(json_pack("{ss}", "text", large)));
    assert_string_equal(json_string_at(hear(first), "text"), large);
    assert_served(first);
}

static void reply_to_a_client_that_left_goes_to_no_other(void **state)
{
    (void)state;
    start(NULL);
    int left = say(dial(), GET_STATUS);
    Taken abandoned = take_request();
    shutdown(left, SHUT_RDWR);
    assert_served(dial());

    int next = say(dial(), RESERVE);
    Taken awaited = take_request();
    answer(abandoned);
    answer(awaited);
    assert_int_equal(json_count_at(hear(next), "kind"), METHOD_RESERVE);
}

static void hundreds_of_calls_go_to_root_at_once_and_get_their_replies_at_once(void **state)
{
    AUTO_CLOSE int replies_fd = memfd_create("replies", 0);
    uint64_t ids[450];

    (void)state;
    start(&(ServerOptions){ .connections = 500, .user_connections = 500, .patience_usec = SECONDS(60) });
    FOR_EACH(id, ids, ARRAY_SIZE(ids)) {
        say(dial(), RESERVE);
        *id = take_request().packet.id;
    }
    assert_int_equal(channel_add_reply(replies_fd, ids, 150, "{\"parameters\":{\"n\":0}}"), 0);
    for (size_t i = 150; i < ARRAY_SIZE(ids); i++)
        assert_int_equal(channel_add_reply(replies_fd, &ids[i], 1, PATH("{\"parameters\":{\"n\":%zu}}", i)),
                         0);
    assert_int_equal(channel_send_replies(keeper, replies_fd), 0);
    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        assert_int_equal(json_count_at(hear(clients[i]), "n"), i < 150 ? 0 : i);
}

static void calls_are_busy_and_pools_are_served_while_root_reads_nothing(void **state)
{
    (void)state;
    start(&(ServerOptions){ .connections = 2000, .user_connections = 2000, .patience_usec = SECONDS(60) });
    int other = dial(), fd;
    do {
        assert_in_range(client_count, 0, 2000);
        fd = say(dial(), GET_STATUS);
        assert_served(other);
    } while (!becomes(fd, POLLIN, 5));
    hear_error(fd, "io.hugekeep.Busy");
}

static void confined_server_does_all_its_work(void **state)
{
    (void)state;
    start(&SERVER_OPTIONS);
    int fd = dial();
    assert_served(fd);
    say(fd, "{\"method\":\"org.varlink.service.GetInterfaceDescription\",\"parameters\":{\"interface\":\"io."
            "hugekeep\"}}");
    assert_non_null(strstr(json_string_at(hear(fd), "description"), "method Reserve"));
    say(fd, RESERVE);
    answer(take_request());
    hear_error(fd, "");
    hear_error(say(fd, "garbage"), "io.hugekeep.InvalidRequest");
    assert_closed(fd);
}

static void user_at_the_limit_loses_its_longest_idle_connection(void **state)
{
    (void)state;
    start(&(ServerOptions){ .connections = 10, .user_connections = 2, .patience_usec = SECONDS(60) });
    int older = dial(), idler = dial();
    assert_served(idler);
    assert_served(older);
    int newer = dial();
    hear_error(idler, "io.hugekeep.Busy");
    assert_closed(idler);

    say(older, GET_STATUS);
    say(newer, GET_STATUS);
    Taken first = take_request(), second = take_request();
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
    launch(unconfined(), 64);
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
    assert_int_equal(take_request().caller.uid, 1002);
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
    start(&(ServerOptions){ .connections = 10, .user_connections = 10, .patience_usec = MSEC(300) });
    int waiting = say(dial(), GET_STATUS);
    Taken request = take_request();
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
    start(&(ServerOptions){ .connections = 10, .user_connections = 10, .patience_usec = MSEC(300) });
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

static int ask(const char *runtime_directory, const Request *request, int msec, Answer *ret, Error *error)
{
    CLEANUP(client_call_free) ClientCall call = { 0 };

    int r = client_ask_begin(&call, runtime_directory, request, false);
    return r < 0 ? r : client_ask_wait(&call, now_usec() + MSEC(msec), ret, error);
}

static json_t *fitting(void)
{
    return varlink_reply(json_pack("{sb}", "fits", true));
}

static void client_carries_requests_and_errors_unchanged(void **state)
{
    static const int codes[] = { 0, -EPERM, -ESRCH, -EINVAL, -EIO };
    const Request asked = { .size_bytes = 5,
                            .page_bytes = GiB(1),
                            .nodes = 0x13,

                            .data_directory = "/\xE9\n\"" };
    const Question expected = { 5, GiB(1), 0x13, false, "", "/\xE9\n\"" };

    (void)state;
    start(NULL);
    FOR_EACH(code, codes, ARRAY_SIZE(codes)) {
        CLEANUP(client_call_free) ClientCall call = { 0 };
        Error error = { "" };
        Answer got = { 0 };

        assert_int_equal(client_ask_begin(&call, directory, &asked, *code != 0), 0);
        Taken taken = take_request();
        assert_int_equal(taken.packet.method, *code ? METHOD_RESERVE : METHOD_ASK);
        assert_memory_equal(&taken.packet.question, &expected, sizeof expected);
        assert_int_equal(taken.caller.pid, getpid());
        assert_int_equal(client_ask_wait(&call, now_usec() + MSEC(5), &got, NULL), -ETIMEDOUT);

        answer_with(taken, *code ? varlink_failure(*code, "why \xFF") : fitting());
        assert_int_equal(client_ask_wait(&call, now_usec() + MSEC(NEVER_MSEC), &got, &error), *code);
        assert_string_equal(error.text, *code ? "why \xFF" : "");
        assert_int_equal(got.fits, *code == 0);
    }
}

static void stop_server(void)
{
    int status;

    close(keeper);
    close(listener);
    assert_int_equal(waitpid(TAKE(server, 0), &status, 0) > 0 && status == 0, true);
}

static void client_tries_again_after_busy_a_dead_job_and_a_restart(void **state)
{
    const Request request = { .cluster = "a" };
    int status;

    (void)state;
    start(NULL);
    helper = fork();
    if (helper == 0) {
        Answer got = { 0 };
        close(keeper);
        close(listener);
        _exit(ask(directory, &request, NEVER_MSEC, &got, NULL) < 0 || !got.fits);
    }
    answer_with(take_request(), varlink_failure(-EBUSY, "busy"));
    answer_with(take_request(), varlink_failure(-EAGAIN, "died"));
    take_request();
    stop_server();
    unlink(address.sun_path);
    usleep(MSEC(300));
    start(NULL);
    answer_with(take_request(), fitting());
    assert_true(waitpid(TAKE(helper, 0), &status, 0) > 0);
    assert_int_equal(status, 0);
}

static void client_that_runs_out_of_tries_says_why(void **state)
{
    CLEANUP(client_call_free) ClientCall call = { 0 };
    Error error;
    Answer got;

    (void)state;
    start(NULL);
    assert_int_equal(client_ask_begin(&call, directory, &(Request){ .cluster = "a" }, true), 0);
    take_request();
    stop_server();
    assert_int_equal(client_ask_wait(&call, now_usec() + MSEC(100), &got, &error), -ETIMEDOUT);
    assert_non_null(strstr(error.text, "at the last try"));
}

static void client_gives_up_on_an_absent_stopped_or_swamped_daemon(void **state)
{
    const Request request = { .cluster = "a" };
    Path far = path_format("%s/%0120d/..", directory, 0);
    Report report;
    Answer got;

    (void)state;
    assert_int_equal(client_status(directory, UINT64_MAX, &report, NULL), -ECONNREFUSED);
    assert_int_equal(ask(directory, &request, NEVER_MSEC, &got, NULL), -ECONNREFUSED);
    AUTO_CLOSE int listen_fd = listen_with(0);
    for (int full_backlog = 0; full_backlog <= 1; full_backlog++)
        assert_int_equal(client_status(directory, now_usec() + MSEC(50), &report, NULL), -ETIMEDOUT);
    assert_int_equal(mkdir(path_parent(far.text).text, 0700), 0);
    assert_int_equal(ask(far.text, &request, 50, &got, NULL), -ETIMEDOUT);
    close_descriptor(&listen_fd);
    assert_int_equal(ask(directory, &request, NEVER_MSEC, &got, NULL), -ECONNREFUSED);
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
        close(listener);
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
        TEST(reply_to_a_client_that_left_goes_to_no_other),
        TEST(hundreds_of_calls_go_to_root_at_once_and_get_their_replies_at_once),
        TEST(calls_are_busy_and_pools_are_served_while_root_reads_nothing),
        TEST(confined_server_does_all_its_work),
        TEST(user_at_the_limit_loses_its_longest_idle_connection),
        TEST(crowd_within_few_descriptors_locks_nobody_out),
        TEST(others_get_their_turn_before_a_user_with_many_calls_is_done),
        TEST(idle_slow_and_deaf_clients_are_dropped_but_not_those_who_wait),
        TEST(server_without_clients_sleeps),
        TEST(client_carries_requests_and_errors_unchanged),
        TEST(client_gives_up_on_an_absent_stopped_or_swamped_daemon),
        TEST(client_tries_again_after_busy_a_dead_job_and_a_restart),
        TEST(client_that_runs_out_of_tries_says_why),
    };
    struct rlimit descriptors;

    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ descriptors.rlim_max, descriptors.rlim_max });
    return cmocka_run_group_tests(tests, NULL, NULL);
}
