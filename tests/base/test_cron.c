/* Cron lines, zones and the calendar. The expected changes of offset are those that `zdump -v` shows. */
#include <time.h>

#include "base/calendar.h"
#include "base/cron.h"
#include "base/timestamp.h"
#include "support/check.h"

static int64_t time_of(struct slice text)
{
    int64_t time = 0;
    assert_true(parse_timestamp(text, &time));
    return time;
}

/* `times` is where to start, and then each tick in turn. */
static void expect_ticks(const char *line, const char *zone_name, const char *times)
{
    struct cron cron;
    struct error error;
    const struct zone *zone = zone_load(slice_of(zone_name), &error);
    if (!zone || !cron_parse(slice_of(line), &cron, &error)) fail_msg("%s: %s", line, error.text);
    struct slice rest = slice_of(times);
    for (int64_t time = time_of(slice_cut(&rest, ' ')); rest.size;) {
        time = cron_next(&cron, zone, time);
        assert_string_equal(time_text_of(time).text, time_text_of(time_of(slice_cut(&rest, ' '))).text);
    }
}

static void dates_agree_with_the_c_library(void **state)
{
    (void)state;
    for (time_t seconds = -5000000000; seconds < 15000000000; seconds += 86399) {
        struct tm parts;
        gmtime_r(&seconds, &parts);
        struct date date = date_of(seconds * SECOND_MS);
        struct date expected = {parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday, parts.tm_wday};
        assert_memory_equal(&date, &expected, sizeof date);
    }
    assert_string_equal(time_text_of(1700000000000).text, "2023-11-14T22:13:20Z");
    assert_string_equal(time_text_of(1700000000050).text, "2023-11-14T22:13:20.050Z");
}

static void lines_take_names_ranges_steps_and_lists(void **state)
{
    (void)state;
    expect_ticks("* * * * *", "", "2024-01-01T00:00:59.999Z 2024-01-01T00:01:00Z 2024-01-01T00:02:00Z");
    expect_ticks(" 10-30/15,59\t9 * * * ", "UTC",
                 "2024-01-01T00:00:00Z 2024-01-01T09:10:00Z 2024-01-01T09:25:00Z 2024-01-01T09:59:00Z "
                 "2024-01-02T09:10:00Z");
    expect_ticks("50/5 */12 * * *", "",
                 "2024-01-01T00:00:00Z 2024-01-01T00:50:00Z 2024-01-01T00:55:00Z 2024-01-01T12:50:00Z");
    expect_ticks("0 0 * MAR,dec Sat-sun", "",
                 "2024-03-29T00:00:00Z 2024-03-30T00:00:00Z 2024-03-31T00:00:00Z 2024-12-01T00:00:00Z");
    expect_ticks("0 0 * * 7", "", "2024-01-01T00:00:00Z 2024-01-07T00:00:00Z");
    expect_ticks("0 0 31 * *", "", "2024-01-31T00:00:00Z 2024-03-31T00:00:00Z 2024-05-31T00:00:00Z");
    expect_ticks("0 0 29 2 *", "", "2096-02-29T00:00:00Z 2104-02-29T00:00:00Z");
    expect_ticks("@hourly", "", "2024-01-02T00:30:00Z 2024-01-02T01:00:00Z");
    expect_ticks("@daily", "", "2024-01-02T00:30:00Z 2024-01-03T00:00:00Z");
    expect_ticks("@weekly", "", "2024-01-02T00:30:00Z 2024-01-07T00:00:00Z");
    expect_ticks("@monthly", "", "2024-01-02T00:30:00Z 2024-02-01T00:00:00Z");
    expect_ticks("@yearly", "", "2024-01-02T00:30:00Z 2025-01-01T00:00:00Z");
}

static void a_day_or_a_weekday_is_enough_unless_one_begins_with_a_star(void **state)
{
    (void)state;
    expect_ticks("0 0 13 * fri", "",
                 "2024-01-06T00:00:00Z 2024-01-12T00:00:00Z 2024-01-13T00:00:00Z 2024-01-19T00:00:00Z");
    expect_ticks("0 0 */2 * fri", "", "2024-01-01T00:00:00Z 2024-01-05T00:00:00Z 2024-01-19T00:00:00Z");
}

