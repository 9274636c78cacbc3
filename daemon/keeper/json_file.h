/* The keeper's own files: JSON with a format version, replaced whole. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#define FORMAT_VERSION 1

/* -EPROTONOSUPPORT for a later release's format, -EBADMSG for a damaged or irregular file. */
int json_file_load(const char *path, json_t **ret);

/* Leaves a file with the same content alone, and renames one that cannot be read to NAME.unread. */
int json_file_save(const char *directory, const char *name, const json_t *root, mode_t mode, bool durable);
