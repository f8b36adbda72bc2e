#include "connection/tokens.h"

#include <stdlib.h>

#include "base/text_file.h"
#include "queue/op.h"

enum { LONGEST_SECRET = 1024 };

struct tokens *tokens_create(void)
{
    struct tokens *set = calloc(1, sizeof *set);
    if (set) set->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    if (set && set->sha256) return set;
    free(set);
    return NULL;
}

void tokens_free(struct tokens *set)
{
    for (struct tokens *older; set; set = older) {
        older = set->older;
        HASH_CLEAR(hh, set->by_digest);
        HASH_CLEAR(by_name, set->by_name);
        arena_free(&set->arena);
        EVP_MD_free(set->sha256);
        free(set);
    }
}

static bool digest_of(const struct tokens *set, struct slice secret, unsigned char *digest)
{
    return EVP_Digest(secret.data, secret.size, digest, NULL, set->sha256, NULL) == 1;
}

const struct token *tokens_find(const struct tokens *set, struct slice secret)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    struct token *found = NULL;
    if (secret.size <= LONGEST_SECRET && digest_of(set, secret, digest))
        HASH_FIND(hh, set->by_digest, digest, sizeof digest, found);
    return found;
}

const struct token *tokens_find_named(const struct tokens *set, struct slice name)
{
    struct token *found = NULL;
    if (name.size) HASH_FIND(by_name, set->by_name, name.data, name.size, found);
    return found;
}

bool token_covers(const struct token *token, struct slice queue)
{
    return queue_name_in_scope(queue, token->patterns);
}

bool tokens_equal(const struct tokens *a, const struct tokens *b)
{
    if (!a || !b) return a == b;
    const struct token *left = a->by_digest, *right = b->by_digest;
    for (; left && right; left = left->hh.next, right = right->hh.next)
        if (!slice_equal(left->name, right->name) || !slice_equal(left->secret, right->secret) ||
            !slice_equal(left->patterns, right->patterns) || left->rights != right->rights)
            return false;
    return left == right;
}

static bool is_plain_word(struct slice word)
{
    for (size_t i = 0; i < word.size; i++)
        if ((unsigned char)word.data[i] <= ' ' || (unsigned char)word.data[i] > '~') return false;
    return word.size > 0 && word.size <= LONGEST_SECRET;
}

/* The token's name and secret are copied; its patterns are in the set's arena already. */
static bool add_token(struct tokens *set, struct token draft, struct error *error)
{
    if (!is_plain_word(draft.secret) || !is_plain_word(draft.name))
        return error_set(error, "a token's name and secret are each 1 to %d ASCII characters without spaces",
                         LONGEST_SECRET);
    if (tokens_find(set, draft.secret)) return error_set(error, "another token has the same secret");
    if (tokens_find_named(set, draft.name))
        return error_set(error, "another token has the same name (one without a name is called '%s')",
                         TOKEN_DEFAULT_NAME);
    draft.set = set;
    draft.name = arena_copy(&set->arena, draft.name);
    draft.secret = arena_copy(&set->arena, draft.secret);
    struct token *token = arena_alloc(&set->arena, sizeof *token);
    if (!token || !draft.name.data || !draft.secret.data || !digest_of(set, draft.secret, draft.digest))
        return error_set(error, "out of memory");
    *token = draft;
    HASH_ADD(hh, set->by_digest, digest, sizeof token->digest, token);
    HASH_ADD_KEYPTR(by_name, set->by_name, token->name.data, token->name.size, token);
    return (table_added(token) && token->by_name.tbl) || error_set(error, "out of memory");
}

bool tokens_add_secret(struct tokens *set, struct slice secret, struct error *error)
{
    struct token token = {.name = SLICE(TOKEN_DEFAULT_NAME), .secret = secret, .rights = RIGHTS_ALL};
    return add_token(set, token, error);
}

/* Empty at the end of the line, and at a comment. */
static struct slice cut_word(struct slice *line)
{
    *line = slice_trim(*line);
    if (slice_starts_with(*line, SLICE("#"))) line->size = 0;
    size_t size = 0;
    while (size < line->size && line->data[size] != ' ' && line->data[size] != '\t') size++;
    struct slice word = slice_prefix(*line, size);
    *line = slice_skip(*line, size);
    return word;
}

/* 0 if the word is not a list of rights. */
static unsigned parse_rights(struct slice word)
{
    static const char *const names[] = {[RIGHT_PRODUCE] = "produce",
                                        [RIGHT_CONSUME] = "consume",
                                        [RIGHT_ADMIN] = "admin",
                                        [RIGHTS_ALL] = "all"};
    if (!word.size || word.data[word.size - 1] == ',') return 0;
    unsigned rights = 0;
    while (word.size) {
        struct slice name = slice_cut(&word, ',');
        unsigned right = RIGHTS_ALL;
        while (right && !(names[right] && slice_equal_nocase(name, slice_of(names[right])))) right--;
        if (!right) return 0;
        rights |= right;
    }
    return rights;
}

static bool parse_line(struct tokens *set, struct slice line, struct error *error)
{
    struct token token = {.name = cut_word(&line)};
    if (!token.name.size) return true;
    token.secret = cut_word(&line);
    if (!token.secret.size) return tokens_add_secret(set, token.name, error);
    token.rights = parse_rights(cut_word(&line));
    if (!token.rights)
        return error_set(error, "expected SECRET alone, or NAME SECRET RIGHTS [PATTERN]..., where RIGHTS is "
                                "all or a list such as produce,consume,admin without spaces");
    char *patterns = arena_alloc(&set->arena, line.size + 1);
    if (!patterns) return error_set(error, "out of memory");
    token.patterns.data = patterns;
    for (struct slice word; (word = cut_word(&line)).size; token.patterns.size += word.size + 1) {
        if (word.data[word.size - 1] == ',') return error_set(error, "separate patterns by spaces alone");
        memcpy(patterns + token.patterns.size, word.data, word.size);
        patterns[token.patterns.size + word.size] = '\0';
    }
    return add_token(set, token, error);
}

bool tokens_parse(struct tokens *set, const char *source, struct slice text, struct error *error)
{
    unsigned before = HASH_COUNT(set->by_digest);
    struct lines lines;
    if (!lines_open(&lines, source, text, error)) return false;
    for (struct slice line; lines_next(&lines, &line);)
        if (!parse_line(set, line, error)) return lines_blame(&lines, error);
    return HASH_COUNT(set->by_digest) > before || error_set(error, "%s holds no token", source);
}
