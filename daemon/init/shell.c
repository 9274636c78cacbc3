#include "init/syntax.h"

#define WORD_BYTES 4096

typedef struct {
    const char *at;
    Words *environment, *words;
    char quote;
    char word[WORD_BYTES];
    size_t length;
    bool has_word; /* though it may be empty, like "" */
    bool is_redirection;
} Reader;

static void put(Reader *reader, char letter)
{
    reader->has_word = true;
    if (reader->length == WORD_BYTES - 1) {
        reader->word[reader->length - 1] = *UNTOLD;
        return;
    }
    reader->word[reader->length++] = letter;
    reader->word[reader->length] = '\0';
}

static void drop_word(Reader *reader)
{
    reader->word[0] = '\0';
    reader->length = 0;
    reader->has_word = false;
}

static bool is_assigning(const Reader *reader)
{
    return !reader->words->count && is_assignment(reader->word);
}

static void end_word(Reader *reader)
{
    const char *word = reader->word;
    bool is_prefix = !reader->words->count &&
                     (text_equal(word, "export") || text_equal(word, "readonly") || text_equal(word, "exec"));

    if (!reader->has_word)
        return;
    if (!reader->is_redirection && !is_prefix)
        words_add(is_assigning(reader) ? reader->environment : reader->words, word);
    reader->is_redirection = false;
    drop_word(reader);
}

static void put_value(Reader *reader, const char *value)
{
    bool is_split = !reader->quote && !is_assigning(reader);

    for (; value && *value; value++)
        if (is_split && strchr(" \t\n", *value))
            end_word(reader);
        else
            put(reader, *value);
}

static void skip_untold(Reader *reader, char closing)
{
    const char *end = strchrnul(reader->at, closing);

    reader->at = *end ? end + 1 : end;
    put(reader, *UNTOLD);
}

/* After a dollar sign: NAME, {NAME}, and {NAME:-plain text} or {NAME:=plain text}. */
static void expand(Reader *reader)
{
    bool has_braces = *reader->at == '{';
    const char *start = reader->at + has_braces, *rest = start + variable_length(start);
    AUTO_FREE char *name = must(strndup(start, (size_t)(rest - start)));
    const char *value = environment_get(reader->environment, name), *end = rest + strcspn(rest, "}$`\"'\\");

    if (*reader->at == '(') {
        skip_untold(reader, ')');
    } else if (!has_braces || *rest == '}') {
        reader->at = rest + has_braces;
        put_value(reader, *name ? value : UNTOLD);
    } else if (*end == '}' && (text_after(rest, ":-") || text_after(rest, ":="))) {
        AUTO_FREE char *fallback = must(strndup(rest + 2, (size_t)(end - rest - 2)));
        bool is_set = value && *value;
        if (!is_set && rest[1] == '=')
            words_add_format(reader->environment, "%s=%s", name, fallback);
        reader->at = end + 1;
        put_value(reader, is_set ? value : fallback);
    } else {
        skip_untold(reader, '}');
    }
}

/* The 2 of 2>&1 is no argument either. */
static void begin_redirection(Reader *reader)
{
    if (strspn(reader->word, "0123456789") == reader->length)
        drop_word(reader);
    end_word(reader);
    reader->at += strspn(reader->at, "<>&");
    reader->is_redirection = true;
}

static void read_unquoted(Reader *reader, char letter)
{
    if (letter == '"' || letter == '\'') {
        reader->quote = letter;
        reader->has_word = true;
    } else if (letter == '#' && !reader->has_word) {
        reader->at = strchrnul(reader->at, '\n');
    } else if (letter == '<' || letter == '>') {
        begin_redirection(reader);
    } else if (strchr(" \t\r", letter)) {
        end_word(reader);
    } else {
        put(reader, letter);
    }
}

static void read_letter(Reader *reader, char letter)
{
    bool is_special = reader->quote != '\'';
    char next = *reader->at;

    if (letter == reader->quote) {
        reader->quote = '\0';
    } else if (is_special && letter == '\\' && next && (!reader->quote || strchr("\"\\$`\n", next))) {
        reader->at++;
        if (next != '\n')
            put(reader, next);
    } else if (is_special && letter == '$') {
        expand(reader);
    } else if (is_special && letter == '`') {
        skip_untold(reader, '`');
    } else if (reader->quote) {
        put(reader, letter);
    } else {
        read_unquoted(reader, letter);
    }
}

bool shell_next_command(const char **script, Words *environment, Words *ret)
{
    Reader reader = { .at = *script, .environment = environment, .words = ret };

    if (!**script)
        return false;
    while (*reader.at && (reader.quote || !strchr("\n;&|", *reader.at)))
        read_letter(&reader, *reader.at++);
    if (reader.quote)
        put(&reader, *UNTOLD);
    end_word(&reader);
    *script = *reader.at ? reader.at + 1 : reader.at;
    return true;
}

void shell_read(Words *environment, const char *script)
{
    for (Words ignored = { 0 }; shell_next_command(&script, environment, &ignored);)
        words_free(&ignored);
}
