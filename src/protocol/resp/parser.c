#include "protocol/resp/parser.h"

#include <ctype.h>

#include "base/hex.h"
#include "protocol/scan.h"

/* Redis treats input past these limits as a protocol error too. */
enum { INLINE_MAX = 64 << 10, BULK_MAX = 512 << 20, LENGTH_DIGITS_MAX = 10 };

bool resp_to_int(struct slice text, int64_t *value)
{
    size_t first = text.size > 1 && text.data[0] == '-';
    return !(text.size > 1 && text.data[first] == '0') && slice_to_int(text, value);
}

static enum resp_outcome malformed(struct resp_command *command, const char *problem)
{
    command->problem = problem;
    return RESP_MALFORMED;
}

/* Reads the number that follows the byte at `at`. Returns the next line, or NULL if this is not a whole one
 * of the right form. */
static inline const char *read_length(const char *at, uint64_t *length)
{
    const char *stop = scan_digits(at + 1, length);
    return (size_t)(stop - at - 2) < LENGTH_DIGITS_MAX && scan_is_crlf(stop) ? stop + 2 : NULL;
}

/* After read_length has failed: whether the line is merely incomplete. */
static bool is_unfinished_length(const char *at, const char *end)
{
    uint64_t ignored;
    const char *stop = scan_digits(at + 1, &ignored);
    return stop - at - 1 <= LENGTH_DIGITS_MAX && (stop == end || (stop + 1 == end && *stop == '\r'));
}

/* Reads a bulk string's header, or says why it cannot. */
static enum resp_outcome read_bulk_header(const char **at, const char *end, uint64_t *length,
                                          struct resp_command *command)
{
    if (*at == end) return RESP_PARTIAL;
    if (**at != '$') return malformed(command, "expected '$' before each word of a command");
    const char *word = read_length(*at, length);
    if (!word && is_unfinished_length(*at, end)) return RESP_PARTIAL;
    if (!word || *length > BULK_MAX) return malformed(command, "invalid bulk length");
    *at = word;
    return RESP_WHOLE;
}

COLD static enum resp_outcome skip_word(struct resp_parser *parser, struct slice input,
                                        struct resp_command *command)
{
    const char *at = input.data;
    uint64_t length = 0;
    enum resp_outcome outcome = read_bulk_header(&at, input.data + input.size, &length, command);
    if (outcome != RESP_WHOLE) return outcome;
    parser->skipping = --parser->missing > 0;
    command->size = (size_t)(at - input.data) + length + 2;
    return RESP_SKIPPED;
}

/* Finds why the word at `at` could not be read, and notes where to go on. */
COLD static enum resp_outcome stop_at_word(struct resp_parser *parser, struct slice input, const char *at,
                                           size_t missing, size_t longest, struct resp_command *command)
{
    size_t start = (size_t)(at - input.data);
    uint64_t length = 0;
    enum resp_outcome outcome = read_bulk_header(&at, input.data + input.size, &length, command);
    if (outcome == RESP_MALFORMED) return outcome;
    if (outcome == RESP_WHOLE && length > longest) {
        *parser = (struct resp_parser){.missing = (uint32_t)missing, .skipping = true};
        command->size = start;
        return RESP_OVERSIZED;
    }
    if (outcome == RESP_WHOLE) command->size = (size_t)(at - input.data) + length + 2;
    if (command->size <= input.size)
        return malformed(command, "a bulk string is longer than its stated length");
    *parser = (struct resp_parser){.scanned = (uint32_t)start, .missing = (uint32_t)missing};
    return RESP_PARTIAL;
}

/* Reads `missing` words from `at` on, and perhaps keeps them. */
static inline enum resp_outcome read_words(struct resp_parser *parser, struct slice input, const char *at,
                                           size_t missing, size_t longest, bool keeps,
                                           struct resp_command *command)
{
    struct slice *words = command->words;
    for (const char *end = input.data + input.size; missing; missing--) {
        uint64_t length = 0;
        const char *word = *at == '$' ? read_length(at, &length) : NULL;
        if (!word || length > longest || length > (size_t)(end - word) || !scan_is_crlf(word + length))
            return stop_at_word(parser, input, at, missing, longest, command);
        if (keeps) *words++ = (struct slice){word, length};
        at = word + length + 2;
    }
    command->size = (size_t)(at - input.data);
    return RESP_WHOLE;
}

