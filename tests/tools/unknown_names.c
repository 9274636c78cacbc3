/* Prints those of the names that hugekeep would refuse as settings of that major. */
#include "postgres/conf/settings.h"

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: unknown_names MAJOR NAME...\n", stderr);
        return 2;
    }
    for (int i = 2; i < argc; i++) {
        CLEANUP(settings_free) Settings settings = { 0 };
        settings_add(&settings, argv[i], "", "argument");
        if (settings_check_names(&settings, (unsigned)strtoul(argv[1], NULL, 10), NULL) < 0)
            puts(argv[i]);
    }
    return 0;
}
