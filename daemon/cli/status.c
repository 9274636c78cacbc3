#include "base/clock.h"
#include "cli/cli.h"
#include "postgres/json.h"
#include "service/client.h"

#define DAEMON_PATIENCE_USEC SECONDS(5)

int status_fetch(const Options *options, json_t **ret, Error *error)
{
    CLEANUP(config_free) Config config = { 0 };
    Keeper keeper = keeper_for(options, &config);
    Request request = { .kind = REQUEST_STATUS };
    Error silence, config_problem;

    int asked = client_call(options->places.runtime_directory, &request, now_usec() + DAEMON_PATIENCE_USEC,
                            ret, &silence);
    if (asked == 0)
        return 0;

    config_load_leniently(options, &config, &config_problem);
    keeper.config_error = config_problem.text[0] ? config_problem.text : NULL;
    int r = keeper_status(&keeper, ret, error);
    if (r == 0 && asked != -ECONNREFUSED) {
        json_array_append_new(json_object_get(*ret, "warnings"), json_text(silence.text));
        json_object_set_new(*ret, "daemon_error", json_text(silence.text));
    }
    return r;
}

int status_fetch_for_monitor(const Options *options, json_t **ret, Error *error)
{
    int r = status_fetch(options, ret, error);
    if (r < 0 || !json_true_at(*ret, "daemon") || *json_string_at(*ret, "config_error"))
        return r;

    CLEANUP(config_free) Config config = { 0 };
    r = config_load(options->config_file, &config, error);
    if (r < 0 && r != -EACCES)
        json_object_set_new(*ret, "config_error", json_text(error->text));
    return 0;
}

int command_status(const Options *options)
{
    json_auto_t *status = NULL;
    Error error;

    bool is_for_monitor = options->format == FORMAT_PROMETHEUS;
    int r = (is_for_monitor ? status_fetch_for_monitor : status_fetch)(options, &status, &error);
    if (r < 0)
        return fail_with(r, &error);
    if (is_for_monitor) {
        status_print_prometheus(options, status);
        return EXIT_DONE;
    }
    if (options->format == FORMAT_JSON)
        json_print(status);
    else
        status_print_text(status);

    /* A daemon's config is its own affair; this process's is the command's input. */
    if (!json_true_at(status, "daemon") && *json_string_at(status, "config_error"))
        return fail(EXIT_USAGE, "%s", json_string_at(status, "config_error"));
    return EXIT_DONE;
}
