/* What several commands do alike. */
#include <stdarg.h>

#include "base/clock.h"
#include "cli/cli.h"
#include "cli/table.h"
#include "postgres/json.h"

static volatile sig_atomic_t interrupted;
static bool shows_progress;

static void end_progress(void)
{
    if (TAKE(shows_progress, false))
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
    end_progress();
    fprintf(stderr, "hugekeep: %s\n", line);
}

int fail_with(int r, const Error *error)
{
    return fail(r == -EINVAL || r == -ESRCH ? EXIT_USAGE : EXIT_FAILED, "%s", error->text);
}

Keeper keeper_for(const Options *options, const Config *config)
{
    return (Keeper){ .kernel = kernel_real(), .config = config, .places = options->places };
}

static void show_notice(const Notice *notice)
{
    if (notice->kind == NOTICE_STEP)
        warn_user("%s", notice->text);
    end_progress();
    if (notice->kind != NOTICE_PROGRESS || notice->pages >= notice->target || !isatty(STDERR_FILENO))
        return;
    fprintf(stderr, "growing the %s pool %s %" PRIu64 " of %" PRIu64, SIZE(notice->page_bytes),
            bar(notice->pages, notice->target).text, notice->pages, notice->target);
    shows_progress = true;
}

static void on_interrupt(int number)
{
    interrupted = number;
}

void keeper_attend(Keeper *keeper)
{
    /* The second signal kills. */
    const struct sigaction once = { .sa_handler = on_interrupt, .sa_flags = SA_RESETHAND };

    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    keeper->stop = &interrupted;
    keeper->notify = show_notice;
}

void config_load_leniently(const Options *options, Config *ret, Error *ret_problem)
{
    if (config_load(options->config_file, ret, ret_problem) == 0) {
        ret_problem->text[0] = '\0';
        return;
    }
    config_free(ret);
    if (last_good_load(&options->places, ret) == 0)
        return;
    config_free(ret);
    config_init(ret);
}

void json_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void warn_of_each(const json_t *report, const char *key, const char *prefix)
{
    json_t *text;
    size_t index;

    json_array_foreach(json_object_get(report, key), index, text)
        warn_user("%s%s", prefix, json_string_value(text));
}

/* Text has the reasons in it; a format for programs leaves a person only stderr. */
static void warn_of_shortfalls(const json_t *report, const char *key)
{
    json_t *item;
    size_t index;

    json_array_foreach(json_object_get(report, key), index, item)
        if (*json_string_at(item, "sizing_problem") ||
            (json_true_at(report, "short") && *json_string_at(item, "reason")))
            warn_user("%s: %s", json_string_at(item, "name"), json_string_at(item, "reason"));
}

int report_print(const Options *options, const json_t *report, bool is_done)
{
    if (options->format == FORMAT_KUBERNETES)
        return plan_print_kubernetes(report);
    if (options->format == FORMAT_TEXT) {
        plan_print_text(report, is_done);
    } else {
        if (options->format == FORMAT_CMDLINE)
            plan_print_cmdline(report);
        else if (options->format == FORMAT_SYSCTL)
            plan_print_sysctl(report);
        else
            json_print(report);
        warn_of_shortfalls(report, "clusters");
        warn_of_shortfalls(report, "reserves");
    }
    warn_of_each(report, "warnings", "warning: ");
    warn_of_each(report, "errors", "");
    if (json_array_size(json_object_get(report, "errors")))
        return EXIT_FAILED;
    return json_true_at(report, "short") ? EXIT_SHORT : EXIT_DONE;
}
