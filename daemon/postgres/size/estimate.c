/* Follows CalculateShmemSize() of PostgreSQL 10 to 19, term by term. The sizes of structures are those of a
 * 64-bit build; where one grew over the majors by too little to matter, the largest stands for all. Every
 * setting is held to PostgreSQL's range, which keeps each sum below 2^60. */
#include "postgres/size/estimate.h"

#include "base/size.h"

#define CLAMP(number, low, high) MIN(MAX(number, low), high)

enum {
    BUFFER_DESCRIPTOR = 64,
    BUFFER_LOOKUP_ENTRY = 24,
    CHECKPOINT_SORT_ITEM = 20,
    LOCK = 152,
    PROCLOCK = 64,
    PREDICATE_LOCK_TARGET = 32,
    PREDICATE_LOCK = 56,
    SERIALIZABLE_XACT = 168,
    SERIALIZABLE_XID = 16,
    RW_CONFLICT = 48,
    PGPROC = 888 + 16,           /* with its entries in the dense arrays */
    KNOWN_TRANSACTIONS = 65 * 5, /* what a hot standby remembers of one on its primary */
    SEMAPHORE = 128,
    SIGNAL_AND_QUEUE_SLOTS = 256, /* signals, invalidation, LISTEN, multixacts, B-tree vacuum, autovacuum */
    GLOBAL_TRANSACTION = 272,
    LOGICAL_WORKER = 144,
    REPLICATION_SLOT = 296,
    REPLICATION_ORIGIN = 64,
    WAL_SENDER = 112,
    SLRU_SLOT = 168, /* a padded lock, the page's state, and a share of its bank's lock */
    AIO_BACKEND = 328,
    AIO_HANDLE = 144,
    AIO_VECTOR = 16 + 8,
    URING_CONTEXT = 256,
};

/* What no setting changes: statistics, lightweight locks, the invalidation queue, control structures. */
#define FIXED_BYTES MiB(2)

/* A number that holds from some major version on. */
typedef struct {
    unsigned since;
    uint64_t value;
} Step;

static uint64_t step_for(unsigned version, const Step *steps)
{
    while (steps[1].since && steps[1].since <= version)
        steps++;
    return steps->value;
}

/* The steps go from the oldest version to the newest. */
#define BY_VERSION(version, ...) step_for(version, (const Step[]){ __VA_ARGS__, { 0, 0 } })

static uint64_t read_connections(Values *values)
{
    return value_count(values, "max_connections", 100, 1, PROCESSES_MAX);
}

uint64_t estimate_connections(const Settings *settings)
{
    Values values = values_of(settings, 0, NULL);
    return read_connections(&values);
}

static Counts read_counts(Values *values, const Words *extensions)
{
    unsigned version = values->version;
    Counts counts = { .buffers = value_shared_buffers(values) };
    uint64_t connections = read_connections(values);
    uint64_t prepared_if_unset = words_have(extensions, "citus") ? 2 * connections : 0;

    counts.workers = value_count(values, "max_worker_processes", 8, 0, PROCESSES_MAX);
    counts.backends = counts.workers + connections;
    counts.backends += version >= 18 ? value_count(values, "autovacuum_worker_slots", 16, 1, PROCESSES_MAX)
                                     : value_count(values, "autovacuum_max_workers", 3, 1, PROCESSES_MAX);
    counts.backends += version >= 17 ? 2 : 1; /* the autovacuum launcher, and the slot sync worker */
    if (version >= 12)
        counts.backends += value_count(values, "max_wal_senders", 10, 0, PROCESSES_MAX);
    counts.processes = counts.backends + BY_VERSION(version, { 10, 4 }, { 14, 5 }, { 17, 6 }, { 18, 38 });
    counts.prepared = value_count(values, "max_prepared_transactions", prepared_if_unset, 0, PROCESSES_MAX);
    counts.query_bytes = value_size(values, "track_activity_query_size", version >= 11 ? 1 : 0, 1024, 100,
                                    version >= 13 ? 1048576 : 102400);
    return counts;
}

