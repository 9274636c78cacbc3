#include "config/patroni.h"

#include "base/text.h"

bool text_is_patroni_config(const char *text)
{
    static const char *const keys[] = { "scope:", "restapi:", "bootstrap:", "postgresql:", "data_dir:" };
    size_t found = 0;

    FOR_EACH(key, keys, ARRAY_SIZE(keys))
        found += strstr(text, *key) != NULL;
    return found >= 2;
}
