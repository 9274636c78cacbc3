#include "service/service.h"

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <stdarg.h>
#include <systemd/sd-journal.h>

#include "base/file.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"

static bool to_journal, to_syslog;
static pid_t daemon_pid;

void log_open(bool also_syslog)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;

    to_journal = stream && fstat(STDERR_FILENO, &status) == 0 &&
                 text_equal(stream, MESSAGE("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino));
    to_syslog = also_syslog;
    daemon_pid = getpid();
    if (to_syslog)
        openlog("hugekeep", LOG_PID, LOG_DAEMON);
}

static int send_to_journal(const Notice *notice, const char *line)
{
    CLEANUP(words_free) Words fields = { 0 };
    struct iovec parts[10];

    /* A single write to a pool or a knob gets no entry of its own in the journal. Its text comes later, in
     * the field HUGEKEEP_WRITES of the entry that sums up the pass. */
    if (notice->kind == NOTICE_WRITE)
        return 0;
    words_add_format(&fields, "MESSAGE=%s", line);
    words_add_format(&fields, "PRIORITY=%d", notice->level);
    words_add(&fields, "SYSLOG_IDENTIFIER=hugekeep");
    /* A job that logs may have exited before the journal has looked up its unit. Naming the daemon's
     * process lets the line show under the daemon's unit all the same. */
    if (to_journal)
        words_add_format(&fields, "OBJECT_PID=%d", daemon_pid);
    if (notice->cluster) {
        AUTO_FREE char *name = text_printable(notice->cluster);
        words_add_format(&fields, "HUGEKEEP_CLUSTER=%s", name);
    }
    if (notice->page_bytes) {
        words_add_format(&fields, "HUGEKEEP_PAGE_BYTES=%" PRIu64, notice->page_bytes);
        words_add_format(&fields, "HUGEKEEP_PAGES=%" PRIu64, notice->pages);
    }
    if (notice->target)
        words_add_format(&fields, "HUGEKEEP_TARGET=%" PRIu64, notice->target);
    if (notice->writes)
        words_add_format(&fields, "HUGEKEEP_WRITES=%s", notice->writes);
    for (size_t i = 0; i < fields.count; i++)
        parts[i] = (struct iovec){ fields.items[i], strlen(fields.items[i]) };
    return sd_journal_sendv(parts, (int)fields.count);
}

void log_notice(const Notice *notice)
{
    if (notice->kind == NOTICE_PROGRESS)
        return;

    AUTO_FREE char *line = text_printable(notice->text);
    if (to_syslog)
        syslog(notice->level, "%s", line);
    if (to_syslog || !to_journal || send_to_journal(notice, line) < 0)
        fprintf(stderr, "hugekeep: %s\n", line);
}

void log_to_system(const Notice *notice)
{
    AUTO_FREE char *line = text_printable(notice->text);

    /* libsystemd reports success even where there is no journal, so its socket is looked for first. */
    if (file_exists(JOURNAL_SOCKET) && send_to_journal(notice, line) >= 0)
        return;
    openlog("hugekeep", LOG_PID, LOG_DAEMON);
    syslog(notice->level, "%s", line);
    closelog();
}

void log_line(int level, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(text, sizeof text, format, arguments);
    va_end(arguments);
    log_notice(&(Notice){ .kind = NOTICE_RESULT, .level = level, .text = text });
}
