#include "service/server.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "base/text.h"
#include "service/call.h"
#include "service/channel.h"
#include "service/connections.h"

#define SPARE_DESCRIPTORS 32 /* beside those of the clients and of the pools' counters */

/* A request that the keeper has. It counts against its user even after the client has gone. */
typedef struct {
    uint64_t id;
    uid_t uid;
} Ticket;

typedef struct {
    Connections connections;
    const char *runtime_directory;
    int channel_fd;
    uint64_t last_id;
    Ticket tickets[SERVER_REQUESTS_MAX + SERVER_USER_REQUESTS_MAX];
    size_t ticket_count;
    Host host;
    bool host_known;
    char *pools_reply;   /* for the counters in `host`; writing JSON costs more than reading them */
    char pools_call[96]; /* the last call of GetPools, which a poller repeats byte for byte */
} Server;

static int read_counters(Server *server, Error *error)
{
    if (!server->host_known) {
        free(TAKE(server->pools_reply, NULL));
        int r = kernel_read_host(kernel_cached(), &server->host, error);
        server->host_known = r >= 0;
        return r;
    }
    FOR_EACH(pool, server->host.pools, server->host.pool_count) {
        unsigned char before[sizeof *pool];
        memcpy(before, pool, sizeof before);
        int r = kernel_read_pool(kernel_cached(), pool);
        if (r < 0) {
            server->host_known = false;
            return error_set(error, r, "cannot read the pool of %s pages: %s", SIZE(pool->page_bytes),
                             strerror(-r));
        }
        if (memcmp(before, (const unsigned char *)pool, sizeof before) != 0)
            free(TAKE(server->pools_reply, NULL));
    }
    return 0;
}

static void answer_pools(Server *server, Connection *connection)
{
    Error error;

    if (read_counters(server, &error) < 0) {
        connection_reply_json(connection, varlink_failure(-EIO, error.text));
        return;
    }
    if (!server->pools_reply) {
        json_auto_t *reply = varlink_reply(json_pack("{so}", "pools", pools_json(&server->host)));
        server->pools_reply = must(json_dumps(reply, JSON_COMPACT));
    }
    connection_reply(connection, server->pools_reply);
}

static bool has_room_for(const Server *server, uid_t uid)
{
    unsigned held = 0;

    FOR_EACH(ticket, server->tickets, server->ticket_count)
        held += ticket->uid == uid;
    return held < SERVER_USER_REQUESTS_MAX;
}

static void forward(Server *server, Connection *connection)
{
    Request *request = connection->request;

    request->id = ++server->last_id;
    if ((request->uid != 0 && server->ticket_count >= SERVER_REQUESTS_MAX) ||
        channel_send_request(server->channel_fd, request) < 0)
        connection_reply_json(connection, varlink_failure(-EBUSY, "too many calls are waiting; try again"));
    else
        server->tickets[server->ticket_count++] = (Ticket){ request->id, request->uid };
}

static void ask_keeper(Server *server, Connection *connection, Request *request)
{
    request->uid = connection->peer.uid;
    request->gid = connection->peer.gid;
    request->pid = connection->peer.pid;

    if (request->kind == REQUEST_ASK && read_counters(server, NULL) >= 0) {
        json_t *answer = answer_quickly(&server->host, server->runtime_directory, request);
        if (answer) {
            connection_reply_json(connection, varlink_reply(answer));
            return;
        }
    }
    connection->request = memcpy(must(malloc(sizeof *request)), request, sizeof *request);
    if (has_room_for(server, request->uid))
        forward(server, connection);
}

static void on_message(void *context, Connection *connection, const char *message)
{
    Server *server = context;
    Call call;

    if (*message && text_equal(message, server->pools_call)) {
        answer_pools(server, connection);
        return;
    }
    call_parse(message, &call);
    if (call.kind == CALL_POOLS && !call.oneway && strlen(message) < sizeof server->pools_call)
        SET(server->pools_call, message);
    connection->oneway = call.oneway;
    connection->ending = call.kind == CALL_BROKEN;
    if (call.kind == CALL_POOLS)
        answer_pools(server, connection);
    else if (call.kind == CALL_KEEPER)
        ask_keeper(server, connection, &call.request);
    else
        connection_reply_json(connection, call.reply);
}

