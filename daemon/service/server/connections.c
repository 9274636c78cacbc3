#include "service/server/parts.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "service/event.h"

/* Time is shared out in rounds. Whoever has used up a slice goes to the back, and the round ends when only
 * those at the back have anything to do. So a user's many connections, or costly calls, count as one. */
#define SLICE_USEC MSEC(1)
#define PRIORITY_FRONT SD_EVENT_PRIORITY_NORMAL
#define PRIORITY_BACK SD_EVENT_PRIORITY_IDLE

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

static int64_t priority_after(uint64_t spent_usec)
{
    return spent_usec < SLICE_USEC ? PRIORITY_FRONT : PRIORITY_BACK;
}

static void set_priorities(Connections *all)
{
    Connection *connection;

    sd_event_source_set_priority(all->listener, priority_after(all->accepting_usec));
    TAILQ_FOREACH(connection, &all->list, link)
        sd_event_source_set_priority(connection->source, priority_after(connection->user->spent_usec));
}

static uint64_t begin_turn(Connections *all, uint64_t spent_usec)
{
    User *user;

    if (spent_usec >= SLICE_USEC) {
        forget_absent_users(all);
        LIST_FOREACH(user, &all->users, link)
            user->spent_usec = 0;
        all->accepting_usec = 0;
        set_priorities(all);
    }
    return now_usec();
}

static void end_turn(Connections *all, uint64_t *spent_usec, uint64_t began_usec)
{
    *spent_usec += now_usec() - began_usec + 1;
    if (*spent_usec >= SLICE_USEC)
        set_priorities(all);
}

/* A timer that is set for an earlier time stays, so a busy client costs no system call here. */
static void wake_by(Connections *all, uint64_t usec)
{
    uint64_t set_usec;

    if (event_source_is_on(all->timer) && sd_event_source_get_time(all->timer, &set_usec) >= 0 &&
        set_usec <= usec)
        return;
    sd_event_source_set_time(all->timer, usec);
    sd_event_source_set_enabled(all->timer, SD_EVENT_ONESHOT);
}

static void renew(Connection *connection)
{
    Connections *all = connection->all;

    connection->deadline_usec = now_usec() + all->limits.patience_usec;
    TAILQ_REMOVE(&all->list, connection, link);
    TAILQ_INSERT_TAIL(&all->list, connection, link);
    wake_by(all, connection->deadline_usec);
}

static void drop(Connection *connection)
{
    Connections *all = connection->all;

    TAILQ_REMOVE(&all->list, connection, link);
    connection->user->connection_count--;
    event_source_end(connection->source);
    close(connection->fd);
    inbox_free(&connection->inbox);
    free(connection->unsent);
    free(connection);

    if (--all->count > 0)
        return;
    sd_event_source_set_enabled(all->timer, SD_EVENT_OFF);
    sd_event_source_set_enabled(all->listener, SD_EVENT_ON);
    if (TAKE(all->worth_trimming, false))
        malloc_trim(0);
}

/* Where there is work in hand, being writable is the cue to go on with it. */
static void watch(Connection *connection)
{
    bool has_work = connection->unsent || connection->ending || inbox_peek(&connection->inbox);
    uint32_t events = has_work ? EPOLLOUT : EPOLLIN;

    if (connection->awaited_id)
        events = 0;
    sd_event_source_set_io_events(connection->source, events);
    sd_event_source_set_enabled(connection->source, SD_EVENT_ON);
}

/* Keeps what the socket does not take. `bytes` may be `unsent` itself. */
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
    renew(connection);
    if (TAKE(connection->awaited_id, 0))
        watch(connection);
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

