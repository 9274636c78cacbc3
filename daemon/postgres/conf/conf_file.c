/* A postgresql.conf and the files that it includes. */
#include <dirent.h>
#include <search.h>

#include "base/file.h"
#include "base/size.h"
#include "config/config.h"
#include "postgres/conf/conf_line.h"
#include "postgres/conf/settings.h"

#define DEPTH_MAX 10 /* PostgreSQL's own */

/* Our own limits. Depth alone bounds nothing: ten files that each include the next ten times are 10^10 reads.
 */
#define CONF_BYTES_MAX MiB(16)
#define TOTAL_BYTES_MAX MiB(64)
#define INCLUDES_MAX 1000
#define ENTRIES_MAX 100000
#define SETTINGS_MAX 1000000 /* with different names */

#define SETTINGS_BETWEEN_SWEEPS 20000

typedef struct {
    Settings *settings;
    Error *error;
    bool is_debian; /* by the rules of pg_ctlcluster, not of PostgreSQL */
    size_t includes, entries, bytes;
    size_t sweep_at; /* the count of settings at which overridden ones are next dropped */
} Reader;

/* The line being read. */
typedef struct {
    const char *path;
    unsigned line, depth;
} Place;

#define REFUSE(reader, place, format, ...) \
    error_set((reader)->error, -EINVAL, "%s:%u: " format, (place)->path, (place)->line, __VA_ARGS__)

/* PostgreSQL may well take what this refuses, hence a code of its own. */
#define REFUSE_AT_LIMIT(reader, place, format, ...) \
    error_set((reader)->error, -E2BIG, "%s:%u: " format, (place)->path, (place)->line, __VA_ARGS__)

static int read_text(Reader *reader, const char *path, unsigned depth, char *text, size_t bytes);

/* Resolves "." and ".." by their spelling, as PostgreSQL does. */
static Path path_tidy(const char *path)
{
    Path parts = path_format("%s", path), tidy = { "" };
    size_t length = 0, removable = 0;
    bool absolute = *path == '/';

    for (char *rest = parts.text, *part; (part = strsep(&rest, "/"));) {
        bool up = text_equal(part, "..");
        if (up && removable) {
            removable--;
            while (length > 0 && tidy.text[--length] != '/')
                continue;
        } else if (*part && !text_equal(part, ".") && !(up && absolute)) {
            removable += !up;
            if (absolute || length)
                tidy.text[length++] = '/';
            length = stpcpy(tidy.text + length, part) - tidy.text;
        }
    }
    tidy.text[length] = '\0';
    if (!length)
        return path_format("%s", absolute ? "/" : ".");
    return tidy;
}

/* An edit of a linked file shows only where the link leads. */
static void note_file(Settings *settings, const char *path)
{
    struct stat status;

    words_add(&settings->paths, path);
    settings_add_directory(settings, path_parent(path).text);
    if (lstat(TREE_LINK(path), &status) < 0 || !S_ISLNK(status.st_mode))
        return;
    Path target = tree_canonical(path);
    if (!text_equal(target.text, "/dev/null"))
        settings_add_directory(settings, path_parent(target.text).text);
}

static const char *remedy_for(int r)
{
    switch (r) {
    case -ENOENT:
        return "create it, or correct the name";
    case -EACCES:
        return "let the cluster's owner read it";
    default:
        return "correct the name, or replace what is there";
    }
}

static Message too_large(const char *path)
{
    struct stat status = { 0 };

    stat(TREE(path), &status);
    return message_format(
        "it has %s (%jd bytes), and hugekeep's own limit is %s a file; shorten it, or split it with include",
        SIZE(status.st_size), (intmax_t)status.st_size, SIZE(CONF_BYTES_MAX));
}

static int count_include(Reader *reader, const Place *place)
{
    if (++reader->includes > INCLUDES_MAX || reader->bytes > TOTAL_BYTES_MAX)
        return REFUSE_AT_LIMIT(reader, place,
                               "the includes come to more than %d files or %s, which is hugekeep's own "
                               "limit; include each file once",
                               INCLUDES_MAX, SIZE(TOTAL_BYTES_MAX));
    return 0;
}

