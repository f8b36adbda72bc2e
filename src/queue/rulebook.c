#include "queue/rulebook.h"

#include "base/wire.h"
#include "queue/op.h"

struct rulebook *rulebook_create(void)
{
    struct rulebook *book = calloc(1, sizeof *book);
    if (book) book->limits = QUEUE_LIMITS_DEFAULT;
    return book;
}

static struct settings *find(const struct rulebook *book, struct slice name)
{
    struct rulebook_section *section;
    HASH_FIND(hh, book->sections, name.data, name.size, section);
    return section ? &section->settings : NULL;
}

const struct settings *rulebook_find(const struct rulebook *book, struct slice name)
{
    return find(book, name);
}

struct settings *rulebook_add(struct rulebook *book, struct slice name)
{
    struct settings *known = find(book, name);
    if (known) return known;
    struct rulebook_section *section = calloc(1, sizeof *section + name.size + 1);
    if (!section) return NULL;
    memcpy(section->name, name.data, name.size);
    HASH_ADD_KEYPTR(hh, book->sections, section->name, name.size, section);
    if (table_added(section)) return &section->settings;
    free(section);
    return NULL;
}

static bool check_section(const struct rulebook *book, const struct rulebook_section *section,
                          struct error *error)
{
    for (struct slice names = slice_of(section->settings.alias_for); names.size;) {
        struct slice name = slice_cut(&names, ',');
        const struct settings *target = find(book, name);
        if (target && target != &section->settings && slice_of(target->alias_for).size)
            return error_set(error, ALIAS_FOR_ALIAS, SLICE_ARGS(name));
    }
    return settings_suit(&section->settings, slice_of(section->name), error);
}

bool rulebook_check(const struct rulebook *book, struct error *error)
{
    for (const struct rulebook_section *section = book->sections; section; section = section->hh.next)
        if (!check_section(book, section, error))
            return error_set(error, "[queue %s]: %s", section->name, error->text);
    return true;
}

/* Its queue's name, then names and values up to an empty name. */
static void pack_layer(const char *queue, const struct settings *layer, struct buffer *out)
{
    struct buffer value = {0};
    wire_add_slice(out, slice_of(queue));
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        if (!settings_given(layer, row)) continue;
        value.size = 0;
        settings_format(layer, row, &value);
        wire_add_slice(out, slice_of(row->name));
        wire_add_slice(out, buffer_slice(&value));
    }
    wire_add(out, 0);
    out->failed |= value.failed;
    buffer_free(&value);
}

void rulebook_pack(const struct rulebook *book, struct buffer *out)
{
    for (size_t i = 0; i < sizeof book->limits / sizeof(int64_t); i++)
        wire_add_signed(out, ((const int64_t *)&book->limits)[i]);
    pack_layer("", &book->defaults, out);
    for (const struct rulebook_section *section = book->sections; section; section = section->hh.next)
        pack_layer(section->name, &section->settings, out);
}

struct rulebook *rulebook_unpack(struct slice packed)
{
    struct rulebook *book = rulebook_create();
    struct wire in = {.rest = packed, .failed = !book};
    struct error ignored;
    for (size_t i = 0; book && i < sizeof book->limits / sizeof(int64_t); i++)
        ((int64_t *)&book->limits)[i] = wire_get_signed(&in);
    while (book && !in.failed && in.rest.size) {
        struct slice queue = wire_get_slice(&in);
        struct settings *layer = queue_name_valid(queue) ? rulebook_add(book, queue) : &book->defaults;
        for (struct slice name; !in.failed && (name = wire_get_slice(&in)).size;) {
            const struct setting *row = setting_find(name, &ignored);
            if (!layer || !row || !settings_set(layer, row, wire_get_slice(&in), &ignored)) in.failed = true;
        }
    }
    if (!in.failed) return book;
    rulebook_free(book);
    return NULL;
}

void rulebook_remove(struct rulebook *book, struct rulebook_section *section)
{
    HASH_DELETE(hh, book->sections, section);
    settings_free(&section->settings);
    free(section);
}

void rulebook_free(struct rulebook *book)
{
    if (!book) return;
    while (book->sections) rulebook_remove(book, book->sections);
    settings_free(&book->defaults);
    free(book);
}
