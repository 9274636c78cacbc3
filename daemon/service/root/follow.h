/* Tells when the plan is due again: a second after a change in the clusters' files, at once for a lowered
 * pool or a used allowance, when idle pages are to go back, and for everything else at a slow tick. The first
 * two get an allowance before any look. Backs off from a fight with another tool. */
#pragma once

#include "service/root/pool_watch.h"
#include "service/root/queue.h"
#include "service/root/result.h"
#include "service/root/watches.h"

typedef struct {
    void *context;
    void (*on_due)(void *context, Task task);
    void (*on_tick)(void *context); /* for other chores, so that they cost no wake-up of their own */
} FollowHooks;

typedef struct {
    FollowHooks hooks;
    Watches watches;
    PoolWatch pools;
    bool has_told_change;  /* since the daemon's own last job began */
    uint64_t renewed_usec; /* when the daemon's own last job began, with fresh watches */
    sd_event_source *settle, *return_due;
    uint64_t fingerprint; /* of what inotify cannot see, at that time */
    bool pending;         /* the next tick is to plan, whatever it sees */
    unsigned repairs;
    uint64_t calm_at_usec, backoff_until_usec;
} Follow;

int follow_init(Follow *follow, sd_event *event, FollowHooks hooks);
void follow_free(Follow *follow);

void follow_before_job(Follow *follow, const Job *job);
void follow_after_job(Follow *follow, const Job *job, const JobResult *result);

bool follow_is_backing_off(const Follow *follow);
void follow_end_backoff(Follow *follow);
