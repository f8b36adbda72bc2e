#include "base/timestamp.h"

#include <ctype.h>

#include "base/clock.h"

/* Takes the first character if it is one of `choices`. */
static bool cut_one_of(struct slice *text, const char *choices)
{
    if (!text->size || !text->data[0] || !strchr(choices, text->data[0])) return false;
    *text = slice_skip(*text, 1);
    return true;
}

static bool starts_with_digit(struct slice text)
{
    return text.size && isdigit((unsigned char)text.data[0]);
}

/* Takes exactly `digits` digits. */
static bool cut_number(struct slice *text, int digits, int most, int *number)
{
    for (*number = 0; digits--; *text = slice_skip(*text, 1)) {
        if (!starts_with_digit(*text)) return false;
        *number = *number * 10 + (text->data[0] - '0');
    }
    return *number <= most;
}

/* Gives the day's start in UTC. */
static bool cut_date(struct slice *text, int64_t *ms)
{
    int year, month, day;
    if (!cut_number(text, 4, 9999, &year) || !cut_one_of(text, "-") || !cut_number(text, 2, 12, &month) ||
        !cut_one_of(text, "-") || !cut_number(text, 2, 31, &day))
        return false;
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *ms = (int64_t)timegm(&parts) * SECOND_MS;
    return parts.tm_mon == month - 1; /* timegm carries a day that does not exist into another month. */
}

static bool cut_hours_and_minutes(struct slice *text, int64_t *ms)
{
    int hours, minutes;
    if (!cut_number(text, 2, 23, &hours) || !cut_one_of(text, ":") || !cut_number(text, 2, 59, &minutes))
        return false;
    *ms = hours * HOUR_MS + minutes * MINUTE_MS;
    return true;
}

static bool cut_seconds(struct slice *text, int64_t *ms)
{
    int seconds; /* 60 is a leap second. */
    if (!cut_one_of(text, ":") || !cut_number(text, 2, 60, &seconds)) return false;
    *ms = seconds * SECOND_MS;
    if (!cut_one_of(text, ".")) return true;
    if (!starts_with_digit(*text)) return false;
    bool finer = false;
    for (int64_t worth = 100; starts_with_digit(*text); worth /= 10, *text = slice_skip(*text, 1)) {
        *ms += (text->data[0] - '0') * worth;
        finer |= !worth && text->data[0] != '0';
    }
    *ms += finer;
    return true;
}

static bool cut_offset(struct slice *text, int64_t *ms)
{
    *ms = 0;
    if (cut_one_of(text, "Zz")) return true;
    bool west = slice_starts_with(*text, SLICE("-"));
    if (!cut_one_of(text, "+-") || !cut_hours_and_minutes(text, ms)) return false;
    if (west) *ms = -*ms;
    return true;
}

bool parse_timestamp(struct slice text, int64_t *ms)
{
    int64_t date, minutes, seconds, offset;
    if (!cut_date(&text, &date) || !cut_one_of(&text, "Tt ") || !cut_hours_and_minutes(&text, &minutes) ||
        !cut_seconds(&text, &seconds) || !cut_offset(&text, &offset) || text.size)
        return false;
    *ms = date + minutes + seconds - offset;
    return true;
}

bool timestamp_from_json(const struct json_tree *value, int64_t *ms)
{
    return tree_integer(value, ms) ? *ms >= 0 : parse_timestamp(tree_string(value), ms);
}
