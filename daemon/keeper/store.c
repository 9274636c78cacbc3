#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "keeper/keeper.h"
#include "keeper/lock.h"
#include "keeper/store.h"
#include "report/json.h"

#define STATE_FILE "state.json"
#define COPY_NAME "hugekeep-account"
#define LOCK_WAIT_USEC SECONDS(60)

/* Reads one of the keeper's files. -EPROTONOSUPPORT if it has another format's version, as from a later
 * release. -EBADMSG if it is damaged, or is no regular file. */
static int json_file_load(const char *path, json_t **ret)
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

/* Replaces one of the keeper's files, unless it has this content already. An old file that is damaged or
 * of another version is not overwritten, but renamed to NAME.unread. */
static int json_file_save(const char *directory, const char *name, const json_t *root, mode_t mode,
                          bool durable)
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

int account_copy_create(void)
{
    return memfd_create(COPY_NAME, MFD_CLOEXEC);
}

static bool is_the_copy(const char *link)
{
    char target[64] = "";

    return readlink(link, target, sizeof target - 1) > 0 &&
           text_equal(target, "/memfd:" COPY_NAME " (deleted)");
}

int account_copy_open(pid_t daemon)
{
    CLEANUP(words_free) Words links = { 0 };

    tree_glob(&links, PATH("/proc/%d/fd/*", daemon));
    FOR_EACH_IN(link, links) {
        AUTO_CLOSE int fd = is_the_copy(*link) ? open(*link, O_RDWR | O_CLOEXEC) : -1;
        /* The daemon keeps a copy of the account in a memfd, which is found by its name among the daemon's
         * descriptors. The name is checked again after the open(), since the daemon may have exited in
         * between and left its pid to another process. */
        if (fd >= 0 && is_the_copy(PATH("/proc/self/fd/%d", fd)))
            return TAKE(fd, -1);
    }
    return -1;
}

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

/* Returns NULL if the file cannot be read. Unless it is simply not there, the reason is added to
 * `problems`, which may be NULL. */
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
        remedy = "Run " RUN_APPLY ", which renames it and writes a new one.";
    }
    *ADD_TO(*problems) =
        reason_make(REASON_UNREADABLE, remedy, "%s: %s; going on without it", path.text, cause);
    return NULL;
}

/* A path by which to open the daemon's copy of the account anew, with an offset of its own. `copy_fd` is not
 * read or written directly, since all the daemon's jobs inherit it and would share one offset. */
static Path copy_path(const FileStore *files)
{
    return path_format("/proc/self/fd/%d", files->copy_fd);
}

/* The account from its file, or else from the daemon's copy. A file that cannot be read is a problem only if
 * there is no such copy. */
static json_t *load_account(const FileStore *files, Reasons *problems)
{
    json_t *account = load_file(files->places.runtime_directory, ACCOUNT_FILE, NULL);

    if (!account && files->copy_fd >= 0)
        account = json_load_file(copy_path(files).text, 0, NULL);
    return account ? account : load_file(files->places.runtime_directory, ACCOUNT_FILE, problems);
}

/* Called when there is no account although a pass has run in this boot, so that the account must have been
 * deleted. If some pool has an overcommit, that may be an allowance of hugekeep's which now passes for the
 * administrator's own value and would never be closed. The administrator is told so. */
static void note_lost_account(const Places *places, const Host *host, Reasons *problems)
{
    Path path = path_format("%s/" ACCOUNT_FILE, places->runtime_directory);
    bool has_allowed = false;

    FOR_EACH(pool, host->pools, host->pool_count)
        has_allowed |= pool->overcommit > 0;
    if (problems && has_allowed && !file_exists(path.text))
        *ADD_TO(*problems) =
            reason_make(REASON_UNREADABLE,
                        "It may also have raised vm.nr_overcommit_hugepages: unless you set that yourself, "
                        "run `sysctl vm.nr_overcommit_hugepages=0`. To let hugekeep shrink the pool again, "
                        "set `adopt = yes` under [pool] in hugekeep.conf. Then run " RUN_APPLY ".",
                        "%s was deleted, so hugekeep no longer knows which pages it added, and treats them "
                        "all as set by hand",
                        path.text);
}

static State load(Store *store, const Host *host, Reasons *problems)
{
    const Places *places = &((FileStore *)store)->places;
    State state = { 0 };

    /* If the runtime directory is no tmpfs, an account may be left from an earlier boot. The pools that it
     * describes are gone, so it is ignored. */
    json_auto_t *account = load_account((FileStore *)store, problems);
    if (account && file_is_of_this_boot(account, host))
        state = account_from_json(host, account);
    if (places->state_directory) {
        json_auto_t *lasting = load_file(places->state_directory, STATE_FILE, problems);
        lasting_add_to_state(host, lasting, &state);
        if (!account && lasting && file_is_of_this_boot(lasting, host))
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
    json_auto_t *account = account_to_json(host, state);

    int r = save_file(files->places.runtime_directory, ACCOUNT_FILE, account, false, error);
    if (r == 0 && files->copy_fd >= 0)
        json_dump_file(account, copy_path(files).text, JSON_COMPACT);
    return r;
}

static int save_lasting(Store *store, const Host *host, const State *state, Error *error)
{
    json_auto_t *lasting = lasting_to_json(host, state);

    return save_file(((FileStore *)store)->places.state_directory, STATE_FILE, lasting, true, error);
}

FileStore file_store(Places places, int copy_fd)
{
    Store store = { take_lock, drop_lock, load, save_account, save_lasting };

    return (FileStore){ store, places, { -1, -1 }, copy_fd };
}

size_t local_count_consumers(const char *runtime_directory)
{
    json_auto_t *account = load_file(runtime_directory, ACCOUNT_FILE, NULL);

    return json_array_size(json_object_get(account, "records"));
}

/* The file that keeps the last config that was applied without an error. A config that was given with
 * --config gets a file of its own, so that trying one out does not replace the saved copy of the config in
 * /etc. */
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
