/* The server process as root sees it: started without privileges, replaced when it ends, and not believed
 * about who calls. */
#pragma once

#include <systemd/sd-event.h>

#include "plan/intent.h"
#include "service/channel.h"

/* The first four members are set by the caller, and the rest is zero. */
typedef struct {
    sd_event *event;
    const char *runtime_directory;
    /* Each call needs a reply, sooner or later. */
    void (*on_call)(void *context, const Packet *packet, Caller caller);
    void *context;

    int listen_fd; /* not ours to close */
    pid_t pid;     /* 0: none runs */
    sd_event_source *exit, *restart;
    sd_event_source *channel; /* NULL: it is closed, and the two descriptors mean nothing */
    int channel_fd;
    int replies_fd; /* those that wait for room in the channel, or -1 */
} ServerProcess;

int spawn_start(ServerProcess *server, int listen_fd, Error *error);

/* The server is this program run anew, with SERVER_ARGUMENT and then the listener, the channel, the runtime
 * directory and the tree's root. main() passes those on, and exits with the result, which is an errno. */
#define SERVER_ARGUMENT "socket-server"
#define SERVER_ARGUMENT_COUNT 4
int spawn_server_main(char *const arguments[SERVER_ARGUMENT_COUNT]);

/* Its clients are hung up on. It can be started again. */
void spawn_stop(ServerProcess *server);

void spawn_reply(ServerProcess *server, const uint64_t *ids, size_t id_count, const char *text);
void spawn_refuse(ServerProcess *server, uint64_t id, int code, const char *message);

/* In a job's child: the server ends when root's end of the channel does, so no one else may hold it. */
void spawn_close_in_child(const ServerProcess *server);