static void take_call(Connection *connection)
{
    Connections *all = connection->all;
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

static void serve(Connection *connection)
{
    /* While it waits, only a hang-up is reported. The calls behind a oneway call are still to be read. */
    if (connection->awaited_id && connection->oneway) {
        sd_event_source_set_enabled(connection->source, SD_EVENT_OFF);
        return;
    }
    if (connection->awaited_id)
        connection->ending = true;
    else if (connection->unsent)
        transmit(connection, connection->unsent, connection->unsent_bytes);
    else if (!connection->ending)
        take_call(connection);

    if (connection->ending && !connection->unsent)
        drop(connection);
    else
        watch(connection);
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    Connection *connection = userdata;
    Connections *all = connection->all;
    User *user = connection->user;
    uint64_t began_usec = begin_turn(all, user->spent_usec);

    (void)source, (void)fd, (void)events;
    serve(connection);
    end_turn(all, &user->spent_usec, began_usec);
    return 0;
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

static bool may_give_way(const Connections *all, const Connection *connection, const User *newcomer)
{
    const User *user = connection->user;

    /* Calls that wait are safe from their own user, but must not keep everyone else out. */
    if (user == newcomer)
        return !connection->awaited_id;
    if (newcomer->connection_count >= all->limits.user_connections)
        return false;
    if (connection->awaited_id)
        return user->uid != 0 && user->connection_count > newcomer->connection_count + 1;
    return user->connection_count > newcomer->connection_count;
}

/* The longest-idle connection of the user who has most, where that is the newcomer or has more than it. */
static Connection *find_victim(Connections *all, const User *newcomer)
{
    Connection *connection, *victim = NULL;

    TAILQ_FOREACH(connection, &all->list, link) {
        const User *user = connection->user;
        if (!may_give_way(all, connection, newcomer))
            continue;
        if (!victim || user->connection_count > victim->user->connection_count ||
            (user == victim->user && victim->awaited_id && !connection->awaited_id))
            victim = connection;
    }
    return victim;
}

static void turn_away(Connection *connection)
{
    if (!connection->unsent)
        end_with(connection, -EBUSY, "the daemon has too many connections; try again");
    drop(connection);
}

static void admit(Connections *all, int fd, struct ucred peer)
{
    User *user = find_user(all, peer.uid);
    bool full =
        user->connection_count >= all->limits.user_connections || all->count >= all->limits.connections;
    Connection *victim = full ? find_victim(all, user) : NULL;
    Connection *connection = must(malloc(sizeof *connection));

    *connection = (Connection){ .all = all, .user = user, .peer = peer, .fd = fd };
    TAILQ_INSERT_TAIL(&all->list, connection, link);
    user->connection_count++;
    all->count++;
    all->worth_trimming |= all->count > 16;
    if ((full && !victim) || sd_event_add_io(sd_event_source_get_event(all->listener), &connection->source,
                                             fd, EPOLLIN, on_ready, connection) < 0) {
        turn_away(connection);
        return;
    }
    sd_event_source_set_priority(connection->source, priority_after(user->spent_usec));
    renew(connection);
    if (victim)
        turn_away(victim);
}

static int on_connect(sd_event_source *source, int listen_fd, uint32_t events, void *userdata)
{
    Connections *all = userdata;
    uint64_t began_usec = begin_turn(all, all->accepting_usec);
    /* Not libc's accept4(): see confine.h. */
    AUTO_CLOSE int fd = (int)syscall(SYS_accept4, listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;

    (void)events;
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors or memory: the listener stays readable, and would spin. */
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        wake_by(all, began_usec + ACCEPT_PAUSE_USEC);
    }
    if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) == 0)
        admit(all, TAKE(fd, -1), peer);
    end_turn(all, &all->accepting_usec, began_usec);
    return 0;
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
    Connections *all = userdata;

    (void)source, (void)usec;
    sd_event_source_set_enabled(all->listener, SD_EVENT_ON);
    for (Connection *connection = TAILQ_FIRST(&all->list), *next; connection; connection = next) {
        next = TAILQ_NEXT(connection, link);
        if (connection->awaited_id)
            continue;
        if (connection->deadline_usec > now_usec()) {
            wake_by(all, connection->deadline_usec);
            break;
        }
        drop(connection);
    }
    return 0;
}

int connections_start(Connections *all, sd_event *event, int listen_fd)
{
    TAILQ_INIT(&all->list);
    if (fcntl(listen_fd, F_SETFL, O_NONBLOCK) < 0)
        return -errno;
    int r = sd_event_add_io(event, &all->listener, listen_fd, EPOLLIN, on_connect, all);
    if (r >= 0)
        r = sd_event_add_time(event, &all->timer, CLOCK_MONOTONIC, UINT64_MAX,
                              all->limits.patience_usec / 100, on_timer, all);
    return r < 0 ? r : sd_event_source_set_enabled(all->timer, SD_EVENT_OFF);
}

void connections_free(Connections *all)
{
    for (Connection *connection = TAILQ_FIRST(&all->list), *next; connection; connection = next) {
        next = TAILQ_NEXT(connection, link);
        drop(connection);
    }
    forget_absent_users(all);
    event_source_end(all->listener);
    event_source_end(all->timer);
}