static Connection *find_waiting(Server *server, uid_t uid, uint64_t id)
{
    Connection *connection;

    TAILQ_FOREACH(connection, &server->connections.list, link)
        if (connection->request && connection->request->uid == uid && connection->request->id == id)
            break;
    return connection;
}

static void pass_reply(Connection *connection, int reply_fd)
{
    AUTO_FREE char *text = NULL;
    struct stat status;

    if (reply_fd >= 0 && fstat(reply_fd, &status) == 0 && status.st_size > 0 &&
        (uint64_t)status.st_size < VARLINK_REPLY_BYTES_MAX) {
        text = must(calloc((size_t)status.st_size + 1, 1));
        if (pread(reply_fd, text, (size_t)status.st_size, 0) == status.st_size) {
            connection_reply(connection, text);
            return;
        }
    }
    connection_reply_json(connection, varlink_failure(-EIO, "the reply was lost inside the daemon"));
}

static void redeem(Server *server, Ticket *ticket, int reply_fd)
{
    uid_t uid = ticket->uid;
    Connection *connection = find_waiting(server, uid, ticket->id);

    *ticket = server->tickets[--server->ticket_count];
    if (connection)
        pass_reply(connection, reply_fd);
    while (has_room_for(server, uid) && (connection = find_waiting(server, uid, 0)))
        forward(server, connection);
}

static int on_keeper(sd_event_source *source, int channel_fd, uint32_t events, void *userdata)
{
    Server *server = userdata;
    AUTO_CLOSE int reply_fd = -1;
    uint64_t id;

    (void)events;
    int r = channel_receive_reply(channel_fd, &id, &reply_fd);
    if (r < 0)
        return r == -EAGAIN ? 0 : sd_event_exit(sd_event_source_get_event(source), r == -EPIPE ? 0 : r);
    FOR_EACH(ticket, server->tickets, server->ticket_count)
        if (ticket->id == id) {
            redeem(server, ticket, reply_fd);
            break;
        }
    return 0;
}

static void raise_descriptor_limit(struct rlimit *ret)
{
    *ret = (struct rlimit){ RLIM_INFINITY, RLIM_INFINITY };
    if (getrlimit(RLIMIT_NOFILE, ret) == 0 &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ ret->rlim_max, ret->rlim_max }) == 0)
        ret->rlim_cur = ret->rlim_max;
}

static ServerLimits fit_limits(ServerLimits limits, const Host *host, uint64_t descriptors)
{
    descriptors = size_sub(descriptors, SPARE_DESCRIPTORS);
    FOR_EACH(pool, host->pools, host->pool_count)
        descriptors = size_sub(descriptors, 5 + 3 * pool->node_count);
    limits.connections = (unsigned)MIN(limits.connections, MAX(descriptors, 2));
    return limits;
}

int server_run_within(int listen_fd, int channel_fd, const char *runtime_directory, ServerLimits limits)
{
    CLEANUP(sd_event_unrefp) sd_event *event = NULL;
    CLEANUP(sd_event_source_unrefp) sd_event_source *keeper = NULL;
    Server server = { .runtime_directory = runtime_directory, .channel_fd = channel_fd };
    /* The kernel doubles it, and charges a packet up to twice its size. */
    int channel_bytes = (int)(ARRAY_SIZE(server.tickets) * 2 * sizeof(Request));
    struct rlimit descriptors;

    raise_descriptor_limit(&descriptors);
    setsockopt(channel_fd, SOL_SOCKET, SO_SNDBUF, &channel_bytes, sizeof channel_bytes);
    read_counters(&server, NULL);
    server.connections = (Connections){ .limits = fit_limits(limits, &server.host, descriptors.rlim_cur),
                                        .on_message = on_message,
                                        .context = &server };

    int r = sd_event_new(&event);
    if (r >= 0)
        r = sd_event_add_io(event, &keeper, channel_fd, EPOLLIN, on_keeper, &server);
    if (r >= 0)
        r = sd_event_source_set_priority(keeper, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = connections_start(&server.connections, event, listen_fd);
    if (r >= 0)
        r = sd_event_loop(event);
    connections_free(&server.connections);
    free(server.pools_reply);
    return r;
}

int server_run(int listen_fd, int channel_fd, const char *runtime_directory)
{
    return server_run_within(listen_fd, channel_fd, runtime_directory, SERVER_LIMITS);
}
