#include "server/config.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/suggest.h"
#include "base/text_file.h"
#include "base/units.h"
#include "server/address.h"
#include "store/engine/url.h"
#include "store/local/local_store.h"

enum { LONGEST_NAME = 64, LONGEST_QUOTED = 60 };

#define EACH_OPTION(option)                                                                                  \
    for (const struct config_option *(option) = config_options;                                              \
         (option) < config_options + config_option_count; (option)++)

static bool is_text(const struct config_option *option)
{
    return option->type == OPTION_TEXT || option->type == OPTION_ADDRESS;
}

static int64_t *number_of(const struct config *config, const struct config_option *option)
{
    return (int64_t *)(void *)((char *)config + option->offset);
}

static char **text_of(const struct config *config, const struct config_option *option)
{
    return (char **)(void *)((char *)config + option->offset);
}

/* Copies a name in one letter case, with one separator between its words. */
static const char *respell(struct slice name, int (*recase)(int), char separator, char out[LONGEST_NAME + 1])
{
    name = slice_prefix(name, LONGEST_NAME);
    for (size_t i = 0; i < name.size; i++)
        out[i] = (char)(name.data[i] == '-' || name.data[i] == '_' ? separator
                                                                   : recase((unsigned char)name.data[i]));
    out[name.size] = '\0';
    return out;
}

const struct config_option *config_find(struct slice name, struct error *error)
{
    char plain[LONGEST_NAME + 1];
    struct suggestion suggestion = {.typed = slice_of(respell(name, tolower, '_', plain))};
    EACH_OPTION (option) {
        if (strcmp(option->name, plain) == 0) return option;
        suggestion_offer(&suggestion, option->name);
    }
    bool is_flag = name.size && memchr(name.data, '-', name.size);
    char match[LONGEST_NAME + 1];
    if (suggestion.match)
        suggestion.match = respell(slice_of(suggestion.match), tolower, is_flag ? '-' : '_', match);
    if (setting_find(slice_of(plain), error))
        error_set(error,
                  "%s is a queue setting: put it under [defaults] or [queue NAME] in the settings file",
                  plain);
    else
        error_set(error, "unknown server setting '%.*s'%s", SLICE_ARGS(slice_prefix(name, LONGEST_QUOTED)),
                  suggestion_hint(&suggestion));
    return NULL;
}

static void write_number(struct buffer *out, const struct config_option *option, int64_t value)
{
    struct slice choices = slice_of(option->hint);
    switch (option->type) {
    case OPTION_SIZE: format_size(out, value); break;
    case OPTION_SWITCH: buffer_add(out, value ? SLICE("true") : SLICE("false")); break;
    case OPTION_COUNT: buffer_add_int(out, value); break;
    case OPTION_CHOICE:
        while (value--) slice_cut(&choices, '|');
        buffer_add(out, slice_cut(&choices, '|'));
        break;
    default:
        if (option->type == OPTION_SYNC && value <= 0)
            buffer_add(out, value == SYNC_ALWAYS ? SLICE("always") : SLICE("none"));
        else
            format_duration(out, value);
    }
}

static bool parse_choice(struct slice choices, struct slice text, int64_t *index)
{
    for (*index = 0; choices.size; ++*index)
        if (slice_equal_nocase(slice_cut(&choices, '|'), text)) return true;
    return false;
}

static bool check_range(const struct config_option *option, int64_t value, struct error *error)
{
    if (value >= option->least && value <= option->most) return true;
    struct buffer bound = {0};
    write_number(&bound, option, value < option->least ? option->least : option->most);
    error_set(error, "%s must be at %s %.*s", option->name, value < option->least ? "least" : "most",
              SLICE_ARGS(buffer_slice(&bound)));
    buffer_free(&bound);
    return false;
}

static bool parse_number(const struct config_option *option, struct slice text, int64_t *value,
                         struct error *error)
{
    const char *wanted = option->hint;
    switch (option->type) {
    case OPTION_SWITCH:
        wanted = "true or false";
        if (parse_switch(text, value)) return true;
        break;
    case OPTION_CHOICE:
        if (parse_choice(slice_of(option->hint), text, value)) return true;
        break;
    case OPTION_COUNT:
        wanted = "a whole number";
        if (slice_to_int(text, value)) return check_range(option, *value, error);
        break;
    case OPTION_SIZE:
        wanted = "a size such as 64MiB";
        if (parse_size(text, value)) return check_range(option, *value, error);
        break;
    case OPTION_SYNC:
        wanted = "always, none or a duration such as 100ms";
        if (parse_choice(SLICE("always|none"), text, value)) {
            *value = *value ? SYNC_NONE : SYNC_ALWAYS;
            return true;
        }
        if (parse_duration_with_unit(text, value)) return check_range(option, *value, error);
        break;
    default:
        wanted = "a duration with its unit, such as 30s";
        if (parse_duration_with_unit(text, value)) return check_range(option, *value, error);
    }
    return error_set(error, "%s must be %s, not '%.*s'", option->name, wanted,
                     SLICE_ARGS(slice_prefix(text, LONGEST_QUOTED)));
}

bool config_set(struct config *config, const struct config_option *option, struct slice value,
                struct error *error)
{
    value = slice_trim(value);
    if (!value.size) return error_set(error, "%s needs a value", option->name);
    if (!is_text(option)) return parse_number(option, value, number_of(config, option), error);
    struct address address;
    if (option->type == OPTION_ADDRESS && !address_parse(value, &address))
        return error_set(error, "%s must be HOST:PORT, [IPv6]:PORT, a port or off, not '%.*s'", option->name,
                         SLICE_ARGS(slice_prefix(value, LONGEST_QUOTED)));
    char *copy = slice_dup(value);
    if (!copy) return error_set(error, "out of memory");
    free(*text_of(config, option));
    *text_of(config, option) = copy;
    return true;
}

