#include "queue/receipt.h"

#include "base/hash.h"
#include "base/hex.h"
#include "base/wire.h"

/* Tells a mistyped receipt from a stale one. It is no secret. */
static uint32_t check_of(const char *fields, const char *end)
{
    return (uint32_t)hash_bytes((struct slice){fields, (size_t)(end - fields)}, 0);
}

struct slice receipt_format(struct receipt receipt, char text[RECEIPT_TEXT_MAX])
{
    char bytes[RECEIPT_TEXT_MAX / 2];
    char *end =
        wire_put_32(wire_put_32(wire_put_64(bytes, (uint64_t)receipt.id), receipt.delivery), receipt.store);
    if (receipt.first_id != receipt.id) end = wire_put_64(end, (uint64_t)receipt.first_id);
    size_t size = (size_t)(wire_put_32(end, check_of(bytes, end)) - bytes);
    hex_put(text, bytes, size);
    return (struct slice){text, 2 * size};
}

bool receipt_parse(struct slice text, struct receipt *receipt)
{
    char bytes[RECEIPT_TEXT_MAX / 2];
    bool has_moved = text.size == RECEIPT_TEXT_MAX;
    if ((!has_moved && text.size != RECEIPT_TEXT_SIZE) || !hex_get(text.data, bytes, text.size / 2))
        return false;
    struct wire in = {.rest = {bytes, text.size / 2}};
    receipt->id = (int64_t)wire_get_64(&in);
    receipt->delivery = wire_get_32(&in);
    receipt->store = wire_get_32(&in);
    receipt->first_id = has_moved ? (int64_t)wire_get_64(&in) : receipt->id;
    uint32_t check = check_of(bytes, in.rest.data);
    return wire_get_32(&in) == check;
}
