/* path.c: names and paths. Only a named actor has an entry here; a generated name is its reference in
 * hexadecimal, and costs nothing. */
#include "cell.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { NAME_SIZE = 256 };

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.*$+:@&=,!~';"

struct name {
    struct table_entry by_path, by_ref;
    saker_ref parent;
    char text[];
};

static bool valid_name(const char *name)
{
    size_t length = strlen(name);
    if (length == 0 || length >= NAME_SIZE || name[0] == '$') return false;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return false;
    for (const char *at = name; *(at += strspn(at, NAME_CHARACTERS)) != '\0'; at += 3) {
        if (*at != '%' || strspn(at + 1, HEX_DIGITS) < 2) return false;
    }
    return true;
}

static uint64_t path_key(const saker_runtime *rt, saker_ref parent, const char *text)
{
    uint64_t key = parent.id ^ mix64(rt->options.seed);
    for (; *text != '\0'; text++) key = mix64(key ^ (unsigned char)*text);
    return key;
}

static saker_ref find_named(saker_runtime *rt, saker_ref parent, const char *text)
{
    struct table_entry *entry = saker__table_find(&rt->names_by_path, path_key(rt, parent, text));
    for (; entry != NULL; entry = saker__table_find_next(entry)) {
        const struct name *name = SAKER_CONTAINER(entry, struct name, by_path);
        if (name->parent.id == parent.id && strcmp(name->text, text) == 0)
            return (saker_ref){name->by_ref.key};
    }
    return NOBODY;
}

saker_status saker__name_claim(saker_runtime *rt, saker_ref parent, const char *text, saker_ref actor)
{
    if (!valid_name(text)) return SAKER_EINVAL;
    size_t size = strlen(text) + 1;
    struct name *name = malloc(sizeof *name + size);
    if (name == NULL) return SAKER_ENOMEM;
    name->by_path.key = path_key(rt, parent, text);
    name->by_ref.key = actor.id;
    name->parent = parent;
    memcpy(name->text, text, size);

    pthread_mutex_lock(&rt->lock);
    bool taken = find_named(rt, parent, text).id != 0;
    if (taken) {
        free(name);
    } else {
        saker__table_add(&rt->names_by_path, &name->by_path);
        saker__table_add(&rt->names_by_ref, &name->by_ref);
    }
    pthread_mutex_unlock(&rt->lock);
    return taken ? SAKER_EEXIST : SAKER_OK;
}

void saker__name_release(saker_runtime *rt, saker_ref actor)
{
    pthread_mutex_lock(&rt->lock);
    struct name *name = SAKER_CONTAINER(saker__table_find(&rt->names_by_ref, actor.id), struct name, by_ref);
    saker__table_remove(&rt->names_by_path, &name->by_path);
    saker__table_remove(&rt->names_by_ref, &name->by_ref);
    pthread_mutex_unlock(&rt->lock);
    free(name);
}

static size_t name_of(saker_runtime *rt, saker_ref actor, char text[NAME_SIZE])
{
    pthread_mutex_lock(&rt->lock);
    struct table_entry *entry = saker__table_find(&rt->names_by_ref, actor.id);
    int length = entry != NULL
                     ? snprintf(text, NAME_SIZE, "%s", SAKER_CONTAINER(entry, struct name, by_ref)->text)
                     : snprintf(text, NAME_SIZE, "$%" PRIx64, actor.id);
    pthread_mutex_unlock(&rt->lock);
    return (size_t)length;
}

/* Nobody for the root, and for an actor that has stopped. */
static saker_ref parent_of(saker_runtime *rt, saker_ref ref)
{
    saker_actor *actor = cell_lock(rt, ref);
    if (actor == NULL) return NOBODY;
    saker_ref parent = actor->parent != NO_CELL ? ref_of(cell_at(rt, actor->parent)) : NOBODY;
    spin_unlock(&actor->lock);
    return parent;
}

/* Returns the path's length, or 0. Given that length as end, it also writes the part that fits in size. */
static size_t walk_up(saker_runtime *rt, saker_ref actor, char *buffer, size_t size, size_t end)
{
    size_t total = 0;
    for (; actor.id != rt->root.id; actor = parent_of(rt, actor)) {
        if (actor.id == 0) return 0;
        char part[1 + NAME_SIZE] = "/";
        size_t length = 1 + name_of(rt, actor, part + 1);
        total += length;
        if (total <= end && end - total < size) {
            memcpy(buffer + end - total, part, smaller(length, size - (end - total)));
        }
    }
    return total;
}