static int include_file(Reader *reader, const Place *place, const char *path, bool optional)
{
    AUTO_FREE char *text = NULL;
    size_t bytes;

    if (place->depth == DEPTH_MAX || text_equal(path, place->path))
        return REFUSE(reader, place, "including %s makes a loop, or nests deeper than %d; remove an include",
                      path, DEPTH_MAX);
    int r = count_include(reader, place);
    if (r < 0)
        return r;

    note_file(reader->settings, path);
    r = file_read_up_to(TREE(path), CONF_BYTES_MAX, &text, &bytes);
    /* PostgreSQL skips an optional file that it cannot open, not only one that is missing. */
    if (optional && (r == -ENOENT || r == -ENOTDIR || r == -EACCES || r == -ELOOP || r == -ENAMETOOLONG))
        return 0;
    if (r == -EFBIG)
        return REFUSE_AT_LIMIT(reader, place, "cannot include %s: %s", path, too_large(path).text);
    if (r < 0)
        return REFUSE(reader, place, "cannot include %s: %s; %s", path, file_problem(r), remedy_for(r));
    return read_text(reader, path, place->depth + 1, text, bytes);
}

static int list_conf_files(Reader *reader, const Place *place, const char *directory, Words *names)
{
    DIR *stream = opendir(TREE(directory));
    if (!stream) {
        int r = -errno;
        note_file(reader->settings, directory);
        return REFUSE(reader, place, "cannot include the directory %s: %s; %s", directory, strerror(-r),
                      remedy_for(r));
    }

    for (struct dirent *entry; (entry = readdir(stream)) && ++reader->entries <= ENTRIES_MAX;)
        if (entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".conf"))
            words_add(names, entry->d_name);
    closedir(stream);
    if (reader->entries > ENTRIES_MAX)
        return REFUSE_AT_LIMIT(reader, place,
                               "the included directories hold over %d entries, which is hugekeep's own "
                               "limit; move the others out of %s",
                               ENTRIES_MAX, directory);
    words_sort(names);
    return 0;
}

static int include_directory(Reader *reader, const Place *place, const char *directory)
{
    CLEANUP(words_free) Words names = { 0 };
    struct stat status;

    int r = count_include(reader, place);
    if (r < 0)
        return r;
    words_add(&reader->settings->paths, directory);
    settings_add_directory(reader->settings, directory);
    r = list_conf_files(reader, place, directory, &names);
    for (size_t i = 0; r == 0 && i < names.count; i++) {
        Path path = path_tidy(PATH("%s/%s", directory, names.items[i]));
        if (stat(TREE(path.text), &status) < 0 || !S_ISDIR(status.st_mode))
            r = include_file(reader, place, path.text, false);
    }
    return r;
}

static int compare_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void keep_name(void *name)
{
    (void)name;
}

/* Keeps the last setting of each name, in their order. */
static void drop_overridden(Settings *settings)
{
    Setting *end = settings->items + settings->count, *kept = end;
    void *seen = NULL;

    for (size_t i = settings->count; i-- > 0;) {
        Setting setting = settings->items[i];
        char **last_name = must(tsearch(setting.name, &seen, compare_text));
        if (*last_name == setting.name) {
            *--kept = setting;
            continue;
        }
        free(setting.name);
        free(setting.value);
        free(setting.place);
    }
    tdestroy(seen, keep_name);
    settings->count = (size_t)(end - kept);
    memmove(settings->items, kept, settings->count * sizeof *kept);
}

/* A file that a script appends to can set one name a million times, and every copy and search of the list
 * would pay for that. Sweeping only when the list has doubled keeps the sweeps cheap too. */
static int add_setting(Reader *reader, const Place *place, const char *name, const char *value)
{
    Settings *settings = reader->settings;
    AUTO_FREE char *where = text_format("%s:%u", place->path, place->line);

    settings_add(settings, name, value, where);
    if (settings->count < reader->sweep_at)
        return 0;
    drop_overridden(settings);
    if (settings->count > SETTINGS_MAX)
        return REFUSE_AT_LIMIT(
            reader, place,
            "there are more than %d different settings, which is hugekeep's own limit; remove some",
            SETTINGS_MAX);
    reader->sweep_at = MIN(2 * settings->count, SETTINGS_MAX) + SETTINGS_BETWEEN_SWEEPS;
    return 0;
}

