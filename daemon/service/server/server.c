#include <malloc.h>
#include <sys/resource.h>

#include "keeper/keeper.h"
#include "kernel/kernel.h"
#include "postgres/find/process.h"
#include "report/fields.h"
#include "service/channel.h"
#include "service/server/parts.h"
#include "service/server/server.h"

#define SPARE_DESCRIPTORS 32 /* kept for uses other than the clients and the pools' counters */

typedef struct {
    Connections connections;
    const char *runtime_directory;
    int channel_fd;
    bool root_is_stalled;
    uint64_t last_id;
    Host host;
    bool host_known;
    /* The reply to GetPools for the counters in `host`, or NULL. It is kept while they stay the same, since
     * writing the JSON costs more than reading them. */
    char *pools_reply;
    char pools_call[96]; /* the text of the last call of GetPools */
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

/* Answers a call of Ask that names only a size, as in "would 1GB get huge pages now?". It goes by the
 * kernel's counters and the saved account, and needs no job. Returns false, having sent nothing, if the
 * answer takes a look at the clusters. */
static bool answer_quickly(Server *server, Connection *connection, const Question *question)
{
    const struct ucred *peer = &connection->peer;

    /* A PostgreSQL server that asks may count on the pages that are granted to its own cluster. It takes a
     * job of the root process to tell which cluster that is, as it does to size a cluster that the call
     * names. */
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
    /* A full channel mostly means a burst of calls, so the server waits a moment for the root process to
     * empty it. If that wait was in vain, the root process may be stuck, and waiting at every call would hold
     * up all clients. So the server does not wait again until a call has gone through. */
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

    /* A client that polls GetPools repeats its call byte for byte. Parsing that again would be a large part
     * of the cost of the answer. */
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

/* Serves the clients until the root process closes the channel, or until an error. Replies that were lost on
 * the channel are such an error. The server cannot tell whose they were, so it ends and hangs up on all
 * clients, and none is left waiting for ever. */
static int serve(Server *server)
{
    int r;

    do {
        r = connections_serve(&server->connections, server->channel_fd);
        if (r > 0)
            r = channel_receive_replies(server->channel_fd, pass_reply, server);
    } while (r == 0 || r == -EAGAIN);
    return r == -EPIPE ? 0 : r;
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

/* How many clients fit in this number of descriptors, beside the files of the pools' counters, which are kept
 * open: five for each pool, and three more for each of its NUMA nodes. */
static uint64_t room_for_clients(const Host *host, uint64_t descriptors)
{
    descriptors = size_sub(descriptors, SPARE_DESCRIPTORS);
    FOR_EACH(pool, host->pools, host->pool_count)
        descriptors = size_sub(descriptors, 5 + 3 * pool->node_count);
    return MAX(descriptors, 2);
}

int server_run(int listen_fd, int channel_fd, const char *runtime_directory, ServerOptions options)
{
    /* This server may be the replacement for one that ended, and the root process may still send replies to
     * that one's calls. The ids of this server's calls count up from the clock, so that no such reply is
     * taken for the answer to a new call. */
    Server server = { .runtime_directory = runtime_directory,
                      .channel_fd = channel_fd,
                      .last_id = now_usec() };

    uint64_t descriptors = raise_descriptor_limit();
    read_counters(&server, NULL);
    server.connections = (Connections){
        .count_max = (unsigned)MIN(options.connections, room_for_clients(&server.host, descriptors)),
        .user_count_max = options.user_connections,
        .patience_usec = options.patience_usec,
        .listen_fd = listen_fd,
        .on_message = on_message,
        .context = &server,
    };

    int r = connections_start(&server.connections);
    if (r == 0 && options.is_confined && confine_server(listen_fd, channel_fd) < 0)
        r = -ENOSYS;
    malloc_trim(0);
    if (r == 0)
        r = serve(&server);
    connections_free(&server.connections);
    free(server.pools_reply);
    return r;
}