COLD static enum resp_outcome check_words(struct resp_parser *parser, struct slice input, const char *at,
                                          size_t missing, size_t longest, struct resp_command *command)
{
    *parser = (struct resp_parser){0};
    return read_words(parser, input, at, missing, longest, false, command);
}

/* For an array whose count could not be read. A negative one makes a blank command. */
COLD static enum resp_outcome stop_at_count(struct slice input, struct resp_command *command)
{
    uint64_t ignored;
    bool negative = input.data[1] == '-';
    if (is_unfinished_length(input.data + negative, input.data + input.size)) return RESP_PARTIAL;
    const char *next = negative ? read_length(input.data + 1, &ignored) : NULL;
    if (!next) return malformed(command, "invalid multibulk length");
    command->count = 0;
    command->size = (size_t)(next - input.data);
    return RESP_WHOLE;
}

static enum resp_outcome parse_array(struct resp_parser *parser, struct slice input,
                                     struct resp_limits limits, struct resp_command *command)
{
    /* The words of a resumed command are gathered only once all are there, as the input may move. */
    if (parser->scanned) {
        enum resp_outcome outcome =
            check_words(parser, input, input.data + parser->scanned, parser->missing, limits.word, command);
        if (outcome != RESP_WHOLE) return outcome;
    }
    uint64_t count;
    const char *at = read_length(input.data, &count);
    if (!at || count > INT32_MAX) return stop_at_count(input, command);
    command->count = count;
    if (count > limits.words) {
        *parser = (struct resp_parser){.missing = (uint32_t)count, .skipping = true};
        command->size = (size_t)(at - input.data);
        return RESP_OVERSIZED;
    }
    if (count > command->room) return check_words(parser, input, at, count, limits.word, command);
    return read_words(parser, input, at, count, limits.word, true, command);
}

/* Takes the next byte of a word, undoing an escape if one is allowed inside this kind of quote. */
static char next_inline_byte(const char *line, size_t size, size_t *at, char quote)
{
    char byte = line[(*at)++];
    if (byte != '\\' || *at == size || !quote || (quote == '\'' && line[*at] != quote)) return byte;
    byte = line[(*at)++];
    int high, low;
    if (byte == 'x' && size - *at >= 2 && (high = hex_value(line[*at])) >= 0 &&
        (low = hex_value(line[*at + 1])) >= 0) {
        *at += 2;
        return (char)(high << 4 | low);
    }
    switch (byte) {
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'b': return '\b';
    case 'a': return '\a';
    default: return byte;
    }
}

/* Counts the line's words, and with `words` also unquotes and stores them. False for unbalanced quotes. */
static bool split_line(char *line, size_t size, struct slice *words, size_t *count)
{
    *count = 0;
    for (size_t at = 0;; ++*count) {
        while (at < size && isspace((unsigned char)line[at])) at++;
        if (at == size) return true;
        size_t start = at, end = at;
        char quote = 0;
        while (at < size && (quote ? line[at] != quote : !isspace((unsigned char)line[at]))) {
            if (!quote && (line[at] == '"' || line[at] == '\'')) {
                quote = line[at++];
                continue;
            }
            char byte = next_inline_byte(line, size, &at, quote);
            if (words) line[end++] = byte;
        }
        if (quote && (at++ == size || (at < size && !isspace((unsigned char)line[at])))) return false;
        if (words) words[*count] = (struct slice){line + start, end - start};
    }
}

COLD static enum resp_outcome parse_inline(struct resp_parser *parser, char *input, size_t size,
                                           struct resp_command *command)
{
    const char *newline = memchr(input + parser->scanned, '\n', size - parser->scanned);
    size_t length = newline ? (size_t)(newline - input) : size;
    if (length > INLINE_MAX) return malformed(command, "too big inline request");
    parser->scanned = newline ? 0 : (uint32_t)size;
    if (!newline) return RESP_PARTIAL;
    command->size = length + 1;
    if (!split_line(input, length, NULL, &command->count))
        return malformed(command, "unbalanced quotes in request");
    if (command->count <= command->room) split_line(input, length, command->words, &command->count);
    return RESP_WHOLE;
}

enum resp_outcome resp_parse(struct resp_parser *parser, char *input, size_t size, struct resp_limits limits,
                             struct resp_command *command)
{
    command->size = size + 1;
    if (parser->skipping) return skip_word(parser, (struct slice){input, size}, command);
    return input[0] == '*' ? parse_array(parser, (struct slice){input, size}, limits, command)
                           : parse_inline(parser, input, size, command);
}
