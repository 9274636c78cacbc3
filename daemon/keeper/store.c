#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "keeper/keeper.h"
#include "keeper/lock.h"
#include "keeper/store.h"
#include "report/json.h"

int json_file_load(const char *path, json_t **ret)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;

    int r = file_read_up_to(path, SIZE_MAX, &text, &bytes);
    if (r < 0)
        return r == -ENOTSUP || r == -EISDIR ? -EBADMSG : r;

    json_auto_t *root = json_loadb(text, bytes, 0, NULL);
    uint64_t version = json_count_at(root, "version");
    if (version != FORMAT_VERSION)
        return version ? -EPROTONOSUPPORT : -EBADMSG;
    *ret = TAKE(root, NULL);
    return 0;
}

int json_file_save(const char *directory, const char *name, const json_t *root, mode_t mode, bool durable)
{
    Path path = path_format("%s/%s", directory, name);
    json_auto_t *old = NULL;

    int r = json_file_load(path.text, &old);
    if (json_equal(old, root))
        return 0;
    if (r == -EPROTONOSUPPORT || r == -EBADMSG)
        rename(path.text, PATH("%s.unread", path.text));

    AUTO_FREE char *text = must(json_dumps(root, JSON_INDENT(1) | JSON_ENSURE_ASCII));
    r = directory_create(directory, 0755);
    return r < 0 ? r : file_replace(path.text, text, mode, durable);
}

#define NAME "hugekeep-account"

int account_copy_create(void)
{
    return memfd_create(NAME, MFD_CLOEXEC);
}

static bool is_the_copy(const char *link)
{
    char target[64] = "";

    return readlink(link, target, sizeof target - 1) > 0 && text_equal(target, "/memfd:" NAME " (deleted)");
}

int account_copy_open(pid_t daemon)
{
    CLEANUP(words_free) Words links = { 0 };

    tree_glob(&links, PATH("/proc/%d/fd/*", daemon));
    FOR_EACH_IN(link, links) {
        AUTO_CLOSE int fd = is_the_copy(*link) ? open(*link, O_RDWR | O_CLOEXEC) : -1;
        /* Once more, since the daemon may have exited and left its pid to another process. */
        if (fd >= 0 && is_the_copy(PATH("/proc/self/fd/%d", fd)))
            return TAKE(fd, -1);
    }
    return -1;
}

json_t *account_copy_load(int fd)
{
    /* By its path, since the daemon's jobs share the descriptor's offset. */
    return json_load_file(PATH("/proc/self/fd/%d", fd), 0, NULL);
}

void account_copy_save(int fd, const json_t *account)
{
    json_dump_file(account, PATH("/proc/self/fd/%d", fd), JSON_COMPACT);
}

#define STATE_FILE "state.json"
#define LOCK_WAIT_USEC SECONDS(60)

static const char *const KNOB_KEYS[KNOB_COUNT] = { "thp", "shm_group", "thp_shmem" };

static int take_lock(Store *store, Lock lock, Error *error)
{
    FileStore *files = (FileStore *)store;

    files->lock_fds[lock] =
        lock_take(files->places.runtime_directory, lock == LOCK_POOLS ? POOLS_LOCK : ACCOUNT_LOCK,
                  now_usec() + LOCK_WAIT_USEC, error);
    return MIN(files->lock_fds[lock], 0);
}

static void drop_lock(Store *store, Lock lock)
{
    close_descriptor(&((FileStore *)store)->lock_fds[lock]);
}

static json_t *load_file(const char *directory, const char *name, Reasons *problems)
{
    Path path = path_format("%s/%s", directory, name);
    json_t *root = NULL;

    int r = json_file_load(path.text, &root);
    if (r == 0 || r == -ENOENT || !problems)
        return root;

    const char *cause = strerror(-r), *remedy = "Let every user read it, or run this as root.";
    if (r == -EBADMSG || r == -EPROTONOSUPPORT) {
        cause = r == -EBADMSG ? "damaged" : "written by a later release";
        remedy = "Run " RUN_APPLY ", which sets it aside and writes a new one.";
    }
    *ADD_TO(*problems) =
        reason_make(REASON_UNREADABLE, remedy, "%s: %s; going on without it", path.text, cause);
    return NULL;
}

static Record *find_record(const State *state, const Identity *identity)
{
    FOR_EACH_IN(record, state->records)
        if (record->identity.kind == identity->kind && text_equal(record->identity.name, identity->name))
            return record;
    return NULL;
}

/* Format 1 lets an account leave out what later releases have added. */
static uint64_t count_or(const json_t *object, const char *key, uint64_t otherwise)
{
    return json_object_get(object, key) ? json_count_at(object, key) : otherwise;
}