size_t saker_path(saker_runtime *rt, saker_ref actor, char *buffer, size_t size)
{
    if (actor.id == rt->root.id) return (size_t)snprintf(buffer, size, "/");
    size_t length = walk_up(rt, actor, NULL, 0, 0);
    if (size == 0) return length;
    if (walk_up(rt, actor, buffer, size, length) != length) length = 0; /* It stopped meanwhile. */
    buffer[smaller(length, size - 1)] = '\0';
    return length;
}

const char *saker__describe(saker_runtime *rt, saker_ref actor, char buffer[LOGGED_PATH_SIZE])
{
    if (actor.id == 0) return "nobody";
    return saker_path(rt, actor, buffer, LOGGED_PATH_SIZE) > 0 ? buffer : "a stopped actor";
}

/* Moves *path past its next name, and copies that. False at the end. A name too long for any actor is
 * cut to nothing, which matches none. */
static bool next_name(const char **path, char name[NAME_SIZE])
{
    *path += strspn(*path, "/");
    size_t length = strcspn(*path, "/");
    size_t kept = length < NAME_SIZE ? length : 0;
    memcpy(name, *path, kept);
    name[kept] = '\0';
    *path += length;
    return length > 0;
}

static saker_ref origin(const saker_runtime *rt, saker_ref base, const char *path)
{
    return path[0] == '/' ? rt->root : base.id != 0 ? base : rt->user;
}

static saker_ref follow(saker_runtime *rt, saker_ref from, const char *name)
{
    if (strcmp(name, ".") == 0) return from;
    if (strcmp(name, "..") == 0) return from.id == rt->root.id ? from : parent_of(rt, from);
    if (name[0] == '$') {
        char *end = NULL;
        saker_ref child = {strtoull(name + 1, &end, 16)};
        return *end == '\0' && from.id != 0 && parent_of(rt, child).id == from.id ? child : NOBODY;
    }
    pthread_mutex_lock(&rt->lock);
    saker_ref child = find_named(rt, from, name);
    pthread_mutex_unlock(&rt->lock);
    return child;
}

saker_ref saker_lookup(saker_runtime *rt, saker_ref base, const char *path)
{
    saker_ref at = origin(rt, base, path);
    for (char name[NAME_SIZE]; next_name(&path, name);) at = follow(rt, at, name);
    return saker_alive(rt, at) ? at : NOBODY;
}

static bool add_matches(saker_runtime *rt, saker_ref from, const char *pattern, struct refs *matches)
{
    if (!refs_reserve(matches, 1)) return false;
    if (strpbrk(pattern, "*?") == NULL) {
        saker_ref match = follow(rt, from, pattern);
        /* Siblings are neighbours here, and ".." leads them all to one parent. */
        bool repeat = matches->count > 0 && matches->items[matches->count - 1].id == match.id;
        if (match.id != 0 && !repeat) matches->items[matches->count++] = match;
        return true;
    }
    size_t first = matches->count;
    size_t count = 0;
    while ((count = saker_children(rt, from, matches->items + first, matches->capacity - first)) >
           matches->capacity - first) {
        if (!refs_reserve(matches, count)) return false;
    }
    for (size_t i = first; i < first + count; i++) {
        char name[NAME_SIZE];
        name_of(rt, matches->items[i], name);
        if (fnmatch(pattern, name, 0) == 0) matches->items[matches->count++] = matches->items[i];
    }
    return true;
}

saker_status saker_select(saker_runtime *rt, saker_ref base, const char *pattern,
                          void (*visit)(saker_ref actor, void *arg), void *arg)
{
    struct refs found = {0};
    bool ok = add_matches(rt, origin(rt, base, pattern), ".", &found);
    for (char name[NAME_SIZE]; ok && next_name(&pattern, name);) {
        struct refs next = {0};
        for (size_t i = 0; ok && i < found.count; i++) ok = add_matches(rt, found.items[i], name, &next);
        free(found.items);
        found = next;
    }
    for (size_t i = 0; ok && i < found.count; i++) {
        if (saker_alive(rt, found.items[i])) visit(found.items[i], arg);
    }
    free(found.items);
    return ok ? SAKER_OK : SAKER_ENOMEM;
}
