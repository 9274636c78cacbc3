/* Strings, and the ways in which foreign bytes are kept harmless. */
#pragma once

#include <stdarg.h>

#include "base/base.h"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix`, or NULL. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

char *text_copy(const char *text);
char *text_format(const char *format, ...) PRINTF(1, 2);

/* Into a fixed buffer. What does not fit ends with "…", and the result is then false. NULL copies as "". */
bool text_set(char *buffer, size_t buffer_bytes, const char *text);
bool text_print(char *buffer, size_t buffer_bytes, const char *format, ...) PRINTF(3, 4);
bool text_vprint(char *buffer, size_t buffer_bytes, const char *format, va_list arguments) PRINTF(3, 0);
#define SET(buffer, text) text_set(buffer, sizeof(buffer), text)
#define PRINT(buffer, ...) text_print(buffer, sizeof(buffer), __VA_ARGS__)

/* Words for a person, with room for three paths of the greatest length: a remedy can name two clusters by
 * their data directories, and the file that sets shared_buffers. What is longer ends with "…". */
#define MESSAGE_BYTES (4 * PATH_BYTES)

typedef struct {
    char text[MESSAGE_BYTES];
} Message;

Message message_format(const char *format, ...) PRINTF(1, 2);
#define MESSAGE(...) (message_format(__VA_ARGS__).text)

/* Edits between two words, ignoring case: for "did you mean". */
size_t text_distance(const char *a, const char *b);

/* FNV-1a, to notice change; chain calls from HASH_START. */
#define HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count);
uint64_t hash_text(uint64_t hash, const char *text);

/* JSON needs UTF-8 and paths are any bytes, so a stray byte B travels as the private code point
 * U+10FF00 + B. text_from_utf8() undoes that exactly, in place. */
char *text_to_utf8(const char *bytes);
char *text_from_utf8(char *text);

/* One line that is safe on a terminal and in a log: controls, the marks that reorder text, and stray bytes
 * become \xNN. The second does that to the ASCII characters in `unwanted` too. */
char *text_printable(const char *bytes);
char *text_printable_without(const char *bytes, const char *unwanted);

/* An owned list of strings. `items` ends with NULL unless the list is empty. */
typedef struct {
    char **items;
    size_t count;
} Words;

void words_add(Words *words, const char *word);
void words_add_format(Words *words, const char *format, ...) PRINTF(2, 3);
void words_add_all(Words *words, const Words *more);
void words_sort(Words *words); /* by strcmp() */
bool words_have(const Words *words, const char *word);
void words_free(Words *words);

/* Appends the words of a command line, with the shell's quotes and backslashes and no expansion.
 * -EINVAL for an open quote. */
int words_split(Words *words, const char *line);
