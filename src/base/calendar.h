/* calendar.h: dates from times that count milliseconds since 1970. It knows no zones. The C library's
 * functions are not used, as even gmtime_r can open a file. */
#ifndef BASE_CALENDAR_H
#define BASE_CALENDAR_H

#include "base/clock.h"

struct date {
    int year;
    int month, day; /* Both count from 1. */
    int weekday;    /* 0 is Sunday. */
};

/* The latest multiple of `unit` that is not after `time`. */
static inline int64_t time_round_down(int64_t time, int64_t unit)
{
    return time - (time % unit + unit) % unit;
}

struct date date_of(int64_t time);

struct time_text {
    char text[64];
};

/* As RFC 3339 in UTC, with milliseconds only if there are any: 2027-03-28T01:00:00Z. */
struct time_text time_text_of(int64_t time);

#endif
