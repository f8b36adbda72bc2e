#include "base/zone.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/calendar.h"

enum { ZONE_NAME_MAX = 64 };

struct zone {
    const struct zone *next;
    GTimeZone *rules; /* NULL for UTC. */
    char name[ZONE_NAME_MAX + 1];
};

const struct zone zone_utc = {.name = "UTC"};

/* The lock covers `zones` and the loading of GLib. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct zone *zones = &zone_utc;

static struct {
    __typeof__(g_time_zone_new_identifier) *new_identifier;
    __typeof__(g_time_zone_find_interval) *find_interval;
    __typeof__(g_time_zone_get_offset) *get_offset;
} glib;

static bool load_glib(struct error *error)
{
    if (glib.get_offset) return true;
    void *library = dlopen("libglib-2.0.so.0", RTLD_NOW);
#define BIND(name) (*(void **)&glib.name = dlsym(library, "g_time_zone_" #name))
    return (library && BIND(new_identifier) && BIND(find_interval) && BIND(get_offset)) ||
           error_set(error, "zones need GLib 2.68 or later (on Debian, the package libglib2.0-0): %s",
                     dlerror());
}

/* Each part of a zone's name begins with a capital and has no dot. That keeps the path inside the database,
 * and away from what else lies there, such as `localtime`, which is a link to /etc. */
static bool is_well_formed(struct slice name)
{
    bool begins_part = true;
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        if (begins_part ? !isupper(byte) : !isalnum(byte) && !(byte && strchr("/_+-", byte))) return false;
        begins_part = byte == '/';
    }
    return !begins_part && name.size <= ZONE_NAME_MAX;
}

static bool is_zone_file(const char *path)
{
    char magic[4];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    bool has_magic =
        read(fd, magic, sizeof magic) == sizeof magic && memcmp(magic, "TZif", sizeof magic) == 0;
    close(fd);
    return has_magic;
}

/* GLib is given a whole path. It would take a bare name such as "ABC3" for a rule, and invent a zone. */
static bool read_rules(struct slice name, GTimeZone **rules, struct error *error)
{
    char path[PATH_MAX];
    const char *folder = getenv("TZDIR");
    snprintf(path, sizeof path, "%s/%.*s", folder && *folder == '/' ? folder : "/usr/share/zoneinfo",
             SLICE_ARGS(name));
    if (is_well_formed(name) && is_zone_file(path)) {
        if (!load_glib(error)) return false;
        if ((*rules = glib.new_identifier(path))) return true;
    }
    return error_set(error, "'%.*s' is not in the server's database of zones (tzdata)",
                     SLICE_ARGS(slice_prefix(name, ZONE_NAME_MAX)));
}

static const struct zone *add_zone(struct slice name, struct error *error)
{
    struct zone *zone = calloc(1, sizeof *zone);
    if (!(zone ? read_rules(name, &zone->rules, error) : error_set(error, "out of memory")) || !zone) {
        free(zone);
        return NULL;
    }
    memcpy(zone->name, name.data, name.size);
    zone->next = zones;
    return zones = zone;
}

const struct zone *zone_load(struct slice name, struct error *error)
{
    if (name.size == 0) return &zone_utc;
    pthread_mutex_lock(&lock);
    const struct zone *zone = zones;
    while (zone && !slice_equal(slice_of(zone->name), name)) zone = zone->next;
    if (!zone) zone = add_zone(name, error);
    pthread_mutex_unlock(&lock);
    return zone;
}

int64_t zone_offset(const struct zone *zone, int64_t time)
{
    if (!zone->rules) return 0;
    int64_t seconds = time_round_down(time, SECOND_MS) / SECOND_MS;
    int interval = glib.find_interval(zone->rules, G_TIME_TYPE_UNIVERSAL, seconds);
    return glib.get_offset(zone->rules, interval) * SECOND_MS;
}

int64_t zone_first_reaches(const struct zone *zone, int64_t local)
{
    /* No offset is as much as a day, and none changes twice in two days. */
    int64_t before = zone_offset(zone, local - DAY_MS), after = zone_offset(zone, local + DAY_MS);
    if (before == after || zone_offset(zone, local - before) == before) return local - before;
    /* It comes after the change: at `low`, unless it is skipped. */
    int64_t low = local - after, high = MAX(low, local - before);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (zone_offset(zone, middle) == after)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}
