#include "base/suggest.h"

#include <ctype.h>
#include <stdio.h>

#include "base/util.h"

enum { LONGEST_COMPARED = 64, LETTERS_PER_SLIP = 4, SHORTEST_BEGINNING = 3 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts letters added, dropped or changed, and neighbours swapped. */
static size_t edit_distance(struct slice a, struct slice b)
{
    uint8_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (size_t j = 0; j <= b.size; j++) cost[0][j] = (uint8_t)j;
    for (size_t i = 1; i <= a.size; i++) {
        cost[i][0] = (uint8_t)i;
        for (size_t j = 1; j <= b.size; j++) {
            int best = cost[i - 1][j - 1] + !same_letter(a.data[i - 1], b.data[j - 1]);
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a.data[i - 1], b.data[j - 2]) &&
                same_letter(a.data[i - 2], b.data[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a.size][b.size];
}

static bool begins_with(struct slice whole, struct slice part)
{
    return slice_equal_nocase(slice_prefix(whole, part.size), part);
}

static bool is_separator(char letter)
{
    return letter == '_' || letter == '-';
}

static bool has_more_words(struct slice whole, struct slice part)
{
    if (whole.size <= part.size) return false;
    size_t extra = whole.size - part.size;
    return (is_separator(whole.data[part.size]) && begins_with(whole, part)) ||
           (is_separator(whole.data[extra - 1]) && begins_with(slice_skip(whole, extra), part));
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
    struct slice typed = slice_prefix(suggestion->typed, LONGEST_COMPARED),
                 known = slice_prefix(slice_of(name), LONGEST_COMPARED);
    size_t distance = edit_distance(typed, known);
    bool close = distance <= MAX(typed.size / LETTERS_PER_SLIP, 1) ||
                 (typed.size >= SHORTEST_BEGINNING && begins_with(known, typed)) ||
                 has_more_words(typed, known) || has_more_words(known, typed);
    if (!close || (suggestion->match && distance >= suggestion->distance)) return;
    suggestion->match = name;
    suggestion->distance = distance;
}

const char *suggestion_hint(struct suggestion *suggestion)
{
    if (!suggestion->match) return "";
    snprintf(suggestion->hint, sizeof suggestion->hint, "; did you mean '%s'?", suggestion->match);
    return suggestion->hint;
}
