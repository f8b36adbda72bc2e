#include "base/calendar.h"

#include <stdio.h>

/* Howard Hinnant's civil_from_days. Its years begin in March, so that a leap day comes last, and an era is
 * the 400 years after which the calendar repeats. */
struct date date_of(int64_t time)
{
    enum { DAYS_BEFORE_1970 = 719468, ERA_DAYS = 146097, WEDNESDAY = 3 };
    int64_t days = time_round_down(time, DAY_MS) / DAY_MS + DAYS_BEFORE_1970;
    int64_t era = time_round_down(days, ERA_DAYS) / ERA_DAYS;
    int of_era = (int)(days - era * ERA_DAYS);
    int year = (of_era - of_era / 1460 + of_era / 36524 - of_era / (ERA_DAYS - 1)) / 365;
    int of_year = of_era - (365 * year + year / 4 - year / 100), from_march = (5 * of_year + 2) / 153;
    return (struct date){.year = (int)era * 400 + year + (from_march >= 10),
                         .month = (from_march + 2) % 12 + 1,
                         .day = of_year - (153 * from_march + 2) / 5 + 1,
                         .weekday = (of_era + WEDNESDAY) % 7};
}

struct time_text time_text_of(int64_t time)
{
    struct time_text out;
    struct date date = date_of(time);
    int ms = (int)(time - time_round_down(time, DAY_MS)), seconds = ms / 1000;
    int size = snprintf(out.text, sizeof out.text, "%04d-%02d-%02dT%02d:%02d:%02dZ", date.year, date.month,
                        date.day, seconds / 3600, seconds / 60 % 60, seconds % 60);
    if (ms % 1000) snprintf(out.text + size - 1, sizeof out.text - (size_t)size, ".%03dZ", ms % 1000);
    return out;
}
