#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "service/server/parts.h"

#define ACCEPTS_PER_ROUND 64
#define ACCEPT_PAUSE_USEC MSEC(100)

static void forget_absent_users(Connections *all)
{
    for (User *user = LIST_FIRST(&all->users), *next; user; user = next) {
        next = LIST_NEXT(user, link);
        if (user->connection_count == 0) {
            LIST_REMOVE(user, link);
            free(user);
        }
    }
}

static void drop(Connections *all, Connection *connection)
{
    TAILQ_REMOVE(&all->list, connection, link);
    connection->user->connection_count--;
    close(connection->fd);
    inbox_free(&connection->inbox);
    free(connection->unsent);
    free(connection);
    if (--all->count == 0 && TAKE(all->worth_trimming, false))
        malloc_trim(0);
}

/* Sends as much as the socket takes without waiting, and keeps the rest in the connection's `unsent`.
 * `bytes` may be that very buffer. */
static void transmit(Connection *connection, const char *bytes, size_t count)
{
    ssize_t sent = send(connection->fd, bytes, count, MSG_DONTWAIT | MSG_NOSIGNAL);
    bool gone = sent < 0 && errno != EAGAIN;
    size_t left = gone ? 0 : count - (size_t)MAX(sent, 0);
    char *rest = left ? memcpy(must(malloc(left)), bytes + count - left, left) : NULL;

    free(connection->unsent);
    connection->unsent = rest;
    connection->unsent_bytes = left;
    connection->ending |= gone;
}

Connection *connections_find(Connections *all, uint64_t awaited_id)
{
    Connection *connection;

    TAILQ_FOREACH(connection, &all->list, link)
        if (connection->awaited_id == awaited_id)
            break;
    return connection;
}

void connection_reply(Connection *connection, const char *text)
{
    if (!connection->oneway)
        transmit(connection, text, strlen(text) + 1);
    connection->oneway = false;
    connection->awaited_id = 0;
    connection->idle_since_usec = now_usec();
}

void connection_reply_json(Connection *connection, json_t *reply)
{
    AUTO_FREE char *text = varlink_text(reply);

    connection_reply(connection, text);
}

static void end_with(Connection *connection, int code, const char *message)
{
    connection_reply_json(connection, varlink_failure(code, message));
    connection->ending = true;
}

static bool holds_only_blanks(const Inbox *inbox)
{
    for (size_t i = 0; i < inbox->count; i++)
        if (!strchr(" \t\r\n", inbox->bytes[i]))
            return false;
    return true;
}

static void take_call(Connections *all, Connection *connection)
{
    Inbox *inbox = &connection->inbox;
    int r = inbox_peek(inbox) ? 1 : inbox_receive(inbox, connection->fd, VARLINK_CALL_BYTES_MAX);
    const char *message = inbox_peek(inbox);

    all->worth_trimming |= inbox->count > 4096;
    if (message) {
        all->on_message(all->context, connection, message);
        inbox_pop(inbox);
    } else if (inbox->count == VARLINK_CALL_BYTES_MAX) {
        end_with(connection, -EINVAL, "the call is longer than 64 KiB");
    } else if (r == 0 && !holds_only_blanks(inbox)) {
        end_with(connection, -EINVAL, "the call does not end with a NUL byte");
    } else if (r <= 0 && r != -EAGAIN) {
        connection->ending = true;
    }
}

/* Gives a connection one turn, in which it gets the rest of a reply or has one call read, and sends it to the
 * back of the list. */
static void serve(Connections *all, Connection *connection)
{
    /* A connection that waits for the root process's reply is polled only for a hang-up. So if it gets a
     * turn, its client has left. */
    if (connection->awaited_id)
        connection->ending = true;
    else if (connection->unsent)
        transmit(connection, connection->unsent, connection->unsent_bytes);
    else if (!connection->ending)
        take_call(all, connection);

    TAILQ_REMOVE(&all->list, connection, link);
    TAILQ_INSERT_TAIL(&all->list, connection, link);
    if (connection->ending && !connection->unsent)
        drop(all, connection);
}

static User *find_user(Connections *all, uid_t uid)
{
    User *user;

    LIST_FOREACH(user, &all->users, link)
        if (user->uid == uid)
            return user;
    user = must(calloc(1, sizeof *user));
    user->uid = uid;
    LIST_INSERT_HEAD(&all->users, user, link);
    return user;
}

/* Whether a connection may be dropped to make room for a new one of the user `newcomer`. The newcomer's own
 * connection may be dropped unless it waits for a reply from the root process. Another user's may be dropped
 * only if that user has more connections than the newcomer, and the newcomer is below the limit for one user.
 * If that other user's connection waits for a reply, the user must have at least two more than the newcomer,
 * and not be uid 0. If waiting connections were never dropped, a few users could fill every connection with
 * slow calls, and keep everyone else out. */
static bool may_give_way(const Connections *all, const Connection *connection, const User *newcomer)
{
    const User *user = connection->user;

    if (user->uid == newcomer->uid)
        return !connection->awaited_id;
    if (newcomer->connection_count >= all->user_count_max)
        return false;
    if (connection->awaited_id)
        return user->uid != 0 && user->connection_count > newcomer->connection_count + 1;
    return user->connection_count > newcomer->connection_count;
}

/* Of two connections that may be dropped, the one whose user has more connections goes first. After that, one
 * that does not wait for the root process's reply goes first, and then the one that has been idle for
 * longer. */
static bool gives_way_before(const Connection *a, const Connection *b)
{
    if (a->user->connection_count != b->user->connection_count)
        return a->user->connection_count > b->user->connection_count;
    if ((a->awaited_id == 0) != (b->awaited_id == 0))
        return a->awaited_id == 0;
    return a->idle_since_usec < b->idle_since_usec;
}