static Ledger ledger_from_json(const json_t *pool)
{
    const json_t *allowance = json_object_get(pool, "allowance");
    uint64_t ceiling = json_count_at(pool, "ceiling"), most = json_count_at(allowance, "most");

    return (Ledger){
        .known = pool != NULL,
        .baseline = json_count_at(pool, "baseline"),
        .floor = count_or(pool, "floor", json_count_at(pool, "baseline")),
        .ceiling = ceiling,
        .others = json_count_at(pool, "others"),
        .accepted = json_count_at(pool, "neighbours"),
        .let_in = json_count_at(pool, "let_in"),
        .taken = json_count_at(pool, "taken"),
        .gained = json_count_at(pool, "gained"),
        .allowance = { json_count_at(allowance, "theirs"), json_count_at(allowance, "least"), most,
                       count_or(allowance, "opened", most), json_true_at(allowance, "opens_at_change"),
                       json_true_at(allowance, "refused") },
    };
}

static json_t *ledger_to_json(const Ledger *ledger, uint64_t in_use)
{
    const AllowanceLedger *ours = &ledger->allowance;
    json_t *allowance =
        json_pack("{so so so so sb sb}", "theirs", json_count(ours->theirs), "least", json_count(ours->least),
                  "most", json_count(ours->most), "opened", json_count(ours->opened), "opens_at_change",
                  ours->opens_at_change, "refused", ours->is_refused);

    return json_pack("{so so so so so so so so so so}", "baseline", json_count(ledger->baseline), "floor",
                     json_count(ledger->floor), "ceiling", json_count(ledger->ceiling), "in_use",
                     json_count(in_use), "others", json_count(ledger->others), "neighbours",
                     json_count(ledger->accepted), "let_in", json_count(ledger->let_in), "taken",
                     json_count(ledger->taken), "gained", json_count(ledger->gained), "allowance", allowance);
}

static void read_account(const Host *host, const json_t *account, State *state)
{
    json_t *object;
    size_t index;

    state->has_account = true;
    state->changed_usec = json_count_at(account, "changed_usec");
    state->applied_usec = json_count_at(account, "applied_usec");
    json_array_foreach(json_object_get(account, "records"), index, object)
        *ADD_TO(state->records) = record_from_json(host, object);
    for (size_t p = 0; p < host->pool_count; p++) {
        const json_t *pool =
            json_object_get(json_object_get(account, "pools"), SIZE(host->pools[p].page_bytes));
        state->ledgers[p] = ledger_from_json(pool);
        state->in_use.in[p] = json_count_at(pool, "in_use");
    }
    for (Knob knob = 0; knob < KNOB_COUNT; knob++) {
        const json_t *history = json_object_get(account, KNOB_KEYS[knob]);
        SET(state->knobs[knob].original.text, json_string_at(history, "original"));
        SET(state->knobs[knob].written.text, json_string_at(history, "written"));
    }
}

/* Adds what the account does not have. */
static void read_lasting(const Host *host, const json_t *lasting, State *state)
{
    bool is_earlier_boot = !text_equal(json_string_at(lasting, "boot_id"), host->boot_id);
    size_t index, in_account = state->records.count;
    json_t *object;

    json_array_foreach(json_object_get(lasting, "clusters"), index, object) {
        Record read = record_from_json(host, object);
        const Record *known = find_record(state, &read.identity);
        if (is_earlier_boot)
            read.ran_last_boot = TAKE(read.ran, false);
        if (!known || known >= state->records.items + in_account)
            *ADD_TO(state->records) = read;
    }
    json_array_foreach(json_object_get(lasting, "promises"), index, object) {
        Record read = record_from_json(host, object), *known = find_record(state, &read.identity);
        if (!known && read.identity.kind == CONSUMER_RESERVE)
            *ADD_TO(state->records) = read;
        else if (known && known >= state->records.items + in_account)
            known->promised = read.promised;
    }
}

static bool is_of_this_boot(const json_t *file, const Host *host)
{
    return text_equal(json_string_at(file, "boot_id"), host->boot_id);
}

static json_t *load_account(const FileStore *files, Reasons *problems)
{
    if (files->copy_fd < 0)
        return load_file(files->places.runtime_directory, ACCOUNT_FILE, problems);

    json_t *account = load_file(files->places.runtime_directory, ACCOUNT_FILE, NULL);
    if (!account)
        account = account_copy_load(files->copy_fd);
    return account ? account : load_file(files->places.runtime_directory, ACCOUNT_FILE, problems);
}

/* state.json is of this boot, so there was an account. */
static void note_lost_account(const Places *places, const Host *host, Reasons *problems)
{
    Path path = path_format("%s/" ACCOUNT_FILE, places->runtime_directory);
    bool has_allowed = false;

    FOR_EACH(pool, host->pools, host->pool_count)
        has_allowed |= pool->overcommit > 0;
    if (problems && has_allowed && !file_exists(path.text))
        *ADD_TO(*problems) = reason_make(
            REASON_UNREADABLE,
            "Set nr_overcommit_hugepages back to 0 unless it is yours. Then run " RUN_APPLY ".",
            "%s was deleted, so the pools and nr_overcommit_hugepages now count as set by hand", path.text);
}

