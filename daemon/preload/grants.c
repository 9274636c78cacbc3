/* Whether pages may be set aside for a neighbour, when no daemon tells. Grants are in the account, in the
 * runtime directory; but a container that finds none there has usually looked at its own /run. */
#include "preload/preload.h"

#define HOST_PID_NAMESPACE "pid:[4026531836]" /* the kernel's first has a fixed number */

const char *runtime_directory(void)
{
    const char *given = getenv("HUGEKEEP_RUNTIME_DIR");
    return given && *given ? given : "/run/hugekeep";
}

/* The device and directory that a process has mounted there; "" if there is none. */
static Path mounted_at(const char *process, const char *point)
{
    FILE *file = fopen(PATH("/proc/%s/mountinfo", process), "re");
    AUTO_FREE char *line = NULL;
    Path source = { "" };

    if (!file)
        return source;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        char *rest = line, *fields[5];
        FOR_EACH(field, fields, ARRAY_SIZE(fields))
            *field = strsep(&rest, " ");
        if (fields[4] && text_equal(fields[4], point))
            source = path_format("%s %s", fields[2], fields[3]);
    }
    fclose(file);
    return source;
}

static bool is_as_for_init(const char *point)
{
    return text_equal(mounted_at("self", point).text, mounted_at("1", point).text);
}

static bool sees_hosts_files(void)
{
    char namespace[32] = "";

    return readlink("/proc/self/ns/pid", namespace, sizeof namespace - 1) > 0 &&
           text_equal(namespace, HOST_PID_NAMESPACE) && *mounted_at("1", "/").text && is_as_for_init("/") &&
           is_as_for_init("/run");
}

bool grants_may_exist(void)
{
    if (access(PATH("%s/account.json", runtime_directory()), F_OK) == 0 || errno != ENOENT)
        return true;

    bool is_mounted_in = *mounted_at("self", runtime_directory()).text;
    return !is_mounted_in && !sees_hosts_files();
}
