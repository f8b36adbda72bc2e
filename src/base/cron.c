#include "base/cron.h"

#include <ctype.h>

#include "base/calendar.h"

#define BIT(number) (UINT64_C(1) << (number))
#define QUOTE(text) SLICE_ARGS(slice_prefix(text, 40))

enum { NAME_SIZE = 3, SUNDAY = 0, SUNDAY_AGAIN = 7 };

static const struct field {
    const char *name;
    int least, most;
    const char *names; /* Of the values from `least` on. */
} fields[CRON_FIELDS] = {
    [CRON_MINUTE] = {"minute", 0, 59, ""},
    [CRON_HOUR] = {"hour", 0, 23, ""},
    [CRON_DAY] = {"day of the month", 1, 31, ""},
    [CRON_MONTH] = {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    [CRON_WEEKDAY] = {"day of the week", SUNDAY, SUNDAY_AGAIN, "sunmontuewedthufrisat"},
};

static const struct {
    const char *word, *line;
} shorthands[] = {
    {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"},
};

static bool parse_value(const struct field *field, struct slice text, int64_t *value, struct error *error)
{
    *value = field->least;
    for (const char *name = field->names; *name; name += NAME_SIZE, ++*value)
        if (slice_equal_nocase(text, (struct slice){name, NAME_SIZE})) return true;
    return (slice_to_int(text, value) && *value >= field->least && *value <= field->most) ||
           error_set(error, "the %s is from %d to %d%s%.3s, not '%.*s'", field->name, field->least,
                     field->most, *field->names ? " or a name such as " : "", field->names, QUOTE(text));
}

/* `*`, `5` or `1-5`, perhaps with a step. A lone value with a step runs on to the field's end. */
static bool parse_range(const struct field *field, struct slice text, uint64_t *allowed, struct error *error)
{
    struct slice step_text = text, range = slice_cut(&step_text, '/');
    struct slice last_text = range, first_text = slice_cut(&last_text, '-');
    bool has_step = range.size < text.size, has_last = first_text.size < range.size;
    int64_t first = field->least, last = field->most, step = 1;
    if (has_step && (!slice_to_int(step_text, &step) || step < 1 || step > field->most + 1 - field->least))
        return error_set(error, "a step in the %s is from 1 to %d, not '%.*s'", field->name,
                         field->most + 1 - field->least, QUOTE(step_text));
    if (!slice_equal(range, SLICE("*"))) {
        if (!parse_value(field, first_text, &first, error) ||
            (has_last && !parse_value(field, last_text, &last, error)))
            return false;
        if (!has_last && !has_step) last = first;
    }
    if (field == &fields[CRON_WEEKDAY] && last == SUNDAY && first > last) last = SUNDAY_AGAIN;
    if (first > last) return error_set(error, "the %s '%.*s' runs backwards", field->name, QUOTE(range));
    for (; first <= last; first += step) *allowed |= BIT(first);
    return true;
}

static bool parse_field(const struct field *field, struct slice text, uint64_t *allowed, struct error *error)
{
    for (bool more = true; more;) {
        more = memchr(text.data, ',', text.size);
        if (!parse_range(field, slice_cut(&text, ','), allowed, error)) return false;
    }
    return true;
}

static struct slice next_word(struct slice *rest)
{
    while (rest->size && isspace((unsigned char)rest->data[0])) *rest = slice_skip(*rest, 1);
    struct slice word = {rest->data, 0};
    while (word.size < rest->size && !isspace((unsigned char)word.data[word.size])) word.size++;
    *rest = slice_skip(*rest, word.size);
    return word;
}

/* Every date falls on every weekday in some year, so only the day and the month can rule each other out. */
static bool has_a_date(const struct cron *cron)
{
    static const int longest[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (int month = 1; month <= 12; month++)
        if (cron->allowed[CRON_MONTH] & BIT(month) && cron->allowed[CRON_DAY] & (BIT(longest[month] + 1) - 1))
            return true;
    return cron->either_day;
}

bool cron_parse(struct slice line, struct cron *cron, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (slice_equal_nocase(slice_trim(line), slice_of(shorthands[i].word)))
            line = slice_of(shorthands[i].line);
    struct slice words[CRON_FIELDS];
    for (size_t i = 0; i < CRON_FIELDS; i++) words[i] = next_word(&line);
    if (slice_starts_with(words[0], SLICE("@")))
        return error_set(error, "with an @, the line is @hourly, @daily, @weekly, @monthly or @yearly");
    if (!words[CRON_WEEKDAY].size || next_word(&line).size)
        return error_set(error,
                         "it takes five fields: minute, hour, day of the month, month and day of the week");
    *cron = (struct cron){.either_day = words[CRON_DAY].data[0] != '*' && words[CRON_WEEKDAY].data[0] != '*'};
    for (size_t i = 0; i < CRON_FIELDS; i++)
        if (!parse_field(&fields[i], words[i], &cron->allowed[i], error)) return false;
    if (cron->allowed[CRON_WEEKDAY] & BIT(SUNDAY_AGAIN)) cron->allowed[CRON_WEEKDAY] |= BIT(SUNDAY);
    return has_a_date(cron) || error_set(error, "that month never has that day");
}

static bool allows(const struct cron *cron, enum cron_field field, int64_t value)
{
    return cron->allowed[field] & BIT(value);
}

/* The first local time after this one that the line names. */
static int64_t next_local(const struct cron *cron, int64_t local)
{
    for (int64_t unit = MINUTE_MS;;) {
        local = time_round_down(local, unit) + unit;
        struct date date = date_of(local);
        int64_t minutes = (local - time_round_down(local, DAY_MS)) / MINUTE_MS;
        bool day = allows(cron, CRON_DAY, date.day), weekday = allows(cron, CRON_WEEKDAY, date.weekday);
        if (!allows(cron, CRON_MONTH, date.month) || !(cron->either_day ? day || weekday : day && weekday))
            unit = DAY_MS;
        else if (!allows(cron, CRON_HOUR, minutes / 60))
            unit = HOUR_MS;
        else if (!allows(cron, CRON_MINUTE, minutes % 60))
            unit = MINUTE_MS;
        else
            return local;
    }
}

int64_t cron_next(const struct cron *cron, const struct zone *zone, int64_t after)
{
    int64_t local = after + zone_offset(zone, after), tick;
    do tick = zone_first_reaches(zone, local = next_local(cron, local));
    while (tick <= after);
    return tick;
}