bool config_init(struct config *config, struct error *error)
{
    *config = (struct config){.limits = QUEUE_LIMITS_DEFAULT, .book = rulebook_create()};
    if (!config->book) return error_set(error, "out of memory");
    EACH_OPTION (option) {
        if (option->initial && !config_set(config, option, slice_of(option->initial), error)) return false;
    }
    return true;
}

void config_free(struct config *config)
{
    EACH_OPTION (option) {
        if (is_text(option)) free(*text_of(config, option));
    }
    if (config->book) rulebook_free(config->book);
    *config = (struct config){0};
}

static bool apply_environment(struct config *config, struct error *error)
{
    EACH_OPTION (option) {
        char name[LONGEST_NAME + 1], variable[sizeof "SAKER_" + LONGEST_NAME];
        snprintf(variable, sizeof variable, "SAKER_%s", respell(slice_of(option->name), toupper, '_', name));
        struct slice value = slice_of(getenv(variable));
        if (value.size && !config_set(config, option, value, error))
            return error_set(error, "%s: %s", variable, error->text);
    }
    return true;
}

static bool holds_password(const struct config_option *option, struct slice value)
{
    return option->offset == offsetof(struct config, store) && engine_url_has_secret(value);
}

static bool apply_flags(struct config *config, int count, char *const *flags, struct error *error)
{
    for (int i = 0; i < count; i++) {
        struct slice value = slice_of(flags[i]);
        if (!slice_starts_with(value, SLICE("--")))
            return error_set(error, "expected a flag such as --data, not '%.*s'",
                             SLICE_ARGS(slice_prefix(value, LONGEST_QUOTED)));
        const struct config_option *option = config_find(slice_skip(slice_cut(&value, '='), 2), error);
        if (!option) return false;
        if (option->secret)
            return error_set(error, "other users could read a secret in the process list; use --token-file, "
                                    "SAKER_TOKEN or the settings file");
        if (!strchr(flags[i], '=')) {
            if (option->type == OPTION_SWITCH)
                value = SLICE("true");
            else if (i + 1 < count && !slice_starts_with(slice_of(flags[i + 1]), SLICE("--")))
                value = slice_of(flags[++i]);
        }
        if (holds_password(option, value))
            return error_set(error, "other users could read the store's password in the process list; use "
                                    "SAKER_STORE or the settings file");
        if (!config_set(config, option, value, error)) return false;
    }
    return true;
}

bool config_load(struct config *config, int flag_count, char *const *flags, struct error *error)
{
    /* Flags and variables are applied twice: first to learn the file's name, and then to override the
     * file. */
    bool valid = config_init(config, error) && apply_environment(config, error) &&
                 apply_flags(config, flag_count, flags, error);
    if (valid && config->config) {
        struct buffer text = {0};
        valid = text_file_read(config->config, &text, error) &&
                config_parse_file(config, config->config, buffer_slice(&text), error) &&
                apply_environment(config, error) && apply_flags(config, flag_count, flags, error);
        buffer_free(&text);
    }
    if (valid) config->book->limits = config->limits;
    return valid;
}

bool config_option_equal(const struct config *a, const struct config *b, const struct config_option *option)
{
    if (!is_text(option)) return *number_of(a, option) == *number_of(b, option);
    return slice_equal(slice_of(*text_of(a, option)), slice_of(*text_of(b, option)));
}

static void write_layer(struct buffer *out, const struct settings *layer)
{
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        if (!settings_given(layer, setting)) continue;
        buffer_printf(out, "%s = ", setting->name);
        const int64_t *number = (const void *)((const char *)layer + setting->offset);
        if (setting->type == SETTING_DURATION)
            format_duration(out, *number);
        else if (setting->type == SETTING_SIZE)
            format_size(out, *number);
        else
            settings_format(layer, setting, out);
        buffer_add_char(out, '\n');
    }
}

void config_write(const struct config *config, struct buffer *out)
{
    buffer_add(out, SLICE("[server]\n"));
    EACH_OPTION (option) {
        if (text_of(config, option) == &config->config) continue;
        if (!is_text(option)) {
            buffer_printf(out, "%s = ", option->name);
            write_number(out, option, *number_of(config, option));
            buffer_add_char(out, '\n');
        } else if (*text_of(config, option) &&
                   (option->secret || holds_password(option, slice_of(config->store)))) {
            buffer_printf(out, "# %s is set, and not shown\n", option->name);
        } else if (*text_of(config, option)) {
            buffer_printf(out, "%s = %s\n", option->name, *text_of(config, option));
        }
    }
    buffer_add(out, SLICE("\n[defaults]\n"));
    write_layer(out, &config->book->defaults);
    for (const struct rulebook_section *section = config->book->sections; section;
         section = section->hh.next) {
        buffer_printf(out, "\n[queue %s]\n", section->name);
        write_layer(out, &section->settings);
    }
}

void config_write_default(const struct config_option *option, struct buffer *out)
{
    const struct config defaults = {.limits = QUEUE_LIMITS_DEFAULT};
    if (option->type == OPTION_SWITCH) return;
    if (option->initial || is_text(option))
        buffer_add(out, slice_of(option->initial));
    else
        write_number(out, option, *number_of(&defaults, option));
}
