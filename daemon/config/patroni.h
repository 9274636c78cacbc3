/* Patroni's own config, which people give where one of PostgreSQL's or hugekeep's is wanted. */
#pragma once

#include <stdbool.h>

/* For a text that has been refused, to say why in better words. */
bool text_is_patroni_config(const char *text);
