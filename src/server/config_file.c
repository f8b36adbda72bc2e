/* config_file.c: the INI file. inih splits each `key = value` line. Sections are read here, as inih would cut
 * their names short and pass over empty ones. No message quotes a line that could hold a secret. */
#include <ini.h>

#include "base/text_file.h"
#include "queue/op.h"
#include "server/config.h"

enum { LONGEST_LINE = 32 << 10, LONGEST_QUOTED = 60 };

struct ini_file_reader {
    struct config *config;
    struct lines lines;
    struct error *error;
    bool failed;
    bool in_server;
    struct settings *layer; /* Of [defaults] or [queue NAME]. */
    uint64_t server_given;  /* A bit for each option. */
};

static struct slice unquote(struct slice text)
{
    bool quoted = text.size >= 2 && text.data[0] == text.data[text.size - 1] &&
                  (text.data[0] == '"' || text.data[0] == '\'');
    return quoted ? (struct slice){text.data + 1, text.size - 2} : text;
}

/* The name ends at the first ] that only a comment follows, so it may hold brackets itself. */
static bool cut_section_name(struct slice line, struct slice *name)
{
    for (size_t i = 1; i < line.size; i++) {
        if (line.data[i] != ']') continue;
        struct slice rest = slice_trim(slice_skip(line, i + 1));
        *name = slice_trim((struct slice){line.data + 1, i - 1});
        if (!rest.size || rest.data[0] == ';' || rest.data[0] == '#') return true;
    }
    return false;
}

static bool open_section(struct ini_file_reader *reader, struct slice line)
{
    const struct slice word = SLICE("queue");
    struct slice name;
    if (!cut_section_name(line, &name)) return error_set(reader->error, "a section's line must end in ]");
    reader->in_server = slice_equal_nocase(name, SLICE("server"));
    reader->layer = &reader->config->book->defaults;
    if (reader->in_server || slice_equal_nocase(name, SLICE("defaults"))) return true;

    if (name.size <= word.size || !slice_equal_nocase(slice_prefix(name, word.size), word) ||
        (name.data[word.size] != ' ' && name.data[word.size] != '\t'))
        return error_set(reader->error,
                         "unknown section [%.*s]; expected [server], [defaults] or [queue NAME]",
                         SLICE_ARGS(slice_prefix(name, LONGEST_QUOTED)));
    name = unquote(slice_trim(slice_skip(name, word.size)));
    if (!queue_name_valid(name)) return error_set(reader->error, QUEUE_NAME_RULE);
    reader->layer = rulebook_add(reader->config->book, name);
    return reader->layer || error_set(reader->error, "out of memory");
}

static bool set_server(struct ini_file_reader *reader, struct slice key, struct slice value)
{
    const struct config_option *option = config_find(key, reader->error);
    if (!option) return false;
    if (option->offset == offsetof(struct config, config))
        return error_set(reader->error, "one settings file cannot name another");
    uint64_t bit = UINT64_C(1) << (option - config_options);
    if (reader->server_given & bit) return error_set(reader->error, "%s is set twice", option->name);
    reader->server_given |= bit;
    return config_set(reader->config, option, value, reader->error);
}

static bool set_queue(struct ini_file_reader *reader, struct slice key, struct slice value)
{
    struct error unknown;
    const struct setting *setting = setting_find(key, reader->error);
    if (!setting && config_find(key, &unknown))
        return error_set(reader->error, "%.*s belongs under [server]", SLICE_ARGS(key));
    if (!setting) return false;
    if (setting->own && reader->layer == &reader->config->book->defaults)
        return error_set(reader->error, "%s describes one queue, so it belongs under [queue NAME]",
                         setting->name);
    if (settings_given(reader->layer, setting))
        return error_set(reader->error, "%s is set twice", setting->name);
    return settings_set(reader->layer, setting, value, reader->error);
}

static int on_pair(void *argument, const char *section, const char *key, const char *value)
{
    (void)section;
    struct ini_file_reader *reader = argument;
    if (!reader->layer)
        reader->failed =
            !error_set(reader->error, "a setting must follow [server], [defaults] or [queue NAME]");
    else
        reader->failed =
            !(reader->in_server ? set_server : set_queue)(reader, slice_of(key), unquote(slice_of(value)));
    return !reader->failed;
}

/* Gives inih the next line that should be a pair. */
static char *next_line(char *into, int room, void *argument)
{
    struct ini_file_reader *reader = argument;
    for (struct slice line; !reader->failed && lines_next(&reader->lines, &line);) {
        if (!line.size || line.data[0] == '#' || line.data[0] == ';') continue;
        if (line.size >= (size_t)MIN(room - 2, LONGEST_LINE)) {
            reader->failed = !error_set(reader->error, "the line is longer than %d bytes",
                                        MIN(room - 2, LONGEST_LINE) - 1);
        } else if (line.data[0] == '[') {
            reader->failed = !open_section(reader, line);
        } else {
            memcpy(into, line.data, line.size);
            into[line.size] = '\0';
            return into;
        }
    }
    return NULL;
}

bool config_parse_file(struct config *config, const char *source, struct slice text, struct error *error)
{
    ini_max_line = LONGEST_LINE + 2;
    ini_inline_comment_prefixes = ";#";
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    struct ini_file_reader reader = {.config = config, .error = error};
    if (!lines_open(&reader.lines, source, text, error)) return false;
    int outcome = ini_parse_stream(next_line, &reader, on_pair, &reader);
    if (outcome && !reader.failed)
        error_set(error, outcome < 0 ? "out of memory" : "expected KEY = VALUE or [SECTION]");
    if (outcome || reader.failed) return lines_blame(&reader.lines, error);
    return rulebook_check(config->book, error) || error_set(error, "%s, %s", source, error->text);
}
