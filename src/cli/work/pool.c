#include "cli/work/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>

void pool_wake_main(struct slot_pool *pool)
{
    eventfd_write(pool->wake_fd, 1);
}

void pool_advance(struct slot_pool *pool, enum pool_phase phase)
{
    int old = pool->phase;
    while (old < (int)phase && !atomic_compare_exchange_weak(&pool->phase, &old, (int)phase)) continue;
}

void pool_say(struct slot_pool *pool, const char *format, ...)
{
    char words[2 * sizeof(struct error)];
    va_list args;
    va_start(args, format);
    vsnprintf(words, sizeof words, format, args);
    va_end(args);
    pthread_mutex_lock(&pool->screen);
    progress_clear(&pool->progress);
    command_say("%s", words);
    pthread_mutex_unlock(&pool->screen);
}

void pool_give_up(struct slot_pool *pool, int exit_status, const char *cause)
{
    pool_advance(pool, POOL_FINISHING);
    if (atomic_compare_exchange_strong(&pool->exit_status, &(int){0}, exit_status))
        pool_say(pool, "%s", cause);
}

bool pool_note_contact(struct slot_pool *pool, const struct api *api, bool succeeded)
{
    bool lost = !succeeded && api_may_recover(api);
    if (atomic_exchange(&pool->server_unreachable, lost) == lost) return succeeded;
    if (lost)
        pool_say(pool, "%s; trying again until it answers", api->error.text);
    else
        pool_say(pool, "the server answers again");
    return succeeded;
}