static void check_backends(Values *values, const Counts *counts)
{
    static const char *const names[] = { "max_connections", "max_worker_processes", "max_wal_senders",
                                         "autovacuum_worker_slots", "autovacuum_max_workers" };

    if (counts->backends > PROCESSES_MAX)
        FOR_EACH(name, names, ARRAY_SIZE(names))
            value_refuse(values, *name,
                         "makes over %d connections, workers and WAL senders; lower one of them",
                         PROCESSES_MAX);
}

static uint64_t buffer_bytes(unsigned version, const Counts *counts)
{
    uint64_t io_lock = version >= 14 ? 16 : 32;
    uint64_t sync_request = BY_VERSION(version, { 10, 20 }, { 12, 24 }, { 17, 32 });

    return counts->buffers *
               (BLOCK_BYTES + BUFFER_DESCRIPTOR + io_lock + CHECKPOINT_SORT_ITEM + sync_request) +
           hash_table_bytes(counts->buffers + 128, BUFFER_LOOKUP_ENTRY);
}

/* Two holders are expected for each locked object, and before 19 a tenth is added for safety. */
static uint64_t lock_table_bytes(unsigned version, uint64_t objects, uint64_t object_bytes,
                                 uint64_t holder_bytes)
{
    uint64_t bytes = hash_table_bytes(objects, object_bytes) + hash_table_bytes(2 * objects, holder_bytes);
    return bytes + bytes / (version >= 19 ? 100 : 10);
}

static uint64_t lock_bytes(Values *values, const Counts *counts)
{
    uint64_t locks =
        value_count(values, "max_locks_per_transaction", values->version >= 19 ? 128 : 64, 10, INT32_MAX);
    uint64_t bytes =
        lock_table_bytes(values->version, locks * (counts->backends + counts->prepared), LOCK, PROCLOCK);

    if (values->version >= 18) {
        uint64_t fast_path_groups = CLAMP(power_of_two_from(locks) / 16, 1, 1024);
        bytes += (counts->processes + counts->prepared) * fast_path_groups * (8 + 16 * 4);
    }
    return bytes;
}

static uint64_t predicate_lock_bytes(Values *values, const Counts *counts)
{
    uint64_t locks = value_count(values, "max_pred_locks_per_transaction", 64, 10, INT32_MAX);
    uint64_t owners = counts->backends + counts->prepared, transactions = 10 * owners;

    /* Before 16 each transaction is wrapped in list links, which come to the same size. */
    return lock_table_bytes(values->version, locks * owners, PREDICATE_LOCK_TARGET, PREDICATE_LOCK) +
           transactions * (SERIALIZABLE_XACT + 5 * RW_CONFLICT) +
           hash_table_bytes(transactions, SERIALIZABLE_XID);
}

static uint64_t process_bytes(Values *values, const Counts *counts)
{
    uint64_t known = value_boolean(values, "hot_standby", true) ? KNOWN_TRANSACTIONS : 0;
    uint64_t worker_slot = BY_VERSION(values->version, { 10, 368 }, { 11, 560 }, { 17, 1488 });

    return (counts->processes + counts->prepared) * (PGPROC + known) +
           counts->processes * (SEMAPHORE + SIGNAL_AND_QUEUE_SLOTS) + counts->prepared * GLOBAL_TRANSACTION +
           counts->workers * worker_slot;
}

/* A row of pg_stat_activity, with two names and the SSL and GSS details. Before 17 there is one for each
 * kind of auxiliary process, and there are more kinds than ever run at once. */
static uint64_t backend_status_bytes(unsigned version, const Counts *counts)
{
    uint64_t kinds = BY_VERSION(version, { 10, 7 }, { 14, 8 }, { 15, 6 });
    uint64_t rows = version >= 17 ? counts->processes : counts->backends + kinds;
    uint64_t row_bytes = version >= 12 ? 440 + 128 + 328 + 67 : 328 + 128 + 200;

    return rows * (row_bytes + counts->query_bytes);
}

