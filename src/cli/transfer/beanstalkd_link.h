/* beanstalkd_link.h: a blocking connection to a beanstalkd. Commands are gathered, and sent when a reply is
 * next read. Gather no more than the socket's buffers hold, as beanstalkd reads nothing while it writes. */
#ifndef CLI_TRANSFER_BEANSTALKD_LINK_H
#define CLI_TRANSFER_BEANSTALKD_LINK_H

#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"

struct beanstalkd_link {
    FILE *replies;
    struct buffer commands; /* The caller adds to this. */
    struct error *error;

    /* The last reply. */
    char line[256];
    struct slice word;
    int64_t id;         /* Of a job that came with it. */
    struct buffer data; /* A job's body, or YAML. */
};

/* Close it whatever the outcome. */
MUST_CHECK bool beanstalkd_connect(struct beanstalkd_link *link, const char *address, struct error *error);
void beanstalkd_close(struct beanstalkd_link *link);

/* Reads a reply. It fails unless that begins with one of the words, which are joined by spaces. */
MUST_CHECK bool beanstalkd_expect(struct beanstalkd_link *link, const char *words);

static inline bool beanstalkd_said(const struct beanstalkd_link *link, const char *word)
{
    return slice_equal(link->word, slice_of(word));
}

/* A value from the last reply's statistics: empty, or 0, if it is not there. */
struct slice beanstalkd_text(const struct beanstalkd_link *link, const char *key);
int64_t beanstalkd_number(const struct beanstalkd_link *link, const char *key);

#endif
