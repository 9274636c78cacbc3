/* Asks a server binary for the size of its segment. It is started on a scratch directory with shared memory
 * refused, and says in its error how much it wanted.
 * `postgres -C` would take the real postmaster.pid, and can break a start at that moment. It also needs a
 * stopped server of 15 or later, and counts one page too many where the segment is a whole number of them. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/size.h"
#include "postgres/size/steps.h"

/* The directory that a probe runs in, in place of the real data directory. Starts zeroed. */
typedef struct {
    char path[PATH_BYTES];
    int lock_fd; /* tells it from one whose probe was killed */
} Scratch;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* -EAGAIN if it is in use, another user's, or has just been removed. */
static int lock_own(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() ||
        !file_exists(path))
        return -EAGAIN;
    return TAKE(fd, -1);
}

static void remove_abandoned(const char *parent)
{
    DIR *listing = opendir(parent);

    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!text_after(entry->d_name, SCRATCH_PREFIX))
            continue;
        Path path = path_format("%s/%s", parent, entry->d_name);
        AUTO_CLOSE int lock_fd = lock_own(path.text);
        if (lock_fd >= 0)
            remove_tree(path.text);
    }
    closedir(listing);
}

static int make_in(const char *parent, Scratch *scratch)
{
    remove_abandoned(parent);
    /* Until it is locked, a probe beside this one may take it for abandoned. */
    for (int tries = 0; tries < 10; tries++) {
        if (!PRINT(scratch->path, "%s/" SCRATCH_PREFIX "XXXXXX", parent))
            return -ENAMETOOLONG;
        if (!mkdtemp(scratch->path))
            return -errno;
        scratch->lock_fd = lock_own(scratch->path);
        if (scratch->lock_fd >= 0)
            return 0;
        rmdir(scratch->path);
    }
    return -EAGAIN;
}

/* First removes this user's that killed probes have left. */
static int scratch_make(Scratch *scratch, Error *error)
{
    const char *parents[] = { getenv("TMPDIR"), "/tmp", "/dev/shm" };
    int r = -ENOENT;

    FOR_EACH(parent, parents, ARRAY_SIZE(parents))
        if (*parent && **parent == '/' && (r = make_in(*parent, scratch)) == 0)
            return 0;
    scratch->path[0] = '\0';
    return error_set(error, r, "cannot make a scratch directory in $TMPDIR, /tmp or /dev/shm: %s",
                     strerror(-r));
}

static void scratch_remove(Scratch *scratch)
{
    if (!scratch->path[0])
        return;
    remove_tree(scratch->path);
    close_descriptor(&scratch->lock_fd);
    scratch->path[0] = '\0';
}

typedef struct {
    Scratch scratch;
    pid_t pid;
    int output_fd;
    int status;
    char output[8192]; /* its end */
} Run;

static void run_free(Run *run)
{
    if (run->pid > 0 && kill(run->pid, SIGKILL) == 0)
        waitpid(run->pid, NULL, 0);
    close_descriptor(&run->output_fd);
    scratch_remove(&run->scratch);
}

/* Under SELinux the server is confined in the probe too, and may use only files that are labelled as its
 * data. Files inherit their directory's label. Elsewhere there is no label, and this does nothing. */
static void label_as_data(const Probe *probe, int fd)
{
    static const char name[] = "security.selinux";
    char label[256];
    ssize_t bytes = getxattr(probe->data_directory ? probe->data_directory : owner_home(geteuid()).text, name,
                             label, sizeof label);

    if (bytes > 0)
        fsetxattr(fd, name, label, (size_t)bytes, 0);
}

static int refuse_shared_memory(void)
{
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    const scmp_datum_t flags = MAP_SHARED | MAP_ANONYMOUS;
    const int calls[] = { SCMP_SYS(mmap), SCMP_SYS(mmap2) };

    int r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOMEM), SCMP_SYS(shmget), 0);
    /* Nothing in a scratch directory is worth the wait for a disk. */
    if (r == 0)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), SCMP_SYS(fsync), 0);
    /* PostgreSQL 18 maps exactly 1MB to learn what io_uring can do, and the answer changes the size. */
    FOR_EACH(call, calls, ARRAY_SIZE(calls))
        if (r == 0)
            r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOMEM), *call, 2,
                                 SCMP_A3(SCMP_CMP_MASKED_EQ, flags, flags), SCMP_A1(SCMP_CMP_NE, MiB(1), 0));
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

