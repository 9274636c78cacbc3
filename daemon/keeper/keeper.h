/* The keeper's work, one call a command: gather, plan, and for some write. */
#pragma once

#include <signal.h>

#include "keeper/request.h"
#include "keeper/state.h"

typedef enum {
    NOTICE_PROGRESS, /* a pool is growing: `pages` of `target` */
    NOTICE_STEP,     /* what one step against a short growth gained */
    NOTICE_RESULT,   /* a change, a cluster's lot or a warning; the returned JSON has these too */
} NoticeKind;

typedef struct {
    NoticeKind kind;
    int level; /* syslog's */
    const char *text;
    const char *cluster; /* or NULL */
    uint64_t page_bytes, pages, target;
} Notice;

typedef struct {
    Kernel *kernel;
    const Config *config;
    const char *config_error; /* why `config` is the last good one, or NULL */
    Places places;
    void (*notify)(const Notice *notice); /* or NULL */
    const volatile sig_atomic_t *stop;    /* ends growth early; or NULL */
    const int *watch_fd;                  /* see SizeQuery */
    bool is_daemon;
    bool backing_off;
} Keeper;

/* `plan`'s flags. Unset is NULL or 0. */
typedef struct {
    const char *data_directory, *conf, *binary;
    Words what_if;
    unsigned version;
    bool estimate;
    uint64_t memory_bytes;
} Focus;

/* Whether it names one cluster, in place of discovery. */
bool focus_is_pointed(const Focus *focus);

typedef enum {
    APPLY_ASKED,   /* the whole plan */
    APPLY_STARTUP, /* the whole plan at boot, else gently */
    APPLY_FOLLOW,  /* gently, as far as `follow` and backing off allow */
} ApplyCause;

/* What the daemon needs to know after an apply. */
typedef struct {
    bool repaired; /* something else had changed a pool or a setting */
    bool pending;  /* time alone can change the plan */
} Aftermath;

/* All return 0 with the JSON of docs/socket.md, or a negative errno: -EINVAL for a request or config that
 * cannot be right, -ESRCH for an unknown cluster, -EPERM. A shortfall or a refused write is in the JSON. */
int keeper_plan(const Keeper *keeper, const Focus *focus, json_t **ret, Error *error);
int keeper_apply(const Keeper *keeper, ApplyCause cause, Aftermath *ret_aftermath, json_t **ret,
                 Error *error);
int keeper_release(const Keeper *keeper, const char *only_cluster, json_t **ret, Error *error);
int keeper_status(const Keeper *keeper, json_t **ret, Error *error);
int keeper_ask(const Keeper *keeper, const Request *request, json_t **ret, Error *error);
int keeper_reserve(const Keeper *keeper, const Request *request, Aftermath *ret_aftermath, json_t **ret,
                   Error *error);

/* Changes when something that the plan depends on, and that inotify cannot see, has changed. Cheap. */
uint64_t keeper_fingerprint(Kernel *kernel);
