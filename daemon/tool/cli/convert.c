/* hugekeep convert: moves a running server's shared memory onto transparent huge pages. */
#include "tool/convert/convert.h"
#include "kernel/proc.h"
#include "postgres/find/find.h"
#include "report/json.h"
#include "report/table.h"
#include "tool/cli/cli.h"
#include "tool/cli/fetch.h"

/* A section may have renamed a Debian cluster. pg_ctlcluster still names its config on the command line. */
static bool runs_as_debians(const ClusterReport *cluster, const char *name)
{
    CLEANUP(words_free) Words arguments = { 0 };

    return cluster->pid.known && process_arguments((pid_t)cluster->pid.value, &arguments) == 0 &&
           words_have(&arguments, MESSAGE("config_file=" DEBIAN_CONF_ROOT "/%s/postgresql.conf", name));
}

static const ClusterReport *find_cluster(const Report *status, const char *name)
{
    const ClusterReport *named = find_by_any_name(status, name);

    FOR_EACH_IN(cluster, status->clusters)
        if (!named && runs_as_debians(cluster, layout_name_of_instance(name).text))
            return cluster;
    return named;
}

static void show_conversion(uint64_t passed_bytes, uint64_t whole_bytes)
{
    show_bar("converting", passed_bytes, whole_bytes,
             MESSAGE("%s of %s", SIZE(passed_bytes), SIZE(whole_bytes)));
}

static json_t *conversion_to_json(const ClusterReport *cluster, const Conversion *conversion)
{
    json_t *object = json_object();

    json_object_set_new(object, "name", json_text(cluster->name));
    json_object_set_new(object, "pid", json_count(cluster->pid.value));
    json_object_set_new(object, "complete", json_boolean(!conversion->reason_id));
    json_object_set_new(object, "page_bytes", json_count(conversion->page_bytes));
    json_object_set_new(object, "segment_bytes", json_count(conversion->segment_bytes));
    json_object_set_new(object, "pool_bytes", json_count(conversion->pool_bytes));
    json_object_set_new(object, "touched_bytes", json_count(conversion->touched_bytes));
    json_object_set_new(object, "moved_bytes", json_count(conversion->moved_bytes));
    json_object_set_new(object, "added_bytes", json_count(conversion->added_bytes));
    json_object_set_new(object, "page_table_bytes_before", count_to_json(conversion->table_bytes_before));
    json_object_set_new(object, "page_table_bytes_after", count_to_json(conversion->table_bytes_after));
    json_object_set_new(object, "reason_id", json_text(conversion->reason_id));
    json_object_set_new(object, "reason", json_text(conversion->reason.text));
    return object;
}

static void print_conversion(const ClusterReport *cluster, const Conversion *conversion)
{
    Table table =
        table_new("lrrrrrrr", "CLUSTER|SEGMENT|ON THE POOL|TOUCHED|MOVED|ADDED|PAGE TABLES BEFORE|AFTER");
    uint64_t untouched_bytes = conversion->segment_bytes - conversion->pool_bytes - conversion->touched_bytes;

    table_add(&table, PLAIN, "%s", cluster->name);
    table_add(&table, PLAIN, "%s", SIZE(conversion->segment_bytes));
    table_add_size(&table, count_unless_zero(conversion->pool_bytes));
    table_add(&table, PLAIN, "%s", SIZE(conversion->touched_bytes));
    table_add(&table, conversion->reason_id ? BAD : GOOD, "%s", SIZE(conversion->moved_bytes));
    table_add(&table, PLAIN, "%s", SIZE(conversion->added_bytes));
    table_add_size(&table, conversion->table_bytes_before);
    table_add_size(&table, conversion->table_bytes_after);
    table_print(&table);

    if (conversion->reason_id)
        print_line("Not all of its shared memory is moved onto transparent huge pages",
                   conversion->reason.text);
    else if (untouched_bytes >= conversion->page_bytes)
        print_line(NULL, MESSAGE("The server has not touched %s of its shared memory yet, so that was not "
                                 "moved. Run this again once shared_buffers has filled.",
                                 SIZE(untouched_bytes)));
}

int command_convert(const Options *options)
{
    CLEANUP(report_free) Report status = { 0 };
    Conversion conversion;
    Error error;

    if (!options->cluster)
        return fail(EXIT_USAGE, "`convert` needs --cluster NAME; `hugekeep status` lists the clusters");
    if (options->root)
        return fail(EXIT_USAGE, "`convert` works on a server of this machine, so it takes no --root");
    if (geteuid() != 0)
        return fail(EXIT_FAILED, "only root may move a server's memory; run this with sudo");

    int r = fetch_status(options, &status, &error);
    if (r < 0)
        return fail_with(r, &error);
    /* A conversion must leave keep_available free. With a broken config and no daemon, that would be an old
     * value or the default. */
    if (status.config_error[0] && !status.daemon)
        return fail(EXIT_USAGE, "%s", status.config_error);

    const ClusterReport *cluster = find_cluster(&status, options->cluster);
    if (!cluster)
        return fail(EXIT_USAGE, "there is no cluster \"%s\"; `hugekeep status` lists them", options->cluster);
    if (cluster->running == TRUTH_NO)
        return fail(
            EXIT_FAILED,
            "%s: it is stopped, so it has no memory to move. After `hugekeep apply` it starts on the pool",
            cluster->name);
    if (!cluster->pid.known)
        return fail(EXIT_FAILED, "%s: its server cannot be seen; `hugekeep check` tells why", cluster->name);

    r = convert_run(cluster, status.memory.keep_available_bytes, show_conversion, &conversion, &error);
    erase_bar();
    if (r < 0)
        return fail(EXIT_FAILED, "%s: %s", cluster->name, error.text);
    if (options->format == FORMAT_JSON)
        print_json(conversion_to_json(cluster, &conversion));
    else
        print_conversion(cluster, &conversion);
    return conversion.reason_id ? EXIT_SHORT : EXIT_DONE;
}
