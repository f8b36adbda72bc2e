/* config_file.c: reads the INI settings file. No error message quotes a line that could hold a secret.
 * inih is not used, as its upstream build cuts lines at 200 bytes and section names at 50. */
#include <ctype.h>

#include "base/text_file.h"
#include "queue/op.h"
#include "server/config.h"

enum { LONGEST_LINE = 32 << 10, LONGEST_QUOTED = 60 };

struct file_reader {
    struct config *config;
    struct error *error;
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

static bool open_section(struct file_reader *reader, struct slice line)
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

static bool set_server(struct file_reader *reader, struct slice key, struct slice value)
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

static bool set_queue(struct file_reader *reader, struct slice key, struct slice value)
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

/* The text before any comment, which starts at a # or ; that follows a space. */
static struct slice before_comment(struct slice text)
{
    for (size_t i = 1; i < text.size; i++)
        if ((text.data[i] == '#' || text.data[i] == ';') && isspace((unsigned char)text.data[i - 1]))
            return slice_prefix(text, i);
    return text;
}

/* KEY = VALUE, or KEY: VALUE. */
static bool read_pair(struct file_reader *reader, struct slice line)
{
    line = before_comment(line);
    size_t split = 0;
    while (split < line.size && line.data[split] != '=' && line.data[split] != ':') split++;
    if (split == line.size) return error_set(reader->error, "expected KEY = VALUE or [SECTION]");
    if (!reader->layer)
        return error_set(reader->error, "a setting must follow [server], [defaults] or [queue NAME]");
    struct slice key = slice_trim(slice_prefix(line, split));
    struct slice value = unquote(slice_trim(slice_skip(line, split + 1)));
    return (reader->in_server ? set_server : set_queue)(reader, key, value);
}

static bool read_line(struct file_reader *reader, struct slice line)
{
    if (!line.size || line.data[0] == '#' || line.data[0] == ';') return true;
    if (line.size >= LONGEST_LINE)
        return error_set(reader->error, "the line is longer than %d bytes", LONGEST_LINE - 1);
    return line.data[0] == '[' ? open_section(reader, line) : read_pair(reader, line);
}

bool config_parse_file(struct config *config, const char *source, struct slice text, struct error *error)
{
    struct file_reader reader = {.config = config, .error = error};
    struct lines lines;
    if (!lines_open(&lines, source, text, error)) return false;
    for (struct slice line; lines_next(&lines, &line);)
        if (!read_line(&reader, line)) return lines_blame(&lines, error);
    return rulebook_check(config->book, error) || error_set(error, "%s, %s", source, error->text);
}
