#include "base/process.h"

#include <unistd.h>

#include "base/text_file.h"

int64_t process_resident_bytes(void)
{
    struct buffer text = {0};
    struct error ignored;
    bool is_known = text_file_read("/proc/self/statm", &text, &ignored);
    struct slice fields = buffer_slice(&text);
    int64_t pages = 0;
    slice_cut(&fields, ' ');
    is_known = is_known && slice_to_int(slice_cut(&fields, ' '), &pages);
    buffer_free(&text);
    return is_known ? pages * sysconf(_SC_PAGESIZE) : 0;
}