static _Noreturn void execute(const Probe *probe, const Run *run, char *const *arguments)
{
    CLEANUP(words_free) Words environment = { 0 };
    sigset_t none;

    words_add(&environment, "PATH=/usr/local/bin:/usr/bin:/bin");
    words_add(&environment, "LC_ALL=C");
    if (probe->library_path)
        words_add_format(&environment, "LD_LIBRARY_PATH=%s", probe->library_path);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MiB(64), MiB(64) });
    dup2(run->output_fd, STDOUT_FILENO);
    dup2(run->output_fd, STDERR_FILENO);

    int r = geteuid() == 0 ? -EPERM : refuse_shared_memory();
    if (r == 0)
        execve(arguments[0], arguments, environment.items);
    dprintf(STDERR_FILENO, "cannot %s %s: %s\n", r < 0 ? "confine" : "run", arguments[0],
            strerror(r < 0 ? -r : errno));
    _exit(127);
}

static int run_start(const Probe *probe, Run *run, char *const *arguments, Error *error)
{
    sigset_t child_ended;

    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    close_descriptor(&run->output_fd);
    run->output_fd = memfd_create("probe", MFD_CLOEXEC);
    label_as_data(probe, run->output_fd);
    run->pid = run->output_fd < 0 ? -1 : fork();
    if (run->pid == 0)
        execute(probe, run, arguments);
    return run->pid < 0 ? error_set(error, -errno, "cannot start %s: %s", arguments[0], strerror(errno)) : 0;
}

static int run_finish(const Probe *probe, Run *run)
{
    sigset_t child_ended;
    int r = 0;

    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    while (r == 0 && waitpid(run->pid, &run->status, WNOHANG) == 0) {
        int msec = msec_until(probe->deadline_usec);
        sigtimedwait(&child_ended, NULL, &(struct timespec){ msec / 1000, msec % 1000 * 1000000L });
        r = msec ? 0 : -ETIME;
    }
    if (r == 0)
        run->pid = 0;

    off_t start = lseek(run->output_fd, 0, SEEK_END) - (off_t)sizeof run->output + 1;
    ssize_t got = pread(run->output_fd, run->output, sizeof run->output - 1, MAX(start, 0));
    run->output[MAX(got, 0)] = '\0';
    return r;
}

/* The last lines of the output on one line, without the time stamps and levels in front. */
static void add_own_words(Run *run, Error *error)
{
    static const char *const levels[] = {
        "FATAL:  ", "PANIC:  ", "ERROR:  ", "LOG:  ", "DETAIL:  ", "HINT:  "
    };
    const char *separator = ": ";
    size_t length = strlen(run->output);
    char *cursor = run->output + (length > 700 ? length - 700 : 0);

    for (char *line; (line = strsep(&cursor, "\n"));) {
        FOR_EACH(level, levels, ARRAY_SIZE(levels))
            if (strstr(line, *level))
                line = strstr(line, *level) + strlen(*level);
        if (!*line || text_equal(line, "database system is shut down"))
            continue;
        error_set(error, 0, "%s%s%s", error->text, separator, text_trim(line));
        separator = "; ";
    }
}

/* The server exits alike for a setting that it refuses and for what the probe lacked. */
static bool lacked_resources(const Run *run)
{
    static const int shortages[] = { ENOSPC, EDQUOT, ENOMEM, EMFILE, ENFILE, EAGAIN, EROFS };

    FOR_EACH(shortage, shortages, ARRAY_SIZE(shortages))
        if (strstr(run->output, strerror(*shortage)))
            return true;
    return false;
}

