#include "cli/transfer/sink.h"

#include <stdarg.h>
#include <stdio.h>

void sink_warn(struct sink *sink, bool is_loss, const char *format, ...)
{
    struct error warning;
    va_list args;
    va_start(args, format);
    vsnprintf(warning.text, sizeof warning.text, format, args);
    va_end(args);
    sink->warn(sink, is_loss, warning.text);
}
