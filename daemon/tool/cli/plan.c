/* hugekeep plan: what `apply` would do, here or on a host that the flags describe. */
#include "kernel/kernel.h"
#include "report/table.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"
#include "tool/cli/plan_fit.h"
#include "tool/cli/print.h"

static void tell(const Options *options, const char *note)
{
    if (options->format == FORMAT_TEXT)
        print_line(NULL, note);
    else if (options->format != FORMAT_JSON)
        warn_user("%s", note);
}

static void explain_what_if(const Options *options, const Report *report)
{
    const ClusterReport *cluster = report_find_what_if(report);

    if (!cluster || options->format == FORMAT_KUBERNETES)
        return;
    uint64_t room = size_sub(cluster->pages.value, cluster->lacking_pages);
    if (!report->alone)
        tell(options,
             MESSAGE("This is the plan for the whole host at the restart of %s; nothing was changed.",
                     cluster->name));
    if (!report->alone && !cluster->fits_after_apply && room)
        tell(options,
             MESSAGE("`hugekeep plan --cluster %s --fit %" PRIu64
                     "MB` gives the largest shared_buffers that it can have.",
                     path_quote(cluster->name).text, size_mul(room, cluster->page_bytes.value) / MiB(1)));
    if (report->alone && (options->what_if.data_directory || options->what_if.conf))
        tell(options, "This looks at one cluster alone, as if the host had no other; `hugekeep plan "
                      "--cluster NAME` takes the others into account.");
}

static int make_plan(const Options *options, const LocalKeeper *keeper, Report *ret, Error *error)
{
    Intent intent = {
        .occasion = &OCCASION_PLAN,
        .caller = direct_caller(),
        .alone = what_if_names_cluster(&keeper->what_if),
        .memory_bytes = options->memory_bytes,
    };
    int r = local_run(keeper, intent, ret, error);

    /* What a cluster on another host needs says nothing of what is to change on this one. */
    ret->is_for_other_host = intent.alone && intent.memory_bytes;
    if (ret->is_for_other_host) {
        ret->changes.count = 0;
        ret->changed = false;
    }
    return r;
}

static int print_plan(const Options *options, const Report *report)
{
    int exit_code = plan_print(options->format, report, false);

    explain_what_if(options, report);
    return report_what_if_is_refused(report) ? EXIT_USAGE : exit_code;
}

static int plan_with_buffers(const Options *options, LocalKeeper keeper, uint64_t megabytes, Report *ret,
                             Error *error)
{
    CLEANUP(words_free) Words settings = { 0 };

    words_add_all(&settings, &keeper.what_if.settings);
    words_add_format(&settings, "shared_buffers=%" PRIu64 "MB", megabytes);
    keeper.what_if.settings = settings;
    return make_plan(options, &keeper, ret, error);
}

static uint64_t whole_segment_bytes(const ClusterReport *cluster)
{
    return size_add(cluster->segment_bytes.value, cluster->extension_overhead_bytes);
}

/* A pod's page size is that of its node, and not this machine's. */
static uint64_t page_bytes_for(const Options *options, const ClusterReport *cluster)
{
    return options->format == FORMAT_KUBERNETES ? kubernetes_page_bytes(cluster) : cluster->page_bytes.value;
}

/* The size of --fit, rounded down to whole pages. */
static uint64_t room_bytes_for(const Options *options, uint64_t fit_bytes, const ClusterReport *cluster)
{
    uint64_t page_bytes = page_bytes_for(options, cluster);

    return page_bytes ? fit_bytes / page_bytes * page_bytes : fit_bytes;
}

static int tell_that_nothing_fits(const Options *options, uint64_t fit_bytes, const ClusterReport *cluster)
{
    uint64_t room_bytes = room_bytes_for(options, fit_bytes, cluster);
    uint64_t page_bytes = MAX(page_bytes_for(options, cluster), MiB(1));
    uint64_t least_mb = round_up(whole_segment_bytes(cluster), page_bytes) / MiB(1);
    uint64_t extension_bytes = size_add(cluster->extension_bytes.value, cluster->extension_overhead_bytes);
    uint64_t rest_bytes = size_sub(whole_segment_bytes(cluster), size_add(extension_bytes, MiB(1)));
    Message room = message_format("%s", SIZE(fit_bytes));

    if (!room_bytes)
        return fail(EXIT_SHORT, "%s: nothing fits %s, since one of its huge pages has %s. Raise --fit",
                    cluster->name, room.text, SIZE(page_bytes));
    if (room_bytes < fit_bytes)
        room = message_format("%s, which is %s in whole pages of %s", room.text, SIZE(room_bytes),
                              SIZE(page_bytes));
    return fail(
        EXIT_SHORT,
        "%s: nothing fits %s. With shared_buffers = 1MB it still needs %s: %s for extensions and %s "
        "for the rest%s%s. Raise --fit to %" PRIu64 "MB or more, or try a lower value for that part with -c",
        cluster->name, room.text, SIZE(whole_segment_bytes(cluster)), SIZE(extension_bytes), SIZE(rest_bytes),
        cluster->largest_rest[0] ? ", whose largest part is " : "", cluster->largest_rest, least_mb);
}

