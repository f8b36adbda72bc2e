#include "cli/text.h"

#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "base/clock.h"

struct human_text human_count(int64_t count)
{
    struct human_text digits, grouped = {0};
    int length = snprintf(digits.text, sizeof digits.text, "%" PRId64, count);
    char *end = grouped.text;
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0) *end++ = ',';
        *end++ = digits.text[i];
    }
    return grouped;
}

struct human_text human_size(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++) amount /= 1024;
    struct human_text human;
    snprintf(human.text, sizeof human.text, "%.*f %s", unit > 0, amount, units[unit]);
    return human;
}

struct human_text human_duration(int64_t ms)
{
    static const struct {
        int64_t ms;
        char letter;
    } units[] = {{DAY_MS, 'd'}, {HOUR_MS, 'h'}, {MINUTE_MS, 'm'}, {SECOND_MS, 's'}};
    struct human_text human;
    size_t i = 0;
    while (i < COUNT_OF(units) && ms < units[i].ms) i++;
    int lesser = i + 1 < COUNT_OF(units) ? (int)(ms % units[i].ms / units[i + 1].ms) : 0;
    if (i == COUNT_OF(units))
        snprintf(human.text, sizeof human.text, "%dms", (int)MAX(ms, 0));
    else if (lesser)
        snprintf(human.text, sizeof human.text, "%" PRId64 "%c%d%c", ms / units[i].ms, units[i].letter,
                 lesser, units[i + 1].letter);
    else
        snprintf(human.text, sizeof human.text, "%" PRId64 "%c", ms / units[i].ms, units[i].letter);
    return human;
}

struct human_text human_messages(int64_t count)
{
    struct human_text human;
    snprintf(human.text, sizeof human.text, "%.22s message%s", human_count(count).text,
             count == 1 ? "" : "s");
    return human;
}

/* Names and bodies are UTF-8 whatever the user's locale. */
static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* Moves one character from `text` to `out`, and returns its width. */
static size_t add_character(struct buffer *out, struct slice *text)
{
    static const char letters[0x100] = {['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    unsigned char byte = (unsigned char)text->data[0];
    wchar_t character = byte;
    size_t size = byte < 0x80 ? 1 : mbrtowc(&character, text->data, text->size, &(mbstate_t){0});
    bool reorders =
        (character >= 0x202A && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
    int width = size <= text->size && byte && !reorders ? wcwidth(character) : -1;
    size_t before = out->size;
    if (width >= 0)
        buffer_add(out, slice_prefix(*text, size));
    else if (letters[byte])
        buffer_printf(out, "\\%c", letters[byte]);
    else
        buffer_printf(out, "\\x%02x", byte);
    *text = slice_skip(*text, width >= 0 ? size : 1);
    return width >= 0 ? (size_t)width : out->size - before;
}

size_t text_add_printable(struct buffer *out, struct slice text, size_t most_columns)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t usual = uselocale(utf8);
    struct slice ellipsis = slice_prefix(SLICE("..."), most_columns);
    size_t columns = 0, cut_size = out->size, cut_columns = 0;
    while (text.size && columns <= most_columns) {
        columns += add_character(out, &text);
        if (columns > most_columns - ellipsis.size) continue;
        cut_size = out->size;
        cut_columns = columns;
    }
    uselocale(usual);
    if (columns <= most_columns) return columns;
    out->size = cut_size;
    buffer_add(out, ellipsis);
    return cut_columns + ellipsis.size;
}

struct terminal_size terminal_size(int fd)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) != 0) return (struct terminal_size){SIZE_MAX, SIZE_MAX};
    return (struct terminal_size){size.ws_col ? size.ws_col : 80, size.ws_row ? size.ws_row : 24};
}
