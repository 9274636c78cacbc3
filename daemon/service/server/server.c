#include "service/server/server.h"

#include <malloc.h>
#include <sys/resource.h>

#include "keeper/keeper.h"
#include "kernel/kernel.h"
#include "postgres/find/process.h"
#include "report/fields.h"
#include "service/channel.h"
#include "service/server/parts.h"

#define SPARE_DESCRIPTORS 32 /* beside those of the clients and of the pools' counters */

typedef struct {
    Connections connections;
    const char *runtime_directory;
    int channel_fd;
    bool root_is_stalled;
    uint64_t last_id;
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
        CLEANUP(report_free) Report report = report_of_pools(&server->host);
        server->pools_reply = varlink_text(varlink_reply(report_to_json(&report, VIEW_POOLS)));
    }
    connection_reply(connection, server->pools_reply);
}

/* False where it takes a look at the clusters. */
static bool answer_quickly(Server *server, Connection *connection, const Question *question)
{
    const struct ucred *peer = &connection->peer;

    /* The pages that are granted to a server are its own to map, and only root can tell which they are. */
    if (*question->cluster || *question->data_directory || process_is_postgres(peer->pid) ||
        read_counters(server, NULL) < 0)
        return false;

    Request request = {
        .caller = { peer->uid, peer->gid, peer->pid },
        .size_bytes = question->size_bytes,
        .page_bytes = question->page_bytes,
        .nodes = question->nodes,
    };
    Answer answer = { 0 };
    if (!local_answer_quickly(&server->host, server->runtime_directory, &request, &answer) || answer.code < 0)
        return false;
    connection_reply_json(connection, varlink_reply(answer_to_json(&answer)));
    return true;
}

static void ask_keeper(Server *server, Connection *connection, const Call *call)
{
    if (call->method == METHOD_ASK && answer_quickly(server, connection, &call->question))
        return;

    Packet packet = { ++server->last_id, call->method, call->question };
    /* A burst is worth a wait. A root process that is stopped must not hold up every call. */
    int r = server->root_is_stalled
                ? channel_send_call(server->channel_fd, &packet, connection->fd)
                : channel_send_call_patiently(server->channel_fd, &packet, connection->fd);
    server->root_is_stalled = r < 0;
    if (r < 0)
        connection_reply_json(connection, varlink_failure(-EBUSY, "too many calls are waiting; try again"));
    else
        connection->awaited_id = packet.id;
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
        ask_keeper(server, connection, &call);
    else
        connection_reply_json(connection, call.reply);
}

static void pass_reply(void *context, uint64_t id, const char *text)
{
    Server *server = context;
    Connection *connection = connections_find(&server->connections, id);

    if (connection)
        connection_reply(connection, text);
}

/* Where replies are lost, ending is the one way to tell their clients. */
static int on_replies(sd_event_source *source, int channel_fd, uint32_t events, void *userdata)
{
    (void)events;
    int r = channel_receive_replies(channel_fd, pass_reply, userdata);
    if (r == 0 || r == -EAGAIN)
        return 0;
    return sd_event_exit(sd_event_source_get_event(source), r == -EPIPE ? 0 : r);
}

static uint64_t raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return UINT64_MAX;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }) < 0)
        return limit.rlim_cur;
    return limit.rlim_max;
}

static ConnectionLimits fit_limits(ServerOptions options, const Host *host, uint64_t descriptors)
{
    descriptors = size_sub(descriptors, SPARE_DESCRIPTORS);
    FOR_EACH(pool, host->pools, host->pool_count)
        descriptors = size_sub(descriptors, 5 + 3 * pool->node_count);
    return (ConnectionLimits){
        .connections = (unsigned)MIN(options.connections, MAX(descriptors, 2)),
        .user_connections = options.user_connections,
        .patience_usec = options.patience_usec,
    };
}

int server_run(int listen_fd, int channel_fd, const char *runtime_directory, ServerOptions options)
{
    CLEANUP(sd_event_unrefp) sd_event *event = NULL;
    CLEANUP(sd_event_source_unrefp) sd_event_source *replies = NULL;
    /* Root may still answer an earlier server's calls. Counting from the clock, no id is used twice. */
    Server server = { .runtime_directory = runtime_directory,
                      .channel_fd = channel_fd,
                      .last_id = now_usec() };

    uint64_t descriptors = raise_descriptor_limit();
    read_counters(&server, NULL);
    server.connections = (Connections){
        .limits = fit_limits(options, &server.host, descriptors),
        .on_message = on_message,
        .context = &server,
    };

    int r = sd_event_new(&event);
    if (r >= 0)
        r = sd_event_add_io(event, &replies, channel_fd, EPOLLIN, on_replies, &server);
    if (r >= 0)
        r = sd_event_source_set_priority(replies, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = connections_start(&server.connections, event, listen_fd);
    if (r >= 0 && options.is_confined && confine_server(listen_fd, channel_fd) < 0)
        r = -ENOSYS;
    malloc_trim(0);
    if (r >= 0)
        r = sd_event_loop(event);
    connections_free(&server.connections);
    free(server.pools_reply);
    return r;
}