static Connection *find_victim(Connections *all, const User *newcomer)
{
    Connection *connection, *victim = NULL;

    TAILQ_FOREACH(connection, &all->list, link)
        if (may_give_way(all, connection, newcomer) && (!victim || gives_way_before(connection, victim)))
            victim = connection;
    return victim;
}

static void turn_away(Connections *all, Connection *connection)
{
    if (!connection->unsent)
        end_with(connection, -EBUSY, "the daemon has too many connections; try again");
    drop(all, connection);
}

/* Adds a new connection. If that passes a limit, another connection is turned away for it, or else the new
 * one itself. */
static void admit(Connections *all, int fd, struct ucred peer)
{
    User *user = find_user(all, peer.uid);
    bool is_full = user->connection_count >= all->user_count_max || all->count >= all->count_max;
    Connection *victim = is_full ? find_victim(all, user) : NULL;
    Connection *connection = must(malloc(sizeof *connection));

    *connection = (Connection){ .user = user, .peer = peer, .fd = fd, .idle_since_usec = now_usec() };
    TAILQ_INSERT_TAIL(&all->list, connection, link);
    user->connection_count++;
    all->count++;
    all->worth_trimming |= all->count > 16;
    if (is_full)
        turn_away(all, victim ? victim : connection);
}

/* Accepts many clients in one round, so that a client gets through the backlog soon even behind a flood of
 * connections. It does not accept them all, since such a flood need never end. */
static void accept_clients(Connections *all)
{
    for (int i = 0; i < ACCEPTS_PER_ROUND; i++) {
        /* The system call is made directly. On some architectures libc's accept4() goes through socketcall(),
         * which this process's seccomp filter refuses for this call. */
        AUTO_CLOSE int fd =
            (int)syscall(SYS_accept4, all->listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        struct ucred peer;
        socklen_t peer_bytes = sizeof peer;

        /* When descriptors or memory have run out, the listener stays readable. Without a pause the server
         * would spin. */
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
            all->accept_again_usec = now_usec() + ACCEPT_PAUSE_USEC;
        if (fd < 0)
            return;
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) == 0)
            admit(all, TAKE(fd, -1), peer);
    }
}

/* Drops the clients that have taken too long to send a call or to take a reply. A client that waits for the
 * root process's reply is not to blame, and stays. Returns the time at which the next client will have taken
 * too long. */
static uint64_t drop_idle_clients(Connections *all, uint64_t now)
{
    uint64_t due_usec = UINT64_MAX;

    for (Connection *connection = TAILQ_FIRST(&all->list), *next; connection; connection = next) {
        uint64_t deadline_usec = connection->idle_since_usec + all->patience_usec;
        next = TAILQ_NEXT(connection, link);
        if (connection->awaited_id)
            continue;
        if (deadline_usec <= now)
            drop(all, connection);
        else
            due_usec = MIN(due_usec, deadline_usec);
    }
    return due_usec;
}

static struct pollfd poll_entry(const Connection *connection)
{
    /* While the root process works on a call, only a hang-up matters, which poll() reports unasked. After a
     * oneway call, which wants no reply, even a hang-up is ignored: the client may have sent more calls
     * before it left, and those are still to be read. */
    if (connection->awaited_id)
        return (struct pollfd){ .fd = connection->oneway ? -1 : connection->fd };
    /* With a whole call in the inbox, no more input need come. That call is taken as soon as the socket has
     * room for its reply. */
    bool has_work = connection->unsent || connection->ending || inbox_peek(&connection->inbox);
    return (struct pollfd){ .fd = connection->fd, .events = has_work ? POLLOUT : POLLIN };
}

/* Each user gets one turn, for the ready connection of theirs that has waited longest. So a user who keeps
 * 160 connections busy delays another user no more than a user with one does. `entries` is what poll() has
 * made of the connections, in their order. */
static void serve_each_user_once(Connections *all, const struct pollfd *entries)
{
    Connection *connection;
    User *user;

    TAILQ_FOREACH(connection, &all->list, link) {
        if (entries->revents && !connection->user->next_served)
            connection->user->next_served = connection;
        entries++;
    }
    LIST_FOREACH(user, &all->users, link)
        if (user->next_served)
            serve(all, TAKE(user->next_served, NULL));
}

int connections_serve(Connections *all, int channel_fd)
{
    uint64_t now = now_usec(), due_usec = drop_idle_clients(all, now);
    AUTO_FREE struct pollfd *entries = must(calloc(all->count + 2, sizeof *entries));
    struct pollfd *channel = &entries[all->count], *listener = channel + 1;
    Connection *connection;
    size_t count = 0;

    forget_absent_users(all);
    TAILQ_FOREACH(connection, &all->list, link)
        entries[count++] = poll_entry(connection);
    *channel = (struct pollfd){ .fd = channel_fd, .events = POLLIN };
    *listener = (struct pollfd){ .fd = all->listen_fd, .events = POLLIN };
    if (now < all->accept_again_usec) {
        listener->fd = -1;
        due_usec = MIN(due_usec, all->accept_again_usec);
    }
    if (poll(entries, count + 2, due_usec == UINT64_MAX ? -1 : msec_until(due_usec)) < 0)
        return errno == EINTR ? 0 : -errno;

    serve_each_user_once(all, entries);
    if (listener->revents)
        accept_clients(all);
    return channel->revents != 0;
}

int connections_start(Connections *all)
{
    TAILQ_INIT(&all->list);
    return fcntl(all->listen_fd, F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
}

void connections_free(Connections *all)
{
    for (Connection *connection = TAILQ_FIRST(&all->list), *next; connection; connection = next) {
        next = TAILQ_NEXT(connection, link);
        drop(all, connection);
    }
    forget_absent_users(all);
}