static int read_setting(Reader *reader, const Place *place, const char *name, const char *value)
{
    bool directory = strcasecmp(name, "include_dir") == 0;
    bool optional = strcasecmp(name, "include_if_exists") == 0;

    if (!directory && !optional && strcasecmp(name, "include") != 0)
        return add_setting(reader, place, name, value);

    if (!value[strspn(value, " \t\r\n")])
        return REFUSE(reader, place, "%s names nothing; give it a path, or remove the line", name);
    AUTO_FREE char *joined =
        *value == '/' ? text_copy(value) : text_format("%s/%s", path_parent(place->path).text, value);
    if (strlen(joined) >= PATH_BYTES)
        return REFUSE(reader, place, "the path is longer than %d bytes; shorten it", PATH_BYTES - 1);
    /* PostgreSQL leaves an absolute path to the kernel, for which ".." after a link is another place. */
    Path path = *value == '/' ? path_format("%s", value) : path_tidy(joined);
    return directory ? include_directory(reader, place, path.text)
                     : include_file(reader, place, path.text, optional || reader->is_debian);
}

static int read_text(Reader *reader, const char *path, unsigned depth, char *text, size_t bytes)
{
    Place place = { path, 1, depth };

    reader->bytes += bytes;
    for (char *line = text, *end; line < text + bytes; line = end + 1, place.line++) {
        AUTO_FREE char *name = NULL;
        AUTO_FREE char *value = NULL;
        Error cause;

        end = memchr(line, '\n', text + bytes - line) ?: text + bytes;
        *end = '\0';
        /* The line is not quoted, since Debian's `environment` may hold a secret. */
        if (reader->is_debian && !conf_line_suits_debian(line))
            return error_set(reader->error, -EBADMSG,
                             "%s:%u: pg_ctlcluster refuses this line; its form is NAME = 'value'", path,
                             place.line);
        int r = conf_line_parse(line, end - line, &name, &value, &cause);
        /* Only pg_ctlcluster takes such a line as TZ = Etc/GMT+1. The two settings that matter in its files,
         * a library path and pg_ctl's options, are in quotes. */
        if (r < 0 && reader->is_debian)
            continue;
        if (r < 0 && end < text + bytes && text_is_patroni_config(end + 1))
            return REFUSE(
                reader, &place, "%s",
                "this is Patroni's config, not a postgresql.conf; give the directory that its data_dir "
                "names instead, with -D or as a section's data_directory");
        if (r < 0)
            return REFUSE(reader, &place, "%s", cause.text);
        if (name && (r = read_setting(reader, &place, name, value)) < 0)
            return r;
    }
    return 0;
}

static int read_first_file(Settings *settings, const char *path, bool is_debian, Error *error)
{
    Reader reader = { settings, error, is_debian, .sweep_at = SETTINGS_BETWEEN_SWEEPS };
    AUTO_FREE char *text = NULL;
    size_t bytes;

    note_file(settings, path);
    int r = file_read_up_to(TREE(path), CONF_BYTES_MAX, &text, &bytes);
    if (r == -EFBIG)
        return error_set(error, -E2BIG, "cannot read %s: %s", path, too_large(path).text);
    if (r < 0)
        return error_set(error, r == -ENOTDIR ? -ENOENT : r, "cannot read %s: %s; %s", path, file_problem(r),
                         remedy_for(r));
    return read_text(&reader, path, 0, text, bytes);
}

int settings_read_file(Settings *settings, const char *path, Error *error)
{
    return read_first_file(settings, path, false, error);
}

int settings_read_debian_file(Settings *settings, const char *path, Error *error)
{
    Error cause;

    if (read_first_file(settings, path, true, &cause) == -EBADMSG)
        return error_set(error, -EBADMSG, "%s", cause.text);
    return 0;
}
