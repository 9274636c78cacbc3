/* The shared memory of the extensions that the estimate knows. Where an extension's releases differ, the
 * larger need counts. */
#include "base/size.h"
#include "postgres/size/estimate.h"

#define UNKNOWN_BYTES MiB(64)
#define LIBRARIES_MAX 256

/* What the size of an extension may depend on. */
typedef struct {
    Values *values;
    const Counts *counts;
} Server;

static uint64_t statements_max(Server server)
{
    return value_count(server.values, "pg_stat_statements.max", 5000, 100, INT32_MAX);
}

static uint64_t pg_stat_statements(Server server)
{
    static const uint64_t entry_bytes[] = {
        200, 200, 200, 272, 280, 360, 360, 408, 432, 448
    }; /* from 10 on */
    size_t major = MIN(size_sub(server.values->version, 10), ARRAY_SIZE(entry_bytes) - 1);

    return hash_table_bytes(statements_max(server), entry_bytes[major]);
}

static uint64_t pg_stat_kcache(Server server)
{
    return hash_table_bytes(statements_max(server), 264) + server.counts->backends * 8;
}

static uint64_t pg_stat_monitor(Server server)
{
    uint64_t entries_bytes =
        MiB(value_size(server.values, "pg_stat_monitor.pgsm_max", MiB(1), 256, 10, 10240));
    uint64_t texts_bytes =
        MiB(value_size(server.values, "pg_stat_monitor.pgsm_query_shared_buffer", MiB(1), 20, 1, 10000));

    /* It divides the memory into entries of over 2kB, and the hash table's own needs come on top. */
    return hash_table_bytes(entries_bytes / KiB(2), KiB(2)) + texts_bytes;
}

static uint64_t pg_qualstats(Server server)
{
    uint64_t entries = value_count(server.values, "pg_qualstats.max", 1000, 100, INT32_MAX);
    bool names = value_boolean(server.values, "pg_qualstats.resolve_oids", false);
    bool texts = value_boolean(server.values, "pg_qualstats.track_constants", true);

    return hash_table_bytes(entries, names ? 248 + 7 * 64 : 248) + server.counts->backends +
           (texts ? hash_table_bytes(entries, 16 + server.counts->query_bytes) : 0);
}

static uint64_t pg_wait_sampling(Server server)
{
    return KiB(20) + server.counts->processes * 8;
}

/* Its profiler was rewritten, with another setting. Which release is installed is not known. */
static uint64_t plpgsql_check(Server server)
{
    uint64_t chunks =
        value_count(server.values, "plpgsql_check.profiler_max_shared_chunks", 15000, 50, 100000);
    uint64_t older = hash_table_bytes(MAX(chunks, 15000), 1952); /* some releases ignore the setting */
    uint64_t newer =
        KiB(value_size(server.values, "plpgsql_check.max_stats_size", KiB(1), 20480, 64, 204800)) +
        2 * hash_table_bytes(20000, 72);

    return MAX(older, newer);
}

static uint64_t plprofiler(Server server)
{
    uint64_t lines = value_count(server.values, "plprofiler.max_lines", 200000, 200000, INT32_MAX);
    uint64_t functions = value_count(server.values, "plprofiler.max_functions", 2000, 2000, INT32_MAX);
    uint64_t graphs = value_count(server.values, "plprofiler.max_callgraphs", 20000, 20000, INT32_MAX);

    return lines * 24 + hash_table_bytes(functions, 24) + hash_table_bytes(graphs, 840);
}

static uint64_t pglogical(Server server)
{
    return server.counts->workers * 256;
}

static uint64_t timescaledb(Server server)
{
    (void)server;
    return MiB(1); /* counts of 10000 functions' calls, and a few small tables */
}

/* The prepared transactions that it turns on are counted with the server's. */
static uint64_t citus(Server server)
{
    uint64_t statements = value_count(server.values, "citus.stat_statements_max", 50000, 1000, 10000000);
    uint64_t nodes = value_count(server.values, "citus.max_worker_nodes_tracked", 2048, 1024, INT32_MAX);

    return hash_table_bytes(statements, 112) + hash_table_bytes(nodes, 272) +
           hash_table_bytes(server.counts->workers, 24) + KiB(256) +
           (server.counts->processes + server.counts->prepared) * 256;
}

typedef struct {
    const char *name;
    uint64_t (*bytes)(Server server); /* NULL if it asks for a few bytes at most */
} Extension;

static const Extension extensions[] = {
    { "auth_delay", NULL },
    { "auto_explain", NULL },
    { "basebackup_to_shell", NULL },
    { "basic_archive", NULL },
    { "citus", citus },
    { "passwordcheck", NULL },
    { "pg_cron", NULL },
    { "pg_partman_bgw", NULL },
    { "pg_prewarm", NULL },
    { "pg_qualstats", pg_qualstats },
    { "pg_stat_kcache", pg_stat_kcache },
    { "pg_stat_monitor", pg_stat_monitor },
    { "pg_stat_statements", pg_stat_statements },
    { "pg_wait_sampling", pg_wait_sampling },
    { "pgaudit", NULL },
    { "pglogical", pglogical },
    { "plpgsql", NULL },
    { "plpgsql_check", plpgsql_check },
    { "plprofiler", plprofiler },
    { "repmgr", NULL },
    { "timescaledb", timescaledb },
};

static const Extension *extension_find(const char *name)
{
    FOR_EACH(extension, extensions, ARRAY_SIZE(extensions))
        if (text_equal(extension->name, name))
            return extension;
    return NULL;
}

void extensions_preloaded(Values *values, Words *names)
{
    CLEANUP(words_free) Words libraries = { 0 };

    value_list(values, "shared_preload_libraries", &libraries);
    if (libraries.count > LIBRARIES_MAX) {
        value_refuse(values, "shared_preload_libraries", "names over %d libraries; name each once",
                     LIBRARIES_MAX);
        return;
    }
    FOR_EACH_IN(library, libraries) {
        char *name = basename(*library);
        if (text_ends_with(name, ".so"))
            name[strlen(name) - 3] = '\0';
        if (!words_have(names, name))
            words_add(names, name);
    }
}

void extensions_estimate(const Words *names, const Values *values, const Counts *counts, Estimate *estimate)
{
    /* PostgreSQL only warns of an extension's bad setting, and takes the default. */
    Values lenient = values_of(values->settings, values->version, NULL);
    char unknown[256] = "";
    size_t unknown_count = 0;

    for (size_t i = 0; i < names->count; i++) {
        const Extension *extension = extension_find(names->items[i]);
        size_t length = strlen(unknown);

        if (extension) {
            estimate->extension_bytes +=
                extension->bytes ? extension->bytes((Server){ &lenient, counts }) : 0;
            continue;
        }
        estimate->extension_bytes += UNKNOWN_BYTES;
        if (!text_print(unknown + length, sizeof unknown - length, "%s%s", unknown_count++ ? ", " : "",
                        names->items[i]))
            memcpy(unknown + sizeof unknown - sizeof "...", "...", sizeof "...");
    }
    if (unknown_count)
        PRINT(estimate->warning,
              "the shared memory of the preloaded library \"%s\" is not known, so the estimate allows %s%s; "
              "if its manual says that it takes more, set `extension_overhead` to the excess, in the "
              "cluster's section of hugekeep.conf",
              unknown, SIZE(UNKNOWN_BYTES), unknown_count > 1 ? " for each" : "");
}
