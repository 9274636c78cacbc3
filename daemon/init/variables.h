/* The variables that a service starts with, from files that may be root's secret or a user's own. */
#pragma once

#include "init/services.h"
#include "init/unit_file.h"
#include "plan/reason.h"

typedef struct {
    const Service *service;
    Owner reader;          /* the service's user; where that is root, the default owner */
    bool skips_late_paths; /* early in a boot: leaves alone what path_is_at_hand() refuses */
} ServiceQuery;

/* Starts zeroed. */
typedef struct {
    Words environment;
    Words files;           /* all that were read or looked for */
    Reason problem;        /* with one that could not be read */
    Reason roots_distrust; /* of one that root left to the reader */
} Variables;

/* For a child that is still root, and is the reader afterwards. Root reads only the files that no one else
 * could have put there, and the reader the others. */
void variables_read(const ServiceQuery *query, const UnitFile *unit, Variables *ret);
void variables_free(Variables *variables);

/* For a file of a service's that file_read() refused. */
Reason variables_unread(const char *path, int error);
