/* Whether pages may be set aside for a neighbour, when no daemon tells. Grants are in the account, in the
 * runtime directory; but a container that finds none there has usually looked at its own /run. */
#include "base/lines.h"
#include "preload/preload.h"

#define HOST_PID_NAMESPACE "pid:[4026531836]" /* the kernel's first has a fixed number */

const char *runtime_directory(void)
{
    const char *given = getenv("HUGEKEEP_RUNTIME_DIR");
    return given && *given ? given : "/run/hugekeep";
}

/* The device and directory that a process has mounted there; "" if there is none. */
static Message mounted_at(const char *process, const char *point)
{
    LINES(mountinfo, PATH("/proc/%s/mountinfo", process));
    Message source = { "" };

    for (Mount mount; lines_next_mount(&mountinfo, &mount);)
        if (text_equal(mount.point, point))
            PRINT(source.text, "%s %s", mount.device, mount.root);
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
