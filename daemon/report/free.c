/* Frees a Report's lists, by the table in fields.c. */
#include "report/report.h"
#include "report/shape.h"

static void free_members(const Shape *shape, void *object)
{
    FOR_EACH(field, shape->fields, shape->count) {
        void *member = (char *)object + field->offset;
        if (field->kind == KIND_WORDS) {
            words_free(member);
        } else if (field->kind == KIND_LIST) {
            AnyList list = list_at(member);
            for (size_t i = 0; i < list.count; i++)
                free_members(field->shape, list.items + i * field->shape->bytes);
            free(list.items);
            /* A member may have a row for each view. */
            memset(member, 0, sizeof list);
        } else if (field->shape) {
            free_members(field->shape, member);
        }
    }
}

void report_free(Report *report)
{
    free_members(&REPORT_SHAPE, report);
    *report = (Report){ 0 };
}
