#include "tool/cli/output.h"

#include <stdarg.h>

#include "base/file.h"
#include "report/table.h"

static bool shows_bar;

void erase_bar(void)
{
    if (TAKE(shows_bar, false))
        fputs("\r\033[K", stderr);
}

void show_bar(const char *what, uint64_t part, uint64_t whole, const char *count)
{
    if (!isatty(STDERR_FILENO))
        return;
    erase_bar();
    fprintf(stderr, "%s %s %s", what, bar(part, whole).text, count);
    shows_bar = true;
}

void warn_user(const char *format, ...)
{
    char text[4096];
    va_list arguments;

    /* Both may go to one pipe. */
    fflush(stdout);
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    AUTO_FREE char *line = text_printable(text);
    fflush(stdout);
    erase_bar();
    fprintf(stderr, "hugekeep: %s\n", line);
}

int fail_with(int r, const Error *error)
{
    bool is_bad_input = r == -EINVAL || r == -ESRCH;
    return fail(is_bad_input ? EXIT_USAGE : EXIT_FAILED, "%s", error->text);
}

void show_progress(const Notice *notice)
{
    /* Writes come between the steps of a growth, and would make the bar flicker. */
    if (notice->kind == NOTICE_WRITE)
        return;
    if (notice->kind == NOTICE_STEP)
        warn_user("%s", notice->text);
    erase_bar();
    if (notice->kind == NOTICE_PROGRESS && notice->pages < notice->target)
        show_bar(PATH("growing the %s pool", SIZE(notice->page_bytes)), notice->pages, notice->target,
                 PATH("%" PRIu64 " of %" PRIu64, notice->pages, notice->target));
}

void print_json(json_t *value)
{
    /* As ASCII, no name can act on a terminal. */
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
}