static int explain_failure(Run *run, const char *program, const char *wanted, int r, Error *error)
{
    if (r == -ETIME)
        error_set(error, r, "%s gave no answer in %d s", program, (int)(PROBE_USEC / SECONDS(1)));
    else if (WIFSIGNALED(run->status))
        r = error_set(error, -ECHILD, "%s crashed (%s)", program, strsignal(WTERMSIG(run->status)));
    else if (WEXITSTATUS(run->status) == 1 && run->output[0])
        r = error_set(error, lacked_resources(run) ? -ECHILD : -EINVAL, "%s says", program);
    else
        r = error_set(error, -ECHILD, "%s gave no %s (exit status %d)", program, wanted,
                      WEXITSTATUS(run->status));
    add_own_words(run, error);
    return r;
}

static int put(const Run *run, const char *name, const char *bytes, size_t count, Error *error)
{
    Path path = path_format("%s/%s", run->scratch.path, name);
    int r = directory_create(path_parent(path.text).text, 0700);
    if (r == 0)
        r = file_create(path.text, bytes, count, 0600);
    return r < 0 ? error_set(error, r, "cannot write %s: %s", path.text, strerror(-r)) : 0;
}

static int copy_control_file(const Probe *probe, const Run *run, Error *error)
{
    Path path = path_format("%s/global/pg_control", probe->data_directory);
    uint64_t previous = 0;

    /* A running server may be writing it, so it counts once two reads agree. */
    for (int tries = 10;; tries--) {
        AUTO_FREE char *bytes = NULL;
        size_t count = 0;
        int r = file_read(path.text, &bytes, &count);
        if (r < 0)
            return error_set(error, r, "cannot read %s: %s", path.text, file_problem(r));
        uint64_t hash = hash_bytes(HASH_START, bytes, count);
        if (hash == previous || !tries)
            return put(run, "global/pg_control", bytes, count, error);
        previous = hash;
    }
}

/* Included rather than copied, so that relative includes inside it still resolve. */
static int include_auto_conf(const Probe *probe, const Run *run, Error *error)
{
    Path path = path_format("%s/postgresql.auto.conf", probe->data_directory);
    char line[2 * sizeof path.text + 16], *out = stpcpy(line, "include '");

    if (!file_exists(path.text))
        return 0;
    for (const char *in = path.text; *in; in++) {
        if (strchr("'\\\n", *in))
            *out++ = '\\';
        *out++ = *in == '\n' ? 'n' : *in;
    }
    out = stpcpy(out, "'\n");
    return put(run, "postgresql.auto.conf", line, (size_t)(out - line), error);
}

Path probe_reset_tool(const char *binary)
{
    AUTO_FREE char *real = realpath(binary, NULL);
    return path_format("%s/pg_resetwal", path_parent(real ? real : binary).text);
}

/* pg_resetwal makes a control file in a twentieth of initdb's time. It would go on to write 16MB of WAL,
 * which the probe does not need; with no pg_wal/archive_status, it gives up just before that. */
static int invent_control_file(const Probe *probe, Run *run, Error *error)
{
    Path tool = probe_reset_tool(probe->binary);
    struct stat control;

    directory_create(PATH("%s/pg_wal", run->scratch.path), 0700);
    int r = put(run, "global/pg_control", "", 0, error);
    if (r == 0)
        r = run_start(probe, run, (char *[]){ tool.text, "-f", run->scratch.path, NULL }, error);
    if (r < 0)
        return r;
    r = run_finish(probe, run);
    if (r == 0 && stat(PATH("%s/global/pg_control", run->scratch.path), &control) == 0 && control.st_size)
        return 0;
    explain_failure(run, tool.text, "control file", r, error);
    return -ECHILD;
}

static int prepare(const Probe *probe, Run *run, Error *error)
{
    AUTO_FREE char *version = text_format("%u\n", probe->version);

    int r = scratch_make(&run->scratch, error);
    if (r < 0)
        return r;
    label_as_data(probe, run->scratch.lock_fd);
    r = put(run, "PG_VERSION", version, strlen(version), error);
    if (r == 0)
        r = put(run, "postgresql.conf", "", 0, error);
    if (r < 0)
        return r;
    if (!probe->data_directory)
        return invent_control_file(probe, run, error);
    r = copy_control_file(probe, run, error);
    return r < 0 ? r : include_auto_conf(probe, run, error);
}

