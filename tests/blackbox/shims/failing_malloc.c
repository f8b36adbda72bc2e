/* failing_malloc.c: preloaded into a server, it fails the allocation numbered FAIL_AT among those that the
 * program's own code makes, of FAIL_FROM bytes or more. At exit it reports how many there were, and how many
 * of them were never freed. */
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own allocator. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

enum { MOST_LIVE = 1 << 16 };

static uintptr_t program_start, program_end;
static long fail_at;
static size_t fail_from;
static _Atomic long made;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *live[MOST_LIVE];
static size_t live_count;

static int note_program(struct dl_phdr_info *first, size_t size, void *unused)
{
    (void)size, (void)unused;
    program_start = first->dlpi_addr;
    for (int i = 0; i < first->dlpi_phnum; i++) {
        uintptr_t end = first->dlpi_addr + first->dlpi_phdr[i].p_vaddr + first->dlpi_phdr[i].p_memsz;
        if (end > program_end) program_end = end;
    }
    return 1;
}

__attribute__((constructor)) static void begin(void)
{
    const char *number = getenv("FAIL_AT"), *size = getenv("FAIL_FROM");
    fail_from = size ? strtoul(size, NULL, 10) : 0;
    fail_at = number ? strtol(number, NULL, 10) : 0;
    dl_iterate_phdr(note_program, NULL);
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "allocations=%ld leaked=%zu\n", made, live_count);
}

static bool is_ours(const void *caller)
{
    return (uintptr_t)caller >= program_start && (uintptr_t)caller < program_end;
}

static bool must_fail(const void *caller, size_t size)
{
    if (!is_ours(caller) || size < fail_from || ++made != fail_at) return false;
    fprintf(stderr, "failed an allocation at 0x%zx\n", (size_t)((uintptr_t)caller - program_start));
    errno = ENOMEM;
    return true;
}

static void *remember(void *block, const void *caller)
{
    if (!block || !is_ours(caller)) return block;
    pthread_mutex_lock(&lock);
    if (live_count == MOST_LIVE) abort();
    live[live_count++] = block;
    pthread_mutex_unlock(&lock);
    return block;
}

static void forget(const void *block)
{
    pthread_mutex_lock(&lock);
    for (size_t i = live_count; block && i-- > 0;) {
        if (live[i] != block) continue;
        live[i] = live[--live_count];
        break;
    }
    pthread_mutex_unlock(&lock);
}

#define CALLER __builtin_return_address(0)

void *malloc(size_t size)
{
    return must_fail(CALLER, size) ? NULL : remember(__libc_malloc(size), CALLER);
}

void *calloc(size_t nmemb, size_t size)
{
    return must_fail(CALLER, nmemb * size) ? NULL : remember(__libc_calloc(nmemb, size), CALLER);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return must_fail(CALLER, size) ? NULL : remember(__libc_memalign(alignment, size), CALLER);
}

void *realloc(void *ptr, size_t size)
{
    if (must_fail(CALLER, size)) return NULL;
    forget(ptr);
    return remember(__libc_realloc(ptr, size), CALLER);
}

void free(void *ptr)
{
    forget(ptr);
    __libc_free(ptr);
}
