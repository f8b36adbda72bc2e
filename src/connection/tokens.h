/* tokens.h: the tokens and their rights, as read from the token file. A set never changes once it is in use.
 * No error message quotes a line of the file, since any word of it may be a secret. */
#ifndef CONNECTION_TOKENS_H
#define CONNECTION_TOKENS_H

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"

#define TOKEN_DEFAULT_NAME "saker"

enum right { RIGHT_PRODUCE = 1, RIGHT_CONSUME = 2, RIGHT_ADMIN = 4, RIGHTS_ALL = 7 };

struct token {
    UT_hash_handle hh, by_name;
    const struct tokens *set;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    struct slice name, secret;
    struct slice patterns; /* Queue patterns, each ending in NUL. With none, it may use every queue. */
    unsigned rights;
};

struct tokens {
    struct token *by_digest, *by_name;
    struct arena arena;
    EVP_MD *sha256;
    struct tokens *older; /* The set that this one replaced; it is freed with it. */
};

/* An empty set, or NULL. */
struct tokens *tokens_create(void);
/* Adds a token with every right, named TOKEN_DEFAULT_NAME. */
MUST_CHECK bool tokens_add_secret(struct tokens *set, struct slice secret, struct error *error);
/* Adds a token file's lines, of which there must be one at least: SECRET, or NAME SECRET RIGHTS [PATTERN]...
 */
MUST_CHECK bool tokens_parse(struct tokens *set, const char *source, struct slice text, struct error *error);
bool tokens_equal(const struct tokens *a, const struct tokens *b);
void tokens_free(struct tokens *set);

/* Compares only digests, so the time taken tells nothing of any secret. */
const struct token *tokens_find(const struct tokens *set, struct slice secret);
const struct token *tokens_find_named(const struct tokens *set, struct slice name);
bool token_covers(const struct token *token, struct slice queue);

#endif
