/* Reads the input as a settings file and as a token file. Refusals must name the line or the section, and
 * settings that are accepted must print. */
#include <assert.h>

#include "connection/tokens.h"
#include "server/config.h"
#include "support/fuzz.h"

static void read_as_settings(struct slice text)
{
    struct config config;
    struct error error = {0};
    if (config_init(&config, &error) && config_parse_file(&config, "input", text, &error)) {
        struct buffer printed = {0};
        config_write(&config, &printed);
        assert(slice_is_utf8(buffer_slice(&printed)));
        buffer_free(&printed);
    } else {
        struct slice refusal = slice_of(error.text);
        assert(slice_starts_with(refusal, SLICE("input, line ")) ||
               slice_starts_with(refusal, SLICE("input, [queue ")));
    }
    config_free(&config);
}

static void read_as_tokens(struct slice text)
{
    struct tokens *set = tokens_create();
    struct error error = {0};
    assert(set);
    if (tokens_parse(set, "input", text, &error)) {
        for (const struct token *token = set->by_digest; token; token = token->hh.next) {
            assert(token->rights && tokens_find(set, token->secret) == token);
            assert(tokens_find_named(set, token->name) == token);
            assert(token_covers(token, SLICE("jobs")) || token->patterns.size);
        }
    } else {
        assert(slice_starts_with(slice_of(error.text), SLICE("input")));
    }
    tokens_free(set);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    read_as_settings(text);
    read_as_tokens(text);
    return 0;
}
