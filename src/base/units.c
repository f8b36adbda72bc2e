#include "base/units.h"

#include <ctype.h>

#include "base/clock.h"

struct unit {
    const char *name;
    int64_t factor;
};

/* Each list opens with the units that are printed, largest first and ending in the one of factor 1. */
static const struct unit durations[] = {{"d", DAY_MS}, {"h", HOUR_MS},     {"m", MINUTE_MS}, {"s", SECOND_MS},
                                        {"ms", 1},     {"min", MINUTE_MS}, {NULL, 0}};
static const struct unit sizes[] = {{"TiB", 1024 * GIB},
                                    {"GiB", GIB},
                                    {"MiB", MIB},
                                    {"KiB", KIB},
                                    {"B", 1},
                                    {"TB", 1000000000000},
                                    {"GB", 1000000000},
                                    {"MB", 1000000},
                                    {"KB", 1000},
                                    {"G", GIB},
                                    {"M", MIB},
                                    {"K", KIB},
                                    {NULL, 0}};

static struct slice cut_digits(struct slice *text)
{
    size_t count = 0;
    while (count < text->size && text->data[count] >= '0' && text->data[count] <= '9') count++;
    struct slice digits = slice_prefix(*text, count);
    *text = slice_skip(*text, count);
    return digits;
}

static bool parse_scaled(struct slice text, const struct unit *units, int64_t factor, int64_t *value)
{
    enum { MOST_DECIMALS = 6 };
    int64_t whole, fraction = 0, scale = 1;
    text = slice_trim(text);
    if (!slice_to_int(cut_digits(&text), &whole)) return false;
    if (slice_starts_with(text, SLICE("."))) {
        text = slice_skip(text, 1);
        struct slice decimals = slice_prefix(cut_digits(&text), MOST_DECIMALS);
        if (!slice_to_int(decimals, &fraction)) return false;
        for (size_t i = 0; i < decimals.size; i++) scale *= 10;
    }
    text = slice_trim(text);
    if (text.size) {
        while (units->name && !slice_equal_nocase(text, slice_of(units->name))) units++;
        if (!units->name) return false;
        factor = units->factor;
    }
    /* Rounds up, so that a small value never turns into the zero that often means "off". */
    return !__builtin_mul_overflow(whole, factor, &whole) &&
           !__builtin_add_overflow(whole, (fraction * factor + scale - 1) / scale, value);
}

bool parse_duration(struct slice text, int64_t bare_ms, int64_t *ms)
{
    return parse_scaled(text, durations, bare_ms, ms);
}

bool parse_duration_with_unit(struct slice text, int64_t *ms)
{
    text = slice_trim(text);
    return parse_duration(text, 1, ms) && (*ms == 0 || isalpha((unsigned char)text.data[text.size - 1]));
}

bool parse_size(struct slice text, int64_t *bytes)
{
    return parse_scaled(text, sizes, 1, bytes);
}

bool parse_switch(struct slice text, int64_t *on)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!slice_equal_nocase(slice_trim(text), slice_of(words[i]))) continue;
        *on = (int64_t)(i % 2);
        return true;
    }
    return false;
}

static void format_scaled(struct buffer *out, int64_t value, const struct unit *units)
{
    while (value % units->factor) units++;
    buffer_add_int(out, value / units->factor);
    if (value) buffer_add(out, slice_of(units->name));
}

void format_duration(struct buffer *out, int64_t ms)
{
    format_scaled(out, ms, durations);
}

void format_size(struct buffer *out, int64_t bytes)
{
    format_scaled(out, bytes, sizes);
}

static const struct {
    const char *name;
    int64_t per_hour;
} periods[] = {{"s", 3600}, {"m", 60}, {"h", 1}};

bool parse_rate(struct slice text, int64_t *per_hour)
{
    text = slice_trim(text);
    *per_hour = 0;
    if (text.size == 0 || slice_equal(text, SLICE("0")) || slice_equal_nocase(text, SLICE("none")))
        return true;
    int64_t count;
    if (!slice_to_int(slice_trim(slice_cut(&text, '/')), &count) || count <= 0) return false;
    for (size_t i = 0; i < COUNT_OF(periods); i++)
        if (slice_equal_nocase(slice_trim(text), slice_of(periods[i].name)))
            return !__builtin_mul_overflow(count, periods[i].per_hour, per_hour);
    return false;
}

void format_rate(struct buffer *out, int64_t per_hour)
{
    size_t i = 0;
    while (per_hour % periods[i].per_hour) i++;
    if (per_hour) buffer_printf(out, "%lld/%s", (long long)(per_hour / periods[i].per_hour), periods[i].name);
}