static void a_skipped_time_fires_once_as_the_gap_ends(void **state)
{
    (void)state;
    expect_ticks("30 2 * * *", "Europe/Berlin",
                 "2024-03-30T00:00:00Z 2024-03-30T02:30:00+01:00 2024-03-31T03:00:00+02:00 "
                 "2024-04-01T02:30:00+02:00");
    expect_ticks("*/20 * * * *", "America/New_York",
                 "2024-03-10T01:30:00-05:00 2024-03-10T01:40:00-05:00 2024-03-10T03:00:00-04:00 "
                 "2024-03-10T03:20:00-04:00");
    expect_ticks("15,45 2 * * *", "Australia/Lord_Howe", /* Half an hour. */
                 "2024-10-06T00:00:00+10:30 2024-10-06T02:30:00+11:00 2024-10-06T02:45:00+11:00");
    expect_ticks("@daily", "America/Sao_Paulo", /* Midnight. */
                 "2018-11-03T12:00:00-03:00 2018-11-04T01:00:00-02:00 2018-11-05T00:00:00-02:00");
    expect_ticks("0 12 * * *", "Pacific/Apia", /* A whole day. */
                 "2011-12-29T12:00:00-10:00 2011-12-31T00:00:00+14:00 2011-12-31T12:00:00+14:00");
    expect_ticks("30 2 * * *", "Europe/Berlin", /* Past the changes that the file lists one by one. */
                 "2050-03-26T12:00:00Z 2050-03-27T03:00:00+02:00");
}

static void a_repeated_time_fires_once(void **state)
{
    (void)state;
    expect_ticks("30 2 * * *", "Europe/Berlin",
                 "2024-10-26T12:00:00Z 2024-10-27T02:30:00+02:00 2024-10-28T02:30:00+01:00");
    expect_ticks("30 2 * * *", "Europe/Berlin", "2024-10-27T02:10:00+01:00 2024-10-28T02:30:00+01:00");
    expect_ticks("*/30 * * * *", "America/New_York",
                 "2024-11-03T00:45:00-04:00 2024-11-03T01:00:00-04:00 2024-11-03T01:30:00-04:00 "
                 "2024-11-03T02:00:00-05:00");
    expect_ticks("45 1,2 * * *", "Australia/Lord_Howe",
                 "2024-04-07T00:00:00+11:00 2024-04-07T01:45:00+11:00 2024-04-07T02:45:00+10:30");
}

static void a_bad_line_is_explained(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "five fields"},
        {"* * * *", "five fields"},
        {"0 * * * * *", "five fields"},
        {"@reboot", "@daily"},
        {"60 * * * *", "the minute is from 0 to 59, not '60'"},
        {"* 24 * * *", "the hour is from 0 to 23"},
        {"* * 0 * *", "the day of the month is from 1 to 31"},
        {"* * * june *", "a name such as jan, not 'june'"},
        {"* * * * 8", "the day of the week is from 0 to 7"},
        {"1, * * * *", "not ''"},
        {"-1 * * * *", "the minute"},
        {"1- * * * *", "the minute"},
        {"*-5 * * * *", "the minute"},
        {"*/0 * * * *", "a step in the minute is from 1 to 60"},
        {"*/90 * * * *", "a step in the minute is from 1 to 60"},
        {"* 22-2 * * *", "the hour '22-2' runs backwards"},
        {"0 0 30,31 feb *", "never"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cron cron;
        struct error error;
        assert_false(cron_parse(slice_of(cases[i][0]), &cron, &error));
        if (!strstr(error.text, cases[i][1])) fail_msg("'%s': %s", cases[i][0], error.text);
    }
}

static void only_the_name_of_a_zone_loads_one(void **state)
{
    (void)state;
    struct error error;
    static const char *const names[] = {
        "Europe",    "Europe/",  "Europe//Berlin", "Europe/../Europe/Berlin", "/usr/share/zoneinfo/Japan",
        "localtime", "zone.tab", "right/Japan",    "europe/berlin",           "Mars/Olympus",
        "ABC3",      "+02:00"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (zone_load(slice_of(names[i]), &error)) fail_msg("%s was loaded", names[i]);
    assert_null(zone_load(SLICE("Japan\0X"), &error));
    const struct zone *zone = zone_load(SLICE("Etc/GMT+5"), &error);
    assert_int_equal(zone_offset(zone, 0), -5 * HOUR_MS);
    assert_ptr_equal(zone_load(SLICE("Etc/GMT+5"), &error), zone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(lines_take_names_ranges_steps_and_lists),
        cmocka_unit_test(a_day_or_a_weekday_is_enough_unless_one_begins_with_a_star),
        cmocka_unit_test(a_skipped_time_fires_once_as_the_gap_ends),
        cmocka_unit_test(a_repeated_time_fires_once),
        cmocka_unit_test(a_bad_line_is_explained),
        cmocka_unit_test(only_the_name_of_a_zone_loads_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