static uint64_t wal_bytes(Values *values, const Counts *counts, uint64_t wal_segment_bytes)
{
    int64_t set = value_size(values, "wal_buffers", BLOCK_BYTES, -1, -1, INT32_MAX / BLOCK_BYTES);
    uint64_t automatic = MAX(MIN(counts->buffers / 32, wal_segment_bytes / BLOCK_BYTES), 8);

    return (set < 0 ? automatic : (uint64_t)MAX(set, 4)) * (BLOCK_BYTES + 8);
}

static uint64_t replication_bytes(Values *values)
{
    uint64_t slots = value_count(values, "max_replication_slots", 10, 0, PROCESSES_MAX), origins = slots;
    uint64_t senders = value_count(values, "max_wal_senders", 10, 0, PROCESSES_MAX);
    uint64_t workers = value_count(values, "max_logical_replication_workers", 4, 0, PROCESSES_MAX);

    if (values->version >= 18)
        origins = value_count(values, "max_active_replication_origins", 10, 0, PROCESSES_MAX);
    if (values->version >= 19)
        slots += value_count(values, "max_repack_replication_slots", 5, 0, PROCESSES_MAX);
    return slots * REPLICATION_SLOT + origins * REPLICATION_ORIGIN + senders * WAL_SENDER +
           workers * LOGICAL_WORKER;
}

/* A default of 0 means "by shared_buffers". */
static uint64_t slru_pages(Values *values, const Counts *counts, const char *name, int64_t fallback)
{
    uint64_t pages = value_size(values, name, BLOCK_BYTES, fallback, fallback ? 16 : 0, 131072);

    if (pages % 16)
        value_refuse(values, name, "is not a whole number of banks; write a multiple of 128kB");
    return pages ? pages : CLAMP(counts->buffers / 512 / 16 * 16, 16, 1024);
}

static uint64_t slru_bytes(Values *values, const Counts *counts)
{
    uint64_t status_pages, pages;

    if (values->version >= 17) {
        status_pages = slru_pages(values, counts, "transaction_buffers", 0);
        status_pages = MIN(status_pages, 65536); /* enough for every transaction ID */
        pages = slru_pages(values, counts, "commit_timestamp_buffers", 0);
        pages += slru_pages(values, counts, "subtransaction_buffers", 0);
        pages += slru_pages(values, counts, "multixact_offset_buffers", 16);
        pages += slru_pages(values, counts, "multixact_member_buffers", 32);
        pages += slru_pages(values, counts, "notify_buffers", 16);
        pages += slru_pages(values, counts, "serializable_buffers", 32);
    } else {
        status_pages = CLAMP(counts->buffers / 512, 4, 128);
        pages = values->version >= 15 ? CLAMP(counts->buffers / 256, 4, 256) : 16; /* commit timestamps */
        pages += 32 + 8 + 16 + 8 + 16;                                             /* the five others above */
    }
    /* A page of transaction status comes with as many bytes of WAL positions. */
    return (status_pages + pages) * (BLOCK_BYTES + SLRU_SLOT) + status_pages * BLOCK_BYTES;
}

/* Where the kernel and liburing allow it, each process's submission and completion rings are in the segment.
 */
static uint64_t uring_bytes(uint64_t concurrency)
{
    uint64_t entries = power_of_two_from(concurrency), page_bytes = sysconf(_SC_PAGESIZE);
    return URING_CONTEXT + round_up(entries * 64, page_bytes) + round_up(320 + entries * 36, page_bytes);
}

static uint64_t asynchronous_io_bytes(Values *values, const Counts *counts)
{
    static const Choice methods[] = { { "worker", false }, { "sync", false }, { "io_uring", true }, { 0 } };
    int64_t set = value_size(values, "io_max_concurrency", 0, -1, -1, 1024);
    uint64_t concurrency = set > 0 ? (uint64_t)set : CLAMP(counts->buffers / counts->processes, 1, 64);
    uint64_t vectors = value_size(values, "io_max_combine_limit", BLOCK_BYTES, 16, 1, 128);
    uint64_t bytes = counts->processes * (AIO_BACKEND + concurrency * (AIO_HANDLE + vectors * AIO_VECTOR));

    if (set == 0)
        value_refuse(values, "io_max_concurrency", "allows no I/O; write -1, or from 1 to 1024");
    if (value_choice(values, "io_method", false, methods, "worker, io_uring or sync"))
        bytes += (counts->processes - 32) * uring_bytes(concurrency); /* the 32 I/O workers have no ring */
    return bytes;
}