static int start_server(const Probe *probe, Run *run, bool bare, Error *error)
{
    /* Nothing here changes the size; all of it keeps the probe off what the real server owns. */
    static const char *const isolation[] = {
        "ssl=off",
        "huge_pages=off",
        "listen_addresses=",
        "unix_socket_directories=.",
        "unix_socket_group=",
        "external_pid_file=probe.pid",
        "logging_collector=off",
        "log_destination=stderr",
        "lc_messages=C",
        "log_min_messages=warning",
        "log_error_verbosity=default",
        "log_line_prefix=",
    };
    CLEANUP(words_free) Words arguments = { 0 };

    int r = prepare(probe, run, error);
    if (r < 0)
        return r;

    words_add(&arguments, probe->binary);
    words_add_format(&arguments, "-D%s", run->scratch.path);
    FOR_EACH_IN(option, *probe->options) {
        bool is_overridden = settings_find(probe->options, option->name) != option;
        if (option->name[0] != '-' && !is_overridden)
            words_add_format(&arguments, "-c%s=%s", option->name, option->value);
    }
    FOR_EACH(setting, isolation, ARRAY_SIZE(isolation))
        words_add_format(&arguments, "-c%s", *setting);
    words_add_format(&arguments, "-cconfig_file=%s",
                     probe->conf ? probe->conf : PATH("%s/postgresql.conf", run->scratch.path));
    words_add_format(&arguments, "-cdata_directory=%s", run->scratch.path);
    if (probe->version >= 12)
        words_add_format(&arguments, "-cshared_memory_type=%s", probe->tries_huge_sysv ? "sysv" : "mmap");
    if (probe->tries_huge_sysv)
        words_add(&arguments, "-chuge_pages=on");
    if (bare)
        words_add(&arguments, "-cshared_preload_libraries=");
    return run_start(probe, run, arguments.items, error);
}

static int await_size(const Probe *probe, Run *run, uint64_t *ret_bytes, Error *error)
{
    static const char marker[] = "(currently ";

    int r = run_finish(probe, run);
    const char *refusal = strstr(run->output, "could not map anonymous shared memory");
    const char *size = refusal ? strstr(refusal, marker) : NULL;
    *ret_bytes = size ? strtoull(size + strlen(marker), NULL, 10) : 0;
    return *ret_bytes ? 0 : explain_failure(run, probe->binary, "size", r, error);
}

int probe_segment(const Probe *probe, uint64_t *ret_bytes, uint64_t *ret_bare_bytes, Error *error)
{
    CLEANUP(run_free) Run whole = { .output_fd = -1 };
    CLEANUP(run_free) Run bare = { .output_fd = -1 };
    Error ignored;

    int r = start_server(probe, &whole, false, error);
    if (r < 0)
        return r;
    bool has_bare = ret_bare_bytes && start_server(probe, &bare, true, &ignored) == 0;
    r = await_size(probe, &whole, ret_bytes, error);
    if (r == 0 && has_bare)
        await_size(probe, &bare, ret_bare_bytes, &ignored);
    return r;
}

static int ask_version(const Probe *probe, const char *program, unsigned *ret, Error *error)
{
    static const char marker[] = ") "; /* "postgres (PostgreSQL) 17.2", or a fork's name in there */
    CLEANUP(run_free) Run run = { .output_fd = -1 };

    int r = run_start(probe, &run, (char *[]){ (char *)program, "-V", NULL }, error);
    if (r < 0)
        return r;
    r = run_finish(probe, &run);
    const char *version = strstr(run.output, marker);
    *ret = r == 0 && version ? (unsigned)strtoul(version + strlen(marker), NULL, 10) : 0;
    return *ret ? 0 : explain_failure(&run, program, "version", r, error);
}

/* The server takes ten times as long to load as the pg_resetwal beside it, and has to match that anyway. */
int probe_version(const Probe *probe, unsigned *ret, Error *error)
{
    if (ask_version(probe, probe_reset_tool(probe->binary).text, ret, error) == 0)
        return 0;
    return ask_version(probe, probe->binary, ret, error);
}
