#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/slice.h"

enum { LONGEST_TEXT = 1024, LONGEST_ESCAPE = 6 };

static _Atomic enum log_level least_level = LOG_LEVEL_INFO;
static _Atomic bool as_json;

void log_set_level(enum log_level least)
{
    least_level = least;
}

void log_set_json(bool json)
{
    as_json = json;
}

static void escape(const char *text, bool json, char *out)
{
    /* JSON must be UTF-8, which a client's bytes, or a text cut short, may not be. */
    unsigned char highest = !json || slice_is_utf8(slice_of(text)) ? 0xFF : 0x7E;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == 0x7F || *at > highest) {
            out += snprintf(out, LONGEST_ESCAPE + 1, json ? "\\u%04x" : "\\x%02x", *at);
            continue;
        }
        if (json && (*at == '"' || *at == '\\')) *out++ = '\\';
        *out++ = (char)*at;
    }
    *out = '\0';
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"debug", "info", "warn", "error"};
    if (level < least_level) return;
    char text[LONGEST_TEXT], escaped[LONGEST_TEXT * LONGEST_ESCAPE], stamp[32];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    bool json = as_json;
    escape(text, json, escaped);
    int64_t now = clock_wall_ms();
    struct tm parts;
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&(time_t){now / SECOND_MS}, &parts));
    fprintf(stderr,
            json ? "{\"time\":\"%s.%03dZ\",\"level\":\"%s\",\"message\":\"%s\"}\n" : "%s.%03dZ %s %s\n",
            stamp, (int)(now % SECOND_MS), names[level], escaped);
}
