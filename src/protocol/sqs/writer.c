#include "protocol/sqs/writer.h"

#include "base/base64.h"
#include "base/json.h"
#include "base/vector.h"

static vector mark_all_but_printable_ascii(vector bytes)
{
    return bytes < ' ';
}

static vector mark_forbidden_controls(vector bytes)
{
    return vector_up_to(bytes, ' ' - 1) & (bytes != '\t') & (bytes != '\n') & (bytes != '\r');
}

bool sqs_text_valid(struct slice text)
{
    text = slice_skip(text, vector_span(text, mark_all_but_printable_ascii));
    if (text.size == 0) return true;
    if (!slice_is_utf8(text) || vector_span(text, mark_forbidden_controls) < text.size) return false;
    /* U+FFFE and U+FFFF. */
    for (slice_cut(&text, '\xEF'); text.size; slice_cut(&text, '\xEF'))
        if (text.data[0] == '\xBF' && (unsigned char)text.data[1] >= 0xBE) return false;
    return true;
}

static void xml_open(struct buffer *out, const char *name)
{
    buffer_add_char(out, '<');
    buffer_add(out, slice_of(name));
    buffer_add_char(out, '>');
}

static void xml_close(struct buffer *out, const char *name)
{
    buffer_add(out, SLICE("</"));
    buffer_add(out, slice_of(name));
    buffer_add_char(out, '>');
}

/* A parser would read a bare CR as LF, and the digest would no longer match. */
static vector mark_entities(vector bytes)
{
    return (bytes == '&') | (bytes == '<') | (bytes == '>') | (bytes == '\r');
}

static void xml_add_escaped(struct buffer *out, struct slice text)
{
    static const struct slice entities[] = {['&'] = SLICE_INIT("&amp;"),
                                            ['<'] = SLICE_INIT("&lt;"),
                                            ['>'] = SLICE_INIT("&gt;"),
                                            ['\r'] = SLICE_INIT("&#xD;")};
    for (;;) {
        size_t plain = vector_span(text, mark_entities);
        buffer_add(out, slice_prefix(text, plain));
        if (plain == text.size) return;
        buffer_add(out, entities[(unsigned char)text.data[plain]]);
        text = slice_skip(text, plain + 1);
    }
}

static void start_member(struct writer *to, const char *name)
{
    if (to->xml)
        xml_open(to->out, name);
    else
        json_add_key(to->out, name);
}

static void end_member(struct writer *to, const char *name)
{
    if (to->xml) xml_close(to->out, name);
}

void write_word(struct writer *to, const char *name, struct slice word)
{
    start_member(to, name);
    if (!to->xml) buffer_add_char(to->out, '"');
    buffer_add(to->out, word);
    if (!to->xml) buffer_add_char(to->out, '"');
    end_member(to, name);
}

void write_valid_text(struct writer *to, const char *name, struct slice text)
{
    start_member(to, name);
    (to->xml ? xml_add_escaped : json_add_utf8)(to->out, text);
    end_member(to, name);
}

void write_text(struct writer *to, const char *name, struct slice text)
{
    if (!to->xml) {
        json_add_string_member(to->out, name, text);
    } else if (sqs_text_valid(text)) {
        write_valid_text(to, name, text);
    } else {
        xml_open(to->out, name);
        for (size_t i = 0; i < text.size; i++) {
            struct slice byte = {text.data + i, 1};
            xml_add_escaped(to->out, sqs_text_valid(byte) ? byte : SLICE("?"));
        }
        xml_close(to->out, name);
    }
}

void write_base64(struct writer *to, const char *name, struct slice bytes)
{
    start_member(to, name);
    if (!to->xml) buffer_add_char(to->out, '"');
    base64_add(to->out, bytes);
    if (!to->xml) buffer_add_char(to->out, '"');
    end_member(to, name);
}

void write_int(struct writer *to, const char *name, int64_t value)
{
    start_member(to, name);
    buffer_add_int(to->out, value);
    end_member(to, name);
}

void write_true_or_false(struct writer *to, const char *name, bool value)
{
    start_member(to, name);
    buffer_add(to->out, value ? SLICE("true") : SLICE("false"));
    end_member(to, name);
}

void write_list_start(struct writer *to, const char *name)
{
    if (to->xml) return;
    json_add_key(to->out, name);
    buffer_add_char(to->out, '[');
}

void write_list_end(struct writer *to)
{
    if (!to->xml) buffer_add_char(to->out, ']');
}

void write_text_item(struct writer *to, const char *element, struct slice text)
{
    if (to->xml) {
        write_text(to, element, text);
        return;
    }
    json_add_comma(to->out);
    json_add_string(to->out, text);
}

void write_item_start(struct writer *to, const char *element)
{
    if (to->xml) {
        xml_open(to->out, element);
        return;
    }
    json_add_comma(to->out);
    buffer_add_char(to->out, '{');
}

void write_object_start(struct writer *to, const char *name)
{
    start_member(to, name);
    if (!to->xml) buffer_add_char(to->out, '{');
}

void write_item_end(struct writer *to, const char *element)
{
    if (to->xml)
        xml_close(to->out, element);
    else
        buffer_add_char(to->out, '}');
}

static NOINLINE void write_listed_key(struct map_writer *map, struct slice key)
{
    if (!map->started) write_list_start(map->to, map->name);
    map->started = true;
    write_item_start(map->to, map->element);
    write_text(map->to, map->key_element, key);
    json_add_key(map->to->out, "Value");
}

static void write_key(struct map_writer *map, struct slice key)
{
    struct buffer *out = map->to->out;
    if (map->to->xml) {
        xml_open(out, map->element);
        write_text(map->to, map->key_element, key);
        return;
    }
    if (map->to->query_json) {
        write_listed_key(map, key);
        return;
    }
    if (!map->started) json_add_key(out, map->name);
    buffer_add_char(out, map->started ? ',' : '{');
    map->started = true;
    json_add_string(out, key);
    buffer_add_char(out, ':');
}

static void end_entry(struct map_writer *map)
{
    if (map->to->xml || map->to->query_json) write_item_end(map->to, map->element);
}

void write_text_entry(struct map_writer *map, struct slice key, struct slice value)
{
    write_key(map, key);
    if (map->to->xml)
        write_text(map->to, "Value", value);
    else
        json_add_string(map->to->out, value);
    end_entry(map);
}

void write_int_entry(struct map_writer *map, struct slice key, int64_t value)
{
    write_key(map, key);
    buffer_add(map->to->out, map->to->xml ? SLICE("<Value>") : SLICE("\""));
    buffer_add_int(map->to->out, value);
    buffer_add(map->to->out, map->to->xml ? SLICE("</Value>") : SLICE("\""));
    end_entry(map);
}

void write_entry_start(struct map_writer *map, struct slice key)
{
    write_key(map, key);
    buffer_add(map->to->out, map->to->xml ? SLICE("<Value>") : SLICE("{"));
}

void write_entry_end(struct map_writer *map)
{
    write_item_end(map->to, "Value");
    end_entry(map);
}

void write_map_end(struct map_writer *map)
{
    if (map->started) buffer_add_char(map->to->out, map->to->query_json ? ']' : '}');
}
