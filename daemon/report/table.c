#include "report/table.h"

#include "base/size.h"

static bool has_printed, owes_break;

Table table_new(const char *alignment, const char *headings)
{
    AUTO_FREE char *copy = text_copy(headings);
    Table table = { .alignment = alignment };

    for (char *cursor = copy, *heading; (heading = strsep(&cursor, "|"));)
        table_add(&table, DIM, "%s", heading);
    return table;
}

void table_add(Table *table, Tone tone, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    text_vprint(text, sizeof text, format, arguments);
    va_end(arguments);
    *APPEND(table->cells, table->count) = (Cell){ text_printable(text), tone };
}

void table_add_size(Table *table, Count bytes)
{
    table_add(table, PLAIN, "%s", bytes.known ? SIZE(bytes.value) : "-");
}

void table_add_number(Table *table, uint64_t number)
{
    table_add(table, PLAIN, "%" PRIu64, number);
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xC0) != 0x80;
    return width;
}

static void print_toned(const char *text, Tone tone)
{
    static const char *const codes[] = { [GOOD] = "32", [BAD] = "1;31", [DIM] = "1" };
    const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");

    if (tone != PLAIN && isatty(STDOUT_FILENO) && !(no_color && *no_color) &&
        !(terminal && text_equal(terminal, "dumb")))
        printf("\033[%sm%s\033[0m", codes[tone], text);
    else
        fputs(text, stdout);
}

static void begin_line(void)
{
    if (TAKE(owes_break, false) && has_printed)
        putchar('\n');
    has_printed = true;
}

static void print_cells(const Table *table)
{
    size_t columns = strlen(table->alignment), widths[16] = { 0 }, gap = 0;

    for (size_t i = 0; i < table->count; i++)
        widths[i % columns] = MAX(widths[i % columns], width_of(table->cells[i].text));
    for (size_t i = 0; i < table->count; i++) {
        const Cell *cell = &table->cells[i];
        size_t column = i % columns, padding = widths[column] - width_of(cell->text);
        bool is_right = table->alignment[column] == 'r';

        begin_line();
        /* Blanks are owed rather than printed, so that no line ends in them. */
        gap += is_right ? padding : 0;
        if (cell->text[0]) {
            printf("%*s", (int)TAKE(gap, 0), "");
            print_toned(cell->text, cell->tone);
        }
        gap += 2 + (is_right ? 0 : padding);
        if (column == columns - 1) {
            putchar('\n');
            gap = 0;
        }
    }
}

void table_print(Table *table)
{
    print_break();
    if (table->count > strlen(table->alignment))
        print_cells(table);
    print_break();
    FOR_EACH(cell, table->cells, table->count)
        free(cell->text);
    free(table->cells);
}

void print_break(void)
{
    owes_break = true;
}

void print_line(const char *subject, const char *text)
{
    AUTO_FREE char *joined = subject ? text_format("%s: %s", subject, text) : text_copy(text);
    AUTO_FREE char *line = text_printable(joined);

    begin_line();
    puts(line);
}

Bar bar(uint64_t part, uint64_t whole)
{
    const uint64_t width = sizeof(Bar) - 3;
    uint64_t filled = 0;
    Bar made;

    if (part && part >= whole)
        filled = width;
    else if (part)
        filled = MAX(part * width / whole, 1);
    PRINT(made.text, "[%.*s%.*s]", (int)filled, "####################", (int)(width - filled),
          "....................");
    return made;
}
