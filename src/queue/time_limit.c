#include "queue/time_limit.h"

#include "base/wire.h"
#include "queue/attributes.h"

/* As attributes_add would, without a buffer to allocate for each put. */
struct slice time_limit_pack(char room[TIME_LIMIT_PACKED_MAX], uint32_t seconds)
{
    const struct slice name = SLICE(TIME_LIMIT_ATTRIBUTE);
    char *value_size = wire_put(put_slice(wire_put(room, name.size), name), 0); /* It has no type. */
    char *end = put_decimal(value_size + 1, seconds);
    *value_size = (char)(end - value_size - 1);
    return (struct slice){room, (size_t)(end - room)};
}

int64_t time_limit_of(struct slice attributes, int64_t otherwise)
{
    int64_t seconds;
    bool is_valid = slice_to_int(attributes_find(attributes, SLICE(TIME_LIMIT_ATTRIBUTE)), &seconds) &&
                    seconds > 0 && seconds <= UINT32_MAX;
    return is_valid ? seconds * SECOND_MS : MAX(otherwise, 1);
}
