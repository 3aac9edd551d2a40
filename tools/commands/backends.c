#include "backends/catalogue.h"
#include "backends/words.h"
#include "tools/cli/errors.h"
#include "tools/cli/table.h"
#include "tools/cli/text.h"
#include "tools/commands/commands.h"

#define SPINS_SUMMARY "how often to spin before giving up the CPU"

/* The parser is the one authority on what a backend takes on this CPU. */
static bool accepts(const char *backend, const char *option, const char *value)
{
    char text[SPEC_TEXT_MAX];
    char error[SPEC_ERROR_MAX];
    struct backend_spec spec;
    (void)snprintf(text, sizeof text, "%s:%s=%s", backend, option, value);
    return spec_parse(text, &spec, error);
}

static json_t *options_json(const char *backend)
{
    json_t *options = json_object();
    for (const struct option_info *option = option_catalogue;
         option < option_catalogue + OPTION_COUNT; option++) {
        json_t *values = json_array();
        for (unsigned i = 1; i < OPTION_VALUES_MAX && option->values[i]; i++) {
            if (accepts(backend, option->name, option->values[i]))
                json_array_append_new(values, json_string(option->values[i]));
        }
        if (json_array_size(values) > 0)
            json_object_set(options, option->name, values);
        json_decref(values);
    }
    return options;
}

static void print_json(void)
{
    json_t *list = json_array();
    for (const struct backend_info *backend = backend_catalogue;
         backend < backend_catalogue + BACKEND_COUNT; backend++) {
        bool spins = accepts(backend->name, "spins", "1");
        json_array_append_new(list,
                              json_pack("{ss ss so so}", "name", backend->name, "summary",
                                        backend->summary, "default_spins",
                                        spins ? count_json(backend->default_spins) : json_null(),
                                        "options", options_json(backend->name)));
    }
    text_write_json(stdout, list);
}

static void add_option(struct table *table, enum option_id id)
{
    const struct option_info *option = &option_catalogue[id];
    char usable[SPEC_TEXT_MAX] = "";
    for (unsigned i = 1; i < OPTION_VALUES_MAX && option->values[i]; i++) {
        if (!option_obstacle(id, i))
            text_append(usable, sizeof usable, "%s%s", usable[0] ? "|" : "=", option->values[i]);
    }
    table_cell(table, "%s%s", option->name, usable);
    if (usable[0])
        table_cell(table, "%s", option->summary);
    else
        table_cell(table, "unavailable: %s", option_obstacle(id, 1));
}

static void print_text(void)
{
    struct table table = table_start("lrl", "BACKEND|SPINS|HOW IT WAITS");
    for (const struct backend_info *backend = backend_catalogue;
         backend < backend_catalogue + BACKEND_COUNT; backend++) {
        table_cell(&table, "%s", backend->name);
        if (accepts(backend->name, "spins", "1"))
            table_cell(&table, "%u", backend->default_spins);
        else
            table_cell(&table, "-");
        table_cell(&table, "%s", backend->summary);
    }
    table_finish(&table, stdout, "");
    printf("\nOptions follow the name, as in ttas:acquire=cas,spins=200\n");
    table = table_start("ll", "spins=N|" SPINS_SUMMARY);
    for (unsigned id = 0; id < OPTION_COUNT; id++)
        add_option(&table, (enum option_id)id);
    table_finish(&table, stdout, "  ");
}

static int run(const struct arguments *arguments)
{
    if (argument_choice(arguments, "format", (const char *const[]){"text", "json", NULL}) == 0)
        print_text();
    else
        print_json();
    return EXIT_DONE;
}

const struct command backends_command = {
    .name = "backends",
    .synopsis = "[--format text|json]",
    .summary = "list the ways of waiting, and their options on this CPU",
    .examples = "  spinshim backends\n"
                "  spinshim backends --format json\n",
    .options = (const struct command_option[]){{"format", 'f', "FORMAT", "text or json"}, {0}},
    .run = run,
};
