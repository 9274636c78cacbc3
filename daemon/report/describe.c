/* A Report's types in Varlink's language, by the table in fields.c. */
#include "report/fields.h"
#include "report/shape.h"

static const char *type_name(const Shape *shape, View view)
{
    return view == VIEW_PLAN && shape->plan_name ? shape->plan_name : shape->name;
}

static bool may_be_null(const Field *field)
{
    switch (field->kind) {
    case KIND_NUMBER:
    case KIND_BOOL:
    case KIND_WORDS:
    case KIND_OBJECT:
    case KIND_LIST:
        return false;
    default:
        return !field->never_null;
    }
}

static void write_type_of(FILE *out, const Field *field, View view)
{
    static const char *const types[KIND_LIST + 1] = {
        [KIND_NUMBER] = "int",    [KIND_COUNT] = "int",      [KIND_BOOL] = "bool",
        [KIND_TRUTH] = "bool",    [KIND_TEXT] = "string",    [KIND_CHOICE] = "string",
        [KIND_REASON] = "string", [KIND_WORDS] = "[]string", [KIND_NODES] = "[]int",
    };

    if (may_be_null(field))
        fputs("?", out);
    if (field->kind == KIND_LIST)
        fputs("[]", out);
    fprintf(out, "%s", field->shape ? type_name(field->shape, view) : types[field->kind]);
}

static void write_members(FILE *out, const Shape *shape, View view)
{
    const char *separator = "";

    fputs("(", out);
    FOR_EACH(field, shape->fields, shape->count) {
        if (!(field->views & view))
            continue;
        fprintf(out, "%s\n  %s: ", TAKE(separator, ","), field->key);
        write_type_of(out, field, view);
    }
    fputs("\n)", out);
}

/* Each type comes before its first use, and once. */
static void write_types_in(FILE *out, const Shape *outer, View view, Words *written)
{
    FOR_EACH(field, outer->fields, outer->count) {
        const Shape *shape = field->shape;
        if (!shape || !(field->views & view) || words_have(written, type_name(shape, view)))
            continue;
        write_types_in(out, shape, view, written);
        words_add(written, type_name(shape, view));
        if (shape->comment && view == VIEW_STATUS)
            fprintf(out, "# %s\n", shape->comment);
        fprintf(out, "type %s ", type_name(shape, view));
        write_members(out, shape, view);
        fputs("\n\n", out);
    }
}

char *describe_types(void)
{
    CLEANUP(words_free) Words written = { 0 };
    char *text = NULL;
    size_t bytes;
    FILE *out = must(open_memstream(&text, &bytes));

    /* VIEW_POOLS has a status's types, and leaves out only members that may be null. */
    write_types_in(out, &REPORT_SHAPE, VIEW_STATUS, &written);
    write_types_in(out, &REPORT_SHAPE, VIEW_PLAN, &written);
    write_types_in(out, &ANSWER_SHAPE, VIEW_STATUS, &written);
    fclose(out);
    return must(text);
}

static char *describe_members(const Shape *shape, View view)
{
    char *text = NULL;
    size_t bytes;
    FILE *out = must(open_memstream(&text, &bytes));

    write_members(out, shape, view);
    fclose(out);
    return must(text);
}

char *describe_report(View view)
{
    return describe_members(&REPORT_SHAPE, view);
}

char *describe_answer(void)
{
    return describe_members(&ANSWER_SHAPE, VIEW_STATUS);
}