/* With no flag that names a cluster, --fit is about the host's one cluster, or else about a new one. */
static int name_only_cluster(const Options *options, const LocalKeeper *keeper, Message *ret_name,
                             Error *error)
{
    CLEANUP(report_free) Report report = { 0 };
    LocalKeeper quick = *keeper;

    quick.what_if.estimate = true;
    int r = make_plan(options, &quick, &report, error);
    FOR_EACH_IN(cluster, report.clusters) {
        if (cluster->managed && ret_name->text[0])
            return error_set(error, -EINVAL,
                             "--fit: this host has several clusters (%s, %s); add --cluster NAME",
                             ret_name->text, cluster->name);
        if (cluster->managed)
            SET(ret_name->text, cluster->name);
    }
    return r;
}

static int plan_to_fit(const Options *options, uint64_t fit_bytes, LocalKeeper keeper)
{
    CLEANUP(report_free) Report best = { 0 };
    FitSearch search = { 0 };
    Message name = { "" };
    Error error;

    /* With both its memory and its version given, the question is about another host's cluster. */
    bool is_elsewhere = options->memory_bytes && keeper.what_if.version;
    if (!is_elsewhere && !keeper.what_if.cluster && !what_if_names_cluster(&keeper.what_if)) {
        int r = name_only_cluster(options, &keeper, &name, &error);
        if (r < 0)
            return fail_with(r, &error);
        keeper.what_if.cluster = name.text[0] ? name.text : NULL;
    }
    for (uint64_t tried = fit_first(fit_bytes), next; tried; tried = next) {
        CLEANUP(report_free) Report report = { 0 };
        int r = plan_with_buffers(options, keeper, tried, &report, &error);
        if (r < 0)
            return fail_with(r, &error);

        const ClusterReport *cluster = report_find_what_if(&report);
        if (cluster->sizing == SIZING_NONE || report_what_if_is_refused(&report)) {
            const Reason *why = cluster->sizing_problem.id ? &cluster->sizing_problem : &cluster->reason;
            return fail(report_what_if_is_refused(&report) ? EXIT_USAGE : EXIT_FAILED,
                        "%s: cannot be sized: %s", cluster->name, reason_text(why).text);
        }
        next = fit_next(&search, tried, whole_segment_bytes(cluster),
                        room_bytes_for(options, fit_bytes, cluster));
        if (!next && !search.fits)
            return tell_that_nothing_fits(options, fit_bytes, cluster);
        if (search.fits == tried) {
            report_free(&best);
            best = TAKE(report, (Report){ 0 });
        }
    }

    const ClusterReport *fitted = report_find_what_if(&best);
    bool is_refused =
        options->format != FORMAT_KUBERNETES && fitted && fitted->wants_pages && !fitted->fits_after_apply;
    /* "1.4GB" would hide the size that was asked about. */
    bool is_in_mb = fit_bytes % GiB(1) && fit_bytes % MiB(1) == 0;
    Message room =
        is_in_mb ? message_format("%" PRIu64 "MB", fit_bytes >> 20) : message_format("%s", SIZE(fit_bytes));
    Message answer =
        message_format("shared_buffers = %" PRIu64 "MB is the most that fits %s%s.", search.fits, room.text,
                       is_refused ? ", but this host cannot set that much aside. The reason is below, with a "
                                    "value that it can serve"
                                  : "");
    if (options->format == FORMAT_KUBERNETES)
        printf("# %s\n", answer.text);
    else
        tell(options, answer.text);
    return print_plan(options, &best);
}

/* A share is of the memory of the host that is planned for, in whole MB. */
static uint64_t find_fit_bytes(const Options *options)
{
    Host host = { .memory_bytes = options->memory_bytes };

    if (!options->fit.permyriad)
        return options->fit.bytes;
    if (!options->memory_bytes)
        kernel_read_host(kernel_real(), &host, &(Error){ 0 }); /* the plan itself tells of a failure */
    return MAX(amount_bytes(options->fit, host.memory_bytes) / MiB(1), 1) * MiB(1);
}

int command_plan(const Options *options)
{
    CLEANUP(config_free) Config config = { 0 };
    CLEANUP(report_free) Report report = { 0 };
    LocalKeeper keeper = direct_keeper(options, &config);
    const char *binary = options->what_if.binary;
    uint64_t fit_bytes = find_fit_bytes(options);
    Error error;

    keeper.what_if = options->what_if;
    keeper.what_if.cluster = options->cluster;
    keeper.what_if.keeps_least = options->cluster && !fit_bytes;
    if (options->cluster && what_if_names_cluster(&keeper.what_if))
        return fail(EXIT_USAGE,
                    "--cluster plans the whole host, and -D, --postgresql-conf and --postgres plan "
                    "one cluster alone; give one or the other");
    if (config_load(options->config_file, &config, &error) < 0)
        return fail(EXIT_USAGE, "%s", error.text);
    if (binary && !options->root && access(binary, X_OK) < 0)
        return fail(EXIT_USAGE, "--postgres %s: %s", binary, strerror(errno));
    if (fit_bytes)
        return plan_to_fit(options, fit_bytes, keeper);

    int r = make_plan(options, &keeper, &report, &error);
    return r < 0 ? fail_with(r, &error) : print_plan(options, &report);
}