static State load(Store *store, const Host *host, Reasons *problems)
{
    const Places *places = &((FileStore *)store)->places;
    State state = { 0 };

    /* A runtime directory that is no tmpfs outlives the pools that it describes. */
    json_auto_t *account = load_account((FileStore *)store, problems);
    if (account && is_of_this_boot(account, host))
        read_account(host, account, &state);
    if (places->state_directory) {
        json_auto_t *lasting = load_file(places->state_directory, STATE_FILE, problems);
        read_lasting(host, lasting, &state);
        if (!account && lasting && is_of_this_boot(lasting, host))
            note_lost_account(places, host, problems);
    }
    return state;
}

static int save_file(const char *directory, const char *name, const json_t *root, bool durable, Error *error)
{
    int r = json_file_save(directory, name, root, 0644, durable);
    return r < 0 ? error_set(error, r, "cannot write %s/%s: %s", directory, name, strerror(-r)) : 0;
}

static int save_account(Store *store, const Host *host, const State *state, Error *error)
{
    const FileStore *files = (FileStore *)store;
    json_t *pools = json_object(), *records = json_array();
    json_auto_t *account =
        json_pack("{si ss so so so so}", "version", FORMAT_VERSION, "boot_id", host->boot_id, "changed_usec",
                  json_count(state->changed_usec), "applied_usec", json_count(state->applied_usec), "pools",
                  pools, "records", records);

    FOR_EACH_IN(record, state->records)
        json_array_append_new(records, record_to_json(host, record, false));
    for (size_t p = 0; p < host->pool_count; p++)
        json_object_set_new(pools, SIZE(host->pools[p].page_bytes),
                            ledger_to_json(&state->ledgers[p], state->in_use.in[p]));
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        json_object_set_new(account, KNOB_KEYS[knob],
                            json_pack("{ss ss}", "original", state->knobs[knob].original.text, "written",
                                      state->knobs[knob].written.text));

    int r = save_file(files->places.runtime_directory, ACCOUNT_FILE, account, false, error);
    if (r == 0 && files->copy_fd >= 0)
        account_copy_save(files->copy_fd, account);
    return r;
}

static int save_lasting(Store *store, const Host *host, const State *state, Error *error)
{
    json_t *clusters = json_array(), *promises = json_array();
    json_auto_t *lasting = json_pack("{si ss so so}", "version", FORMAT_VERSION, "boot_id", host->boot_id,
                                     "clusters", clusters, "promises", promises);

    FOR_EACH_IN(record, state->records) {
        if (record->identity.kind == CONSUMER_ALLOCATION || record->released)
            continue;
        if (record->identity.kind == CONSUMER_CLUSTER)
            json_array_append_new(clusters, record_to_json(host, record, true));
        if (!pages_are_none(&record->promised))
            json_array_append_new(promises, promise_to_json(host, record));
    }
    return save_file(((FileStore *)store)->places.state_directory, STATE_FILE, lasting, true, error);
}

FileStore file_store(Places places, int copy_fd)
{
    return (
        FileStore){ { take_lock, drop_lock, load, save_account, save_lasting }, places, { -1, -1 }, copy_fd };
}

static const char *last_good_file(const Places *places)
{
    return places->has_own_config ? "last-good-given.json" : "last-good.json";
}

void last_good_save(const Places *places, const Config *config)
{
    json_t *files = json_array();
    json_auto_t *root = json_pack("{si so}", "version", FORMAT_VERSION, "files", files);

    FOR_EACH(source, config->sources, config->source_count)
        json_array_append_new(
            files, json_pack("{so so}", "path", json_text(source->path), "text", json_text(source->text)));
    json_file_save(places->state_directory, last_good_file(places), root, 0600, true);
}

int last_good_load(const Places *places, Config *ret)
{
    json_auto_t *root = NULL;
    json_t *file;
    size_t index;

    config_init(ret);
    int r = json_file_load(PATH("%s/%s", places->state_directory, last_good_file(places)), &root);
    json_array_foreach(json_object_get(root, "files"), index, file) {
        AUTO_FREE char *path = text_from_utf8(text_copy(json_string_at(file, "path")));
        AUTO_FREE char *text = text_from_utf8(text_copy(json_string_at(file, "text")));
        if (r == 0)
            r = config_add_source(ret, path, text, strlen(text), &(Error){ 0 });
    }
    return r < 0 ? r : config_finish(ret, &(Error){ 0 });
}
