#include "base/error.h"

int error_set(Error *error, int code, const char *format, ...)
{
    Error made;
    va_list arguments;

    va_start(arguments, format);
    text_vprint(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    if (error)
        *error = made;
    return code;
}
