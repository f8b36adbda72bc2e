#include "queue/names.h"

#include <fnmatch.h>

#include "base/hash.h"
#include "base/hex.h"
#include "base/wire.h"

#define DEAD_SUFFIX SLICE("-dead")

/* A stem is cut to this length. A name that had to be shortened keeps these bytes, and enough more to show a
 * DEAD_SUFFIX that begins among them, so its stem stays the same. */
enum { STEM_MAX = 170 };

bool queue_name_valid(struct slice name)
{
    if (name.size == 0 || name.size > QUEUE_NAME_MAX || !slice_is_utf8(name)) return false;
    const unsigned char *bytes = (const unsigned char *)name.data;
    for (size_t i = 0; i < name.size; i++) {
        bool c1_control = bytes[i] == 0xC2 && bytes[i + 1] < 0xA0;
        if (bytes[i] < ' ' || bytes[i] == 0x7F || c1_control) return false;
    }
    return true;
}

bool queue_name_in_scope(struct slice name, struct slice scope)
{
    if (!scope.size) return true;
    if (!queue_name_valid(name)) return false;
    char text[QUEUE_NAME_MAX + 1];
    *put_slice(text, name) = '\0';
    while (scope.size)
        if (fnmatch(slice_cut(&scope, '\0').data, text, 0) == 0) return true;
    return false;
}

struct slice dead_letter_name_for(struct slice name, struct slice setting, char room[QUEUE_NAME_MAX])
{
    if (setting.size && !slice_equal(setting, name)) return setting;
    const struct slice suffix = DEAD_SUFFIX;
    char *end = room;
    if (name.size + suffix.size <= QUEUE_NAME_MAX) {
        end = put_slice(end, name);
    } else {
        char digest[sizeof(uint64_t)];
        wire_put_64(digest, hash_bytes(name, 0));
        struct slice start = slice_prefix(name, QUEUE_NAME_MAX - suffix.size - 2 * sizeof digest);
        while (!slice_is_utf8(start)) start.size--;
        end = put_slice(end, start);
        hex_put(end, digest, sizeof digest);
        end += 2 * sizeof digest;
    }
    return (struct slice){room, (size_t)(put_slice(end, suffix) - room)};
}

struct slice queue_name_stem(struct slice name)
{
    const char *suffix = name.size ? memmem(name.data, name.size, DEAD_SUFFIX.data, DEAD_SUFFIX.size) : NULL;
    return slice_prefix(name, suffix ? MIN((size_t)(suffix - name.data), STEM_MAX) : STEM_MAX);
}
