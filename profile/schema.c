#include "profile/schema.h"

#define KIND_NAME(id, name, abilities) name,
const char *const kind_names[KIND_COUNT] = {KIND_TABLE(KIND_NAME)};

#define FIGURE_INFO(id, name, traits, meaning) {name, traits, meaning},
const struct figure_info figure_table[FIGURE_COUNT] = {FIGURE_TABLE(FIGURE_INFO)};

#define ROW_NAME(id, name) name,
const char *const histogram_names[HISTOGRAM_COUNT] = {HISTOGRAM_TABLE(ROW_NAME)};
const char *const context_names[CONTEXT_COUNT] = {CONTEXT_TABLE(ROW_NAME)};
