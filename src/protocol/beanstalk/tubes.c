#include "protocol/beanstalk/tubes.h"

#include <pthread.h>
#include <stdlib.h>

#include "queue/locator.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tube *others; /* By name. */
static struct tube default_tube = {.name = SLICE_INIT("default")};
static pthread_once_t default_once = PTHREAD_ONCE_INIT;

static bool is_name_byte(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9') ||
           (byte && strchr("-+/;.$_()", byte));
}

bool tube_name_valid(struct slice name)
{
    if (name.size == 0 || name.size > QUEUE_NAME_MAX || name.data[0] == '-') return false;
    for (size_t i = 0; i < name.size; i++)
        if (!is_name_byte(name.data[i])) return false;
    return true;
}

static struct tube *find(struct slice name)
{
    if (slice_equal(name, default_tube.name)) return &default_tube;
    struct tube *tube;
    HASH_FIND(hh, others, name.data, name.size, tube);
    return tube;
}

static struct tube *add(struct slice name)
{
    struct tube *tube = calloc(1, sizeof *tube + name.size);
    if (!tube) return NULL;
    tube->name = (struct slice){memcpy(tube + 1, name.data, name.size), name.size};
    tube->tag = locator_tag(name);
    HASH_ADD_KEYPTR(hh, others, tube->name.data, name.size, tube);
    if (table_added(tube)) return tube;
    free(tube);
    return NULL;
}

struct tube *tube_obtain(struct slice name, enum tube_role role)
{
    pthread_mutex_lock(&lock);
    struct tube *tube = find(name);
    if (!tube) tube = add(name);
    if (tube) tube->references[role]++;
    pthread_mutex_unlock(&lock);
    return tube;
}

struct tube *tube_retain(struct tube *tube, enum tube_role role)
{
    pthread_mutex_lock(&lock);
    tube->references[role]++;
    pthread_mutex_unlock(&lock);
    return tube;
}

static void tag_default(void)
{
    default_tube.tag = locator_tag(default_tube.name);
}

struct tube *tube_default(enum tube_role role)
{
    pthread_once(&default_once, tag_default);
    return tube_retain(&default_tube, role);
}

void tube_release(struct tube *tube, enum tube_role role)
{
    pthread_mutex_lock(&lock);
    int64_t *references = tube->references;
    references[role]--;
    if (!(references[TUBE_USED] | references[TUBE_WATCHED] | references[TUBE_HELD]) &&
        tube != &default_tube) {
        HASH_DELETE(hh, others, tube);
        free(tube);
    }
    pthread_mutex_unlock(&lock);
}

void tube_count(struct slice name, enum tube_count count)
{
    pthread_mutex_lock(&lock);
    struct tube *tube = find(name);
    if (tube) tube->counts[count]++;
    pthread_mutex_unlock(&lock);
}

struct tube_usage tube_usage(struct slice name)
{
    struct tube_usage usage = {0};
    pthread_mutex_lock(&lock);
    const struct tube *tube = find(name);
    if (tube)
        usage = (struct tube_usage){.exists = true,
                                    .users = tube->references[TUBE_USED],
                                    .watchers = tube->references[TUBE_WATCHED],
                                    .puts = tube->counts[TUBE_PUTS],
                                    .deletes = tube->counts[TUBE_DELETES],
                                    .pauses = tube->counts[TUBE_PAUSES]};
    pthread_mutex_unlock(&lock);
    return usage;
}

struct tube_names tube_names(struct client *client)
{
    pthread_mutex_lock(&lock);
    size_t count = 1 + HASH_COUNT(others), at = 1;
    struct slice *names = client_alloc(client, count * sizeof *names);
    for (const struct tube *tube = others; tube && names; tube = tube->hh.next)
        if (!(names[at++] = client_copy(client, tube->name)).data) names = NULL;
    pthread_mutex_unlock(&lock);
    if (!names) return (struct tube_names){0};
    names[0] = default_tube.name;
    qsort(names + 1, count - 1, sizeof *names, slice_compare_items);
    return (struct tube_names){names, count};
}

bool tube_names_include(const struct tube_names *names, struct slice name)
{
    return slice_equal(name, names->names[0]) ||
           bsearch(&name, names->names + 1, names->count - 1, sizeof name, slice_compare_items);
}
