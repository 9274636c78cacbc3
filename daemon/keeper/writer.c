#include "keeper/pass.h"

#include <syslog.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/user.h"

/* How long one pass may spend on growth. The daemon holds up a boot for 90 s at most. The rest of that time
 * is for giving back the pages of a growth that fell short. */
#define GROWTH_USEC SECONDS(80)

void writer_notify(const Writer *writer, const Notice *notice)
{
    if (writer->notify)
        writer->notify(notice);
}

/* The Kernel that a Writer passes its reads and writes on to. `kernel` must be the member `kernel` of a
 * Writer. That is the Writer's first member, so the two have the same address. */
static Kernel *inner_of(Kernel *kernel)
{
    return ((Writer *)kernel)->inner;
}

static int pass_read(Kernel *kernel, const char *path, char *buffer, size_t buffer_bytes)
{
    return inner_of(kernel)->read(inner_of(kernel), path, buffer, buffer_bytes);
}

static int log_write(Kernel *kernel, const char *path, const char *value)
{
    Writer *writer = (Writer *)kernel;
    int r = writer->inner->write(writer->inner, path, value);
    Message line =
        r < 0 ? message_format("could not write %s to %s for %s: %s", value, path, writer->who, strerror(-r))
              : message_format("wrote %s to %s for %s", value, path, writer->who);

    writer_notify(writer, &(Notice){ .kind = NOTICE_WRITE, .level = LOG_INFO, .text = line.text });
    AUTO_FREE char *earlier = writer->writes;
    writer->writes = text_format("%s%s\n", earlier ? earlier : "", line.text);
    return r;
}

void writer_sum_up(Writer *writer, Notice notice)
{
    AUTO_FREE char *writes = TAKE(writer->writes, NULL);
    AUTO_FREE char *text = text_format("%s [for %s]", notice.text, writer->who);

    notice.kind = NOTICE_EVENT;
    notice.level = MIN(notice.level, LOG_NOTICE);
    notice.text = text;
    notice.writes = writes;
    writer_notify(writer, &notice);
}

/* A clause for the log that names the user who logged in, if the caller has become another user since, as
 * by sudo or su. The kernel keeps that in /proc/PID/loginuid. Otherwise it is "". */
static Message login_of(Kernel *kernel, const Caller *caller)
{
    char text[16];
    uint64_t uid;

    if (kernel->read(kernel, PATH("/proc/%d/loginuid", caller->pid), text, sizeof text) < 0 ||
        number_parse(text_trim(text), &uid) < 0 || uid == UINT32_MAX || uid == caller->uid)
        return (Message){ "" };
    return message_format(", logged in as %s", owner_name((uid_t)uid).text);
}

static void describe_caller(Writer *writer, const Intent *intent)
{
    const Caller *caller =
        intent->request_count && !intent->caller.pid ? &intent->requests[0].caller : &intent->caller;
    const char *occasion = intent->occasion->name;
    OwnerName user = owner_name(caller->uid);

    if (!caller->pid)
        PRINT(writer->who, "%s (%s, by the daemon)", user.text, occasion);
    else
        PRINT(writer->who, "%s (%s, process %d%s%s)", user.text, occasion, caller->pid,
              intent->request_count > 1 ? " and others" : "", login_of(writer->inner, caller).text);
}

Writer writer_make(Kernel *kernel, const Intent *intent, Notify *notify, const volatile sig_atomic_t *stop)
{
    Writer writer = {
        .kernel = { .read = pass_read, .write = log_write },
        .inner = kernel,
        .notify = notify,
        .stop = stop,
        .deadline_usec = kernel->now_usec(kernel) + GROWTH_USEC,
    };

    if (notify)
        describe_caller(&writer, intent);
    return writer;
}

void writer_free(Writer *writer)
{
    if (writer->writes)
        writer_sum_up(
            writer, (Notice){ .level = LOG_ERR, .text = "began to change the pools, and could not finish" });
    words_free(&writer->errors);
}

void writer_refused(Writer *writer, const char *path, int r)
{
    const char *remedy = "";

    if (r == -EROFS)
        remedy =
            "; it is mounted read-only, as in a container: run hugekeep on the host, or mount it writable";
    else if (r == -EACCES || r == -EPERM)
        remedy = "; run hugekeep as the host's root";

    Message text = message_format("cannot write %s: %s%s", path, strerror(-r), remedy);
    if (!words_have(&writer->errors, text.text))
        words_add(&writer->errors, text.text);
}