/* All but the buffers and the extensions. */
typedef struct {
    uint64_t bytes, largest_bytes;
    const char *largest;
} Rest;

static void add_part(Rest *rest, const char *what, uint64_t bytes)
{
    rest->bytes += bytes;
    if (bytes <= rest->largest_bytes)
        return;
    rest->largest_bytes = bytes;
    rest->largest = what;
}

static Rest rest_of_segment(Values *values, const Counts *counts, uint64_t wal_segment_bytes)
{
    Rest rest = { 0 };

    add_part(&rest, "structures of a fixed size", FIXED_BYTES);
    add_part(&rest, "the processes (max_connections)", process_bytes(values, counts));
    add_part(&rest, "the backends' status (max_connections, track_activity_query_size)",
             backend_status_bytes(values->version, counts));
    add_part(&rest, "locks (max_connections, max_locks_per_transaction)", lock_bytes(values, counts));
    add_part(&rest, "predicate locks (max_connections, max_pred_locks_per_transaction)",
             predicate_lock_bytes(values, counts));
    add_part(&rest, "the WAL's buffers (wal_buffers)", wal_bytes(values, counts, wal_segment_bytes));
    add_part(&rest, "replication (max_replication_slots, max_wal_senders)", replication_bytes(values));
    add_part(&rest, "the transaction caches (transaction_buffers and its like)", slru_bytes(values, counts));
    if (values->version >= 14)
        add_part(&rest, "dynamic shared memory (min_dynamic_shared_memory)",
                 MiB(value_size(values, "min_dynamic_shared_memory", MiB(1), 0, 0, INT32_MAX)));
    if (values->version >= 18)
        add_part(&rest, "asynchronous I/O (max_connections, io_max_concurrency)",
                 asynchronous_io_bytes(values, counts));
    return rest;
}

static void warn_of_version(Estimate *estimate, unsigned version, uint64_t margin_bytes)
{
    size_t length = strlen(estimate->warning);

    text_print(estimate->warning + length, sizeof estimate->warning - length,
               "%sPostgreSQL %u is newer than any that hugekeep knows, so it is estimated as %d with %s more",
               length ? "; " : "", version, VERSION_NEWEST, SIZE(margin_bytes));
}

int estimate_segment(const Settings *settings, unsigned version, uint64_t wal_segment_bytes, Estimate *ret,
                     Error *error)
{
    Values values = values_of(settings, version, error);
    CLEANUP(words_free) Words extensions = { 0 };
    Estimate estimate = { 0 };

    extensions_preloaded(&values, &extensions);
    Counts counts = read_counts(&values, &extensions);
    check_backends(&values, &counts);
    if (values.result < 0)
        return values.result;

    Rest rest = rest_of_segment(&values, &counts, wal_segment_bytes ? wal_segment_bytes : MiB(16));
    uint64_t bytes = buffer_bytes(values.version, &counts) + rest.bytes;
    estimate.largest_rest = rest.largest;
    if (values.result < 0)
        return values.result;

    extensions_estimate(&extensions, &values, &counts, &estimate);
    /* One release has doubled the lock table, and another has added a third to an extension's entries. */
    if (values.version > VERSION_NEWEST) {
        uint64_t margin_bytes = rest.bytes + estimate.extension_bytes / 2 + bytes / 100;
        bytes += margin_bytes;
        warn_of_version(&estimate, values.version, margin_bytes);
    }
    estimate.segment_bytes = round_up(bytes + estimate.extension_bytes, BLOCK_BYTES);
    *ret = estimate;
    return 0;
}
