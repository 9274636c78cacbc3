/* Messages, progress and JSON, and the cells and lines that several commands print. */
#include <stdarg.h>

#include "base/file.h"
#include "report/fields.h"
#include "report/table.h"
#include "tool/cli/cli.h"
#include "tool/cli/print.h"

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
    char text[3 * MESSAGE_BYTES]; /* room for a name, a cause and a remedy */
    va_list arguments;

    va_start(arguments, format);
    text_vprint(text, sizeof text, format, arguments);
    va_end(arguments);

    AUTO_FREE char *line = text_printable(text);
    /* stdout and stderr may go to one pipe, where the lines should keep their order. */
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
        show_bar(MESSAGE("growing the %s pool", SIZE(notice->page_bytes)), notice->pages, notice->target,
                 MESSAGE("%" PRIu64 " of %" PRIu64, notice->pages, notice->target));
}

void print_json(json_t *value)
{
    /* As ASCII, no name can act on a terminal. */
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
}

void cell_name_and_state(Table *table, const ClusterReport *cluster)
{
    static const char *const states[] = {
        [TRUTH_UNKNOWN] = "unknown", [TRUTH_NO] = "stopped", [TRUTH_YES] = "running"
    };

    table_add(table, PLAIN, "%s", cluster->name);
    table_add(table, PLAIN, "%s", states[cluster->running]);
}

void cell_pages(Table *table, Count pages, Count page_bytes)
{
    if (pages.value)
        table_add(table, PLAIN, "%" PRIu64 " x %s", pages.value, SIZE(page_bytes.value));
    else
        table_add(table, PLAIN, "-");
}

void cell_sizing(Table *table, Sizing sizing)
{
    static const char *const words[] = {
        [SIZING_NONE] = "-",
        [SIZING_EXACT] = "exactly",
        [SIZING_ESTIMATE] = "by estimate",
        [SIZING_LAST] = "last known",
    };

    table_add(table, PLAIN, "%s", words[sizing]);
}

Message next_start_text(NextStart next_start)
{
    static const char *const meanings[] = {
        [NEXT_START_POOL] = "it would get its huge pages",
        [NEXT_START_ON_DEMAND] = ("the kernel would try to make its huge pages during the start; `hugekeep "
                                  "apply` makes sure of them"),
        [NEXT_START_NO_POOL] =
            "it would start, but not on the pool's huge pages; `hugekeep check` says whether to act",
        [NEXT_START_FAILS] = "it would not start; `hugekeep check` says why",
    };

    return message_format("%s (%s)", NEXT_START_NAMES[next_start], meanings[next_start]);
}

static void print_reason(const char *name, const Reason *reason)
{
    if (reason->cause[0])
        print_line(name, reason_text(reason).text);
}

void print_reasons(const Report *report)
{
    FOR_EACH_IN(cluster, report->clusters) {
        print_reason(cluster->name, &cluster->reason);
        if (cluster->sizing_problem.id != cluster->reason.id)
            print_reason(cluster->name, &cluster->sizing_problem);
    }
    FOR_EACH_IN(reserve, report->reserves)
        print_reason(reserve->name, &reserve->reason);
}

void print_lack_of_clusters(const Report *report)
{
    if (report->clusters.count)
        return;
    if (report->problems.count)
        print_line(NULL, "No PostgreSQL cluster was found, but not every place could be looked at.");
    else
        print_line(NULL, "No PostgreSQL cluster was found. If there is one, start it, or name its "
                         "data_directory in a section [cluster NAME] of hugekeep.conf.");
}
