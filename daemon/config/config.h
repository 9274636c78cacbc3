/* hugekeep.conf and its drop-ins, read into one Config. load.c finds the files, syntax.c takes their lines
 * apart, config.c has the table of keys, and value.c parses the values.
 *
 * To add a key:
 *   1. give it a member: in Policy (plan/policy.h) for [pool] and [kernel], or in a structure below;
 *   2. add a row to KEYS in config.c, and if the member is on the heap, a line to config_free();
 *      for a [cluster] key, amend() in postgres/find/sections.c says which of two sections wins;
 *   3. describe it in docs/hugekeep.conf.5.scd and conf/hugekeep.conf, and test it in
 *      tests/unit/config_test.c. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "plan/policy.h"
#include "plan/source.h"

#define SECTION_NAME_BYTES_MAX (PATH_BYTES - 1)
#define SECTIONS_MAX 1024 /* of each kind */

/* Strings are NULL where the key is absent or empty. */
typedef struct {
    char *name;  /* NULL for the keys before any section */
    char *place; /* "file:line" of its first line */
    char *data_directory;
    char *postgresql_conf;
    char *postgres;
    char *user; /* a name or a uid; looked up when it is used */
    Words options;
    uint64_t shared_buffers_bytes;
    char *shared_buffers_place;
    uint64_t extension_overhead_bytes;
    int priority;
    bool enabled;
} ClusterConfig;

typedef struct {
    char *name;
    char *place;
    uint64_t size_bytes;
    char *size_place;
    uint64_t page_bytes; /* 0: the kernel's default */
} ReserveConfig;

typedef struct {
    char *path;
    char *text;
    size_t bytes;
} ConfigSource;

typedef struct {
    Policy policy;
    bool discovery;
    Words users; /* names or uids */
    ClusterConfig *clusters;
    size_t cluster_count;
    ReserveConfig *reserves;
    size_t reserve_count;
    ConfigSource *sources; /* what was read, in order: enough to build this config again */
    size_t source_count;
    uint64_t read_usec; /* when its reading began */
} Config;

/* The defaults. */
void config_init(Config *config);

/* Lays one file's text over the config and adds it to `sources`. */
int config_add_source(Config *config, const char *path, const char *text, size_t bytes, Error *error);

/* The checks that need all files, such as a [reserve] with no size. */
int config_finish(Config *config, Error *error);

/* All three steps: for `only_file`, or if that is NULL for the standard files of the tree.
 * `ret` needs config_free() whatever the result. */
int config_load(const char *only_file, Config *ret, Error *error);

void config_free(Config *config);

/* The [reserve] sections, as consumers. */
Source *reserve_source(const Config *config);

/* People give Patroni's config where PostgreSQL's or hugekeep's is wanted. This is for a text that has been
 * refused, to say why in better words. */
bool text_is_patroni_config(const char *text);

/* A size or a share of RAM, as max_memory takes it: "24GB" or "75%". False for anything else. */
bool config_parse_amount(const char *text, Amount *ret);
