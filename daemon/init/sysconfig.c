/* The commands that the init scripts of SUSE and Alpine put together from a file of shell variables. */
#include "init/init.h"

#define SUSE_HOME "/var/lib/pgsql"
#define ALPINE_PROGRAMS "/usr/libexec/postgresql" /* a link to those of the default version */

bool sysconfig_is_suse_script(const char *program)
{
    return text_equal(basename(program), "postgresql-script") ||
           text_equal(basename(program), "postgresql-init");
}

static const char *value_or(const Words *variables, const char *name, const char *fallback)
{
    const char *value = environment_get(variables, name);
    return value && *value ? value : fallback;
}

static Words pg_ctl_start(const char *directory, const char *options)
{
    Words command = { 0 };

    words_split(&command, "pg_ctl start -D");
    words_add(&command, directory);
    words_add(&command, "-o");
    words_add(&command, options);
    return command;
}

Words sysconfig_suse_command(const Words *variables)
{
    const char *directory = value_or(variables, "POSTGRES_DATADIR", "~postgres/data");
    const char *in_home = text_after(directory, "~postgres");

    return pg_ctl_start(in_home ? PATH(SUSE_HOME "%s", in_home) : directory,
                        value_or(variables, "POSTGRES_OPTIONS", ""));
}

Words sysconfig_alpine_command(const Words *variables)
{
    char programs[PATH_BYTES] = "";

    (void)!readlink(TREE_LINK(ALPINE_PROGRAMS), programs, sizeof programs - 1);
    const char *linked = text_after(basename(programs), "postgresql");
    const char *version = value_or(variables, "pg_version", linked ? linked : UNTOLD);
    Path usual = path_format("/var/lib/postgresql/%s/data", version);
    const char *data = value_or(variables, "data_dir", usual.text);
    const char *conf = value_or(variables, "conf_dir", "/etc/postgresql");
    AUTO_FREE char *options =
        text_format("--data-directory=%s %s", path_quote(data).text, value_or(variables, "pg_opts", ""));

    /* Older clusters have their config among their data. */
    return pg_ctl_start(file_exists(TREE(PATH("%s/postgresql.conf", conf))) ? conf : data, options);
}
