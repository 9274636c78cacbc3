/* The commands. Each is the file of its name, and returns its exit code. */
#pragma once

#include "tool/cli/options.h"
#include "tool/cli/output.h"

int command_advise(const Options *options);
int command_plan(const Options *options);
int command_apply(const Options *options);
int command_release(const Options *options);
int command_serve(const Options *options);
int command_status(const Options *options);
int command_check(const Options *options);
int command_ask(const Options *options);
int command_convert(const Options *options);
int command_bench(const Options *options);
int command_exec(const Options *options);
