/* writer.h: writes a reply's members once, as JSON or as XML.
 * XML has no lists or maps: it repeats an element. So JSON names the collection, and XML each item.
 * The Query protocol's own JSON, for a client that asks for it, writes a map as a list of XML's entries. */
#ifndef PROTOCOL_SQS_WRITER_H
#define PROTOCOL_SQS_WRITER_H

#include "base/buffer.h"

struct writer {
    struct buffer *out;
    bool xml;
    bool query_json;
};

/* Whether SQS allows the text in a message: the characters of XML 1.0, in UTF-8. */
bool sqs_text_valid(struct slice text);

/* Whatever the bytes, the reply stays well formed. Those that are not valid text may be replaced. */
void write_text(struct writer *to, const char *name, struct slice text);
/* For text that sqs_text_valid has passed. */
void write_valid_text(struct writer *to, const char *name, struct slice text);
/* For text that needs no escape in either form: identifiers, digests and the like. */
void write_word(struct writer *to, const char *name, struct slice word);
void write_base64(struct writer *to, const char *name, struct slice bytes);
void write_int(struct writer *to, const char *name, int64_t value);
void write_true_or_false(struct writer *to, const char *name, bool value);

void write_list_start(struct writer *to, const char *name);
void write_list_end(struct writer *to);
void write_text_item(struct writer *to, const char *element, struct slice text);
void write_item_start(struct writer *to, const char *element);
/* A member that has members. It ends as an item does. */
void write_object_start(struct writer *to, const char *name);
void write_item_end(struct writer *to, const char *element);

/* A map is left out when it has no entries, so it starts with its first. Set the names and zero the rest. */
struct map_writer {
    struct writer *to;
    const char *name, *element, *key_element;
    bool started;
};

void write_text_entry(struct map_writer *map, struct slice key, struct slice value);
void write_int_entry(struct map_writer *map, struct slice key, int64_t value);
/* An entry whose value has members. */
void write_entry_start(struct map_writer *map, struct slice key);
void write_entry_end(struct map_writer *map);
void write_map_end(struct map_writer *map);

#endif
