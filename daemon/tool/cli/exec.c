/* hugekeep exec: becomes the command, with libhugekeep.so preloaded. */
#include "base/file.h"
#include "tool/cli/cli.h"

#define LIBRARY "libhugekeep.so"

/* As env(1) and the shell have them, apart from any that PostgreSQL's programs use. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

static int find_library(Path *ret, Error *error)
{
    AUTO_FREE char *binary = realpath("/proc/self/exe", NULL);
    if (!binary)
        return error_set(error, -errno, "cannot find " LIBRARY " without /proc; set LD_PRELOAD instead");

    Path directory = path_parent(binary), prefix = path_parent(directory.text);
    *ret = path_format("%s/" LIBRARY, directory.text);
    if (access(ret->text, R_OK) < 0)
        *ret = path_format("%s/lib/hugekeep/" LIBRARY, prefix.text[1] ? prefix.text : "");
    if (access(ret->text, R_OK) < 0)
        return error_set(error, -errno, "%s: %s, and %s has none either; install hugekeep again", ret->text,
                         strerror(errno), directory.text);
    if (strpbrk(ret->text, " :"))
        return error_set(error, -EINVAL,
                         "%s: LD_PRELOAD cannot name a path with a blank or a colon; install hugekeep under "
                         "a path that has none",
                         ret->text);
    return 0;
}

/* Last, since the library calls the kernel itself: one that came after it would see no mmap(). */
static void preload(const char *library)
{
    const char *others = getenv("LD_PRELOAD");
    AUTO_FREE char *list = text_copy(others ? others : "");

    for (char *cursor = list, *item; (item = strsep(&cursor, " :"));)
        if (text_equal(basename(item), LIBRARY) && file_exists(item))
            return;
    AUTO_FREE char *all = others && *others ? text_format("%s:%s", others, library) : text_copy(library);
    setenv("LD_PRELOAD", all, true);
}

int command_exec(const Options *options)
{
    char **command = options->operands;
    Path library;
    Error error;

    if (!command[0])
        return fail(EXIT_USAGE, "`exec` needs a command, such as: hugekeep exec -- postgres -D DIR");
    if (find_library(&library, &error) < 0)
        warn_user("running `%s` without the library, so no huge pages are added for it when it starts: %s",
                  command[0], error.text);
    else
        preload(library.text);
    setenv("HUGEKEEP_RUNTIME_DIR", options->places.runtime_directory, true);
    if (options->huge_text)
        setenv("HUGEKEEP_TEXT", "1", true);
    if (options->tune)
        setenv("HUGEKEEP_TUNE", "1", true);

    execvp(command[0], command);
    int exit_code = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    return fail(exit_code, "`exec` cannot run %s: %s; after `--`, name a program such as postgres or pg_ctl",
                command[0], strerror(errno));
}
