/* Which files make up the config, and in what order. */
#include <dirent.h>

#include "base/file.h"
#include "config/config.h"

/* A file in an earlier one hides those of the same name in the later ones. */
static const char *const DIRECTORIES[] = {
    "/etc/hugekeep",
    "/run/hugekeep",
    "/usr/local/lib/hugekeep",
    "/usr/lib/hugekeep",
};

static int refuse_path(const char *path, int r, Error *error)
{
    return error_set(error, r, "%s: cannot be read: %s; %s", path, file_problem(r),
                     r == -EACCES ? "make it readable, or run as root"
                                  : "check the path and what it leads to");
}

static int add_file(Config *config, const char *path, const char *opened_path, Error *error)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;
    int r = file_read(opened_path, &text, &bytes);

    return r < 0 ? refuse_path(path, r, error) : config_add_source(config, path, text, bytes, error);
}

static bool is_absent(int error_number)
{
    return error_number == ENOENT || error_number == ENOTDIR;
}

/* Reads the file of that name from the first directory that has one. A link that leads nowhere is an error,
 * since the defaults in place of a lost config could shrink the pool. */
static int add_first(Config *config, const char *name, Error *error)
{
    FOR_EACH(directory, DIRECTORIES, ARRAY_SIZE(DIRECTORIES)) {
        Path path = path_format("%s/%s", *directory, name);
        struct stat status;
        if (lstat(TREE_LINK(path.text), &status) == 0 || !is_absent(errno))
            return add_file(config, path.text, TREE(path.text), error);
    }
    return 0;
}

static int list_drop_ins(const char *directory, Words *names, Error *error)
{
    DIR *listing = opendir(TREE(directory));

    if (!listing)
        return is_absent(errno) ? 0 : refuse_path(directory, -errno, error);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".conf") &&
            !words_have(names, entry->d_name))
            words_add(names, entry->d_name);
    closedir(listing);
    return 0;
}

static int add_standard_files(Config *config, Error *error)
{
    CLEANUP(words_free) Words names = { 0 };
    int r = add_first(config, "hugekeep.conf", error);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(DIRECTORIES); i++)
        r = list_drop_ins(PATH("%s/hugekeep.conf.d", DIRECTORIES[i]), &names, error);
    words_sort(&names);
    for (size_t i = 0; r == 0 && i < names.count; i++)
        r = add_first(config, PATH("hugekeep.conf.d/%s", names.items[i]), error);
    return r;
}

int config_load(const char *only_file, Config *ret, Error *error)
{
    config_init(ret);
    int r = only_file ? add_file(ret, only_file, only_file, error) : add_standard_files(ret, error);
    return r < 0 ? r : config_finish(ret, error);
}
