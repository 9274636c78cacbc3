#include "tool/cli/direct.h"

#include "keeper/keeper.h"
#include "service/service.h"

void direct_log_write(const Notice *notice)
{
    if (notice->kind == NOTICE_WRITE || notice->kind == NOTICE_FELL_BACK)
        log_to_system(notice);
}

LocalKeeper direct_keeper(const Options *options, const Config *config)
{
    return (LocalKeeper){ .config = config,
                          .config_file = options->config_file,
                          .places = options->places,
                          .notify = direct_log_write };
}

Caller direct_caller(void)
{
    return (Caller){ geteuid(), getegid(), getpid() };
}

void direct_config_or_last_good(const Options *options, Config *ret, Error *ret_problem)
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
