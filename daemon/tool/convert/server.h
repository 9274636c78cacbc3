/* A running postmaster, held by descriptors, so that a process which gets its pid later is never hit. */
#pragma once

#include "report/report.h"

/* What works where a conversion cannot. */
#define POOL_REMEDY "A restart after `hugekeep apply` puts the server on the pool"

typedef struct {
    pid_t pid;
    int pidfd;
    int memory_fd; /* -1 where ptrace is restricted */
} Server;

#define SERVER_NONE ((Server){ .pidfd = -1, .memory_fd = -1 })

/* Also proves that the kernel lets us collapse its memory. `ret` needs server_close() whatever the result. */
int server_open(const ClusterReport *cluster, Server *ret, Error *error);
void server_close(Server *server);

bool server_is_alive(const Server *server);

/* Has the postmaster map the page at that address. It should exist, since a hole would be filled. */
void server_map_page(const Server *server, uint64_t address);

/* MADV_COLLAPSE, with the errors of madvise(2). */
int server_collapse(const Server *server, uint64_t address, uint64_t bytes);
