/* From one service's files to the cluster that it starts, with which binary and which options. */
#pragma once

#include "init/variables.h"
#include "postgres/find/location.h"

/* What its files say. That is its user's word. Unknown is "". */
typedef struct {
    bool is_no_server; /* on a closer look */
    bool asks;
    char data_directory[PATH_BYTES], conf[PATH_BYTES], binary[PATH_BYTES];
    Launch launch;
    Reason problem; /* with one, `data_directory` is a guess, and there is no more than that */
} Start;

typedef struct {
    Service service;
    Start start;
} Starter;

/* A Child's `run`, for a zeroed Start and a ServiceQuery. It begins as root, and goes on as the reader. */
void start_read(void *start, const void *query);

/* After that, with the Child's `error`. */
void start_sanitize(Start *start, int error);
