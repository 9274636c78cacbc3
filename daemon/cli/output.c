#include "cli/output.h"

#include <stdarg.h>

#include "report/table.h"

static bool shows_bar;

static void erase_bar(void)
{
    if (TAKE(shows_bar, false))
        fputs("\r\033[K", stderr);
}

void warn_user(const char *format, ...)
{
    char text[4096];
    va_list arguments;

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
    if (notice->kind != NOTICE_PROGRESS || notice->pages >= notice->target || !isatty(STDERR_FILENO))
        return;
    fprintf(stderr, "growing the %s pool %s %" PRIu64 " of %" PRIu64, SIZE(notice->page_bytes),
            bar(notice->pages, notice->target).text, notice->pages, notice->target);
    shows_bar = true;
}

void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(value);
}
