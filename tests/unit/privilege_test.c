/* What a server that has been taken over can get from root, and from the kernel. */
#include <fcntl.h>
#include <linux/net.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/file.h"
#include "service/channel.h"
#include "service/root/root.h"
#include "service/server/parts.h"

#include <cmocka.h>

static char directory[64];
static int root_fd, server_fd, listen_fd;

static struct sockaddr_un address_of(const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    PRINT(address.sun_path, "%s/%s", directory, name);
    return address;
}

static int socket_named(const char *name)
{
    struct sockaddr_un address = address_of(name);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    unlink(address.sun_path);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static int listen_on(const char *name)
{
    int fd = socket_named(name);

    assert_int_equal(listen(fd, 8), 0);
    return fd;
}

static int connect_to(int fd, const char *name)
{
    struct sockaddr_un address = address_of(name);

    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static int dial(const char *name)
{
    return connect_to(socket(AF_UNIX, SOCK_STREAM, 0), name);
}

/* The server shows `fd` as the connection of an Apply. */
static int show(int fd, Caller *ret)
{
    Packet packet = { .method = METHOD_APPLY };
    AUTO_CLOSE int received_fd = -1;
    uid_t sender;

    if (fd < 0)
        assert_int_equal(write_all(server_fd, &packet, sizeof packet), 0);
    else
        assert_int_equal(channel_send_call(server_fd, &packet, fd), 0);
    assert_int_equal(channel_receive_call(root_fd, &packet, &received_fd, &sender), 0);
    assert_int_equal(sender, getuid());
    return caller_identify(received_fd, listen_fd, sender, ret);
}

static void caller_is_who_connected_also_after_leaving(void **state)
{
    Caller caller;

    (void)state;
    close(dial("ours"));
    close(connect_to(socket_named("client"), "ours"));
    for (int i = 0; i < 2; i++) {
        AUTO_CLOSE int fd = accept(listen_fd, NULL, NULL);
        assert_int_equal(show(fd, &caller), 0);
        assert_int_equal(caller.uid, geteuid());
        assert_int_equal(caller.gid, getegid());
        assert_int_equal(caller.pid, getpid());
    }
}

static void nothing_but_a_connection_to_our_socket_names_a_caller(void **state)
{
    AUTO_CLOSE int other_listen_fd = listen_on("other");
    int pair[2];
    Caller caller;

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    int to_other = dial("other"), to_ours = dial("ours");
    int forged[] = {
        -1,
        dup(listen_fd),
        dup(server_fd),
        pair[0],
        pair[1],
        to_other,
        to_ours,
        accept(other_listen_fd, NULL, NULL),
        open("/dev/null", O_RDONLY),
        socket_named("ours"),
    };
    FOR_EACH(fd, forged, ARRAY_SIZE(forged)) {
        assert_int_equal(show(*fd, &caller), -EPERM);
        close_descriptor(fd);
    }
}

static void another_users_socket_with_our_name_names_no_caller(void **state)
{
    int other_listen_fd = listen_on("other");
    AUTO_CLOSE int fd = connect_to(socket_named("ours"), "other");
    Caller caller;

    (void)state;
    assert_int_equal(caller_identify(fd, listen_fd, geteuid() + 1, &caller), -EPERM);
    close(other_listen_fd);
}

static void root_refuses_packets_out_of_range(void **state)
{
    static const Packet wrong[] = {
        { .method = METHOD_COUNT },
        { .method = METHOD_RESERVE },
        { .question = { .size_bytes = UINT64_MAX } },
        { .question = { .page_bytes = UINT64_MAX } },
        { .question = { .data_directory = "pg" } },
        { .question = { .cluster = "a", .data_directory = "/pg" } },
    };
    static const char zeros[sizeof(Packet) + 1];
    Packet packet = { 0 };
    int fd = -1, ends[2];
    uid_t sender;
    char byte;

    (void)state;
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    FOR_EACH(one, wrong, ARRAY_SIZE(wrong))
        assert_int_equal(channel_send_call(server_fd, one, ends[1]), 0);
    assert_int_equal(write_all(server_fd, zeros, sizeof zeros), 0);
    assert_int_equal(write_all(server_fd, zeros, sizeof zeros - 2), 0);
    for (size_t i = 0; i < ARRAY_SIZE(wrong) + 2; i++)
        assert_int_equal(channel_receive_call(root_fd, &packet, &fd, &sender), -EBADMSG);

    /* Root has kept none of their descriptors. */
    close(ends[1]);
    assert_int_equal(read(ends[0], &byte, 1), 0);
    close(ends[0]);

    memset(packet.question.cluster, 'a', sizeof packet.question.cluster);
    assert_int_equal(write_all(server_fd, &packet, sizeof packet), 0);
    assert_int_equal(channel_receive_call(root_fd, &packet, &fd, &sender), 0);
    assert_int_equal(strlen(packet.question.cluster), PATH_BYTES - 1);
    assert_int_equal(channel_receive_call(root_fd, &packet, &fd, &sender), -EAGAIN);
    shutdown(server_fd, SHUT_RDWR);
    assert_int_equal(channel_receive_call(root_fd, &packet, &fd, &sender), -EPIPE);
}

/* Returns the line of the first call that does not go as it should, or 0. */
static int try_calls(const char *file)
{
#define EXPECT(condition) \
    if (!(condition))     \
    return __LINE__
#define REFUSED(call) EXPECT((long)(call) == -1 && errno == ENOSYS)
    struct sockaddr_un address = address_of("ours");
    int unconnected = socket(AF_UNIX, SOCK_STREAM, 0), pair[2];
    char *const arguments[] = { "true", NULL };
    struct msghdr message = { 0 };

    EXPECT(confine_server(listen_fd, server_fd) == 0);
    EXPECT(open(file, O_RDONLY) >= 0);
    REFUSED(open(file, O_WRONLY));
    REFUSED(open(file, O_RDWR));
    REFUSED(open(file, O_RDONLY | O_TRUNC));
    REFUSED(open(file, O_RDONLY | O_CREAT, 0600));
    REFUSED(unlink(file));
    REFUSED(socket(AF_UNIX, SOCK_STREAM, 0));
    REFUSED(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    REFUSED(connect(unconnected, (struct sockaddr *)&address, sizeof address));
    REFUSED(accept4(unconnected, NULL, NULL, 0));
    REFUSED(recvmsg(unconnected, &message, MSG_DONTWAIT));
    REFUSED(sendmsg(unconnected, &message, MSG_DONTWAIT));
#ifdef SYS_socketcall
    long call_arguments[6] = { unconnected };
    for (int call = SYS_SOCKET; call <= SYS_SENDMMSG; call++)
        if (call != SYS_RECV && call != SYS_RECVFROM && call != SYS_SEND && call != SYS_SENDTO &&
            call != SYS_GETSOCKOPT)
            REFUSED(syscall(SYS_socketcall, call, call_arguments));
#endif
    REFUSED(dup2(unconnected, server_fd));
    REFUSED(execve("/bin/false", arguments, arguments + 1));
    REFUSED(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    REFUSED(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
    REFUSED(kill(getpid(), 0));
    REFUSED(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return 0;
}

static void confined_process_can_read_and_do_little_else(void **state)
{
    int *wrong_line = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    Path file = path_format("%s/file", directory);

    (void)state;
    *wrong_line = -1;
    assert_int_equal(file_create(file.text, "", 0, 0600), 0);
    pid_t pid = fork();
    if (pid == 0) {
        *wrong_line = try_calls(file.text);
        syscall(SYS_exit_group, 0); /* the sanitizer's _exit() makes calls of its own */
    }
    assert_int_equal(waitpid(pid, NULL, 0), pid);
    assert_int_equal(*wrong_line, 0);
}

static int set_up(void **state)
{
    (void)state;
    SET(directory, "/tmp/hugekeep-privilege-XXXXXX");
    must(mkdtemp(directory));
    listen_fd = listen_on("ours");
    return channel_open(&root_fd, &server_fd);
}

static int tear_down(void **state)
{
    static const char *const names[] = { "ours", "other", "client", "file" };

    (void)state;
    close(listen_fd);
    close(root_fd);
    close(server_fd);
    FOR_EACH(name, names, ARRAY_SIZE(names))
        unlink(PATH("%s/%s", directory, *name));
    return rmdir(directory);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(caller_is_who_connected_also_after_leaving),
        TEST(nothing_but_a_connection_to_our_socket_names_a_caller),
        TEST(another_users_socket_with_our_name_names_no_caller),
        TEST(root_refuses_packets_out_of_range),
        TEST(confined_process_can_read_and_do_little_else),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
