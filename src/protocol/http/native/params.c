/* params.c: query parameters. One that is unknown, repeated or malformed is refused, never ignored. */
#include "base/suggest.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "protocol/http/native/native.h"
#include "protocol/http/url.h"

static const struct {
    struct slice name; /* Of a literal, so it ends in NUL. */
    enum { INTEGER, PRIORITY, DURATION, TIME, RATE, SWITCH, STATES, BYTES, TEXT, LIST } type;
} params[PARAM_KINDS] = {
    [PARAM_AFTER] = {SLICE_INIT("after"), INTEGER},
    [PARAM_AFTER_NAME] = {SLICE_INIT("after"), TEXT},
    [PARAM_ALLOW_UNDELIVERABLE] = {SLICE_INIT("allow_undeliverable"), SWITCH},
    [PARAM_AT] = {SLICE_INIT("at"), TIME},
    [PARAM_ATTRIBUTE] = {SLICE_INIT("attribute"), LIST},
    [PARAM_BACKGROUND] = {SLICE_INIT("background"), SWITCH},
    [PARAM_CONTAINS] = {SLICE_INIT("contains"), BYTES},
    [PARAM_COUNT] = {SLICE_INIT("count"), INTEGER},
    [PARAM_CREATE] = {SLICE_INIT("create"), SWITCH},
    [PARAM_CURSOR] = {SLICE_INIT("cursor"), INTEGER},
    [PARAM_DEAD_LETTER_QUEUE] = {SLICE_INIT("dead_letter_queue"), TEXT},
    [PARAM_DEDUPE_KEY] = {SLICE_INIT("dedupe_key"), TEXT},
    [PARAM_DELAY] = {SLICE_INIT("delay"), DURATION},
    [PARAM_DRY_RUN] = {SLICE_INIT("dry_run"), SWITCH},
    [PARAM_FIRST_ID] = {SLICE_INIT("first_id"), INTEGER},
    [PARAM_GROUP] = {SLICE_INIT("group"), TEXT},
    [PARAM_GROUP_CURSOR] = {SLICE_INIT("cursor"), TEXT},
    [PARAM_ID] = {SLICE_INIT("id"), LIST},
    [PARAM_LEASE] = {SLICE_INIT("lease"), DURATION},
    [PARAM_LEASED] = {SLICE_INIT("leased"), SWITCH},
    [PARAM_LIMIT] = {SLICE_INIT("limit"), INTEGER},
    [PARAM_MIN_DELIVERIES] = {SLICE_INIT("min_deliveries"), INTEGER},
    [PARAM_OLDER_THAN] = {SLICE_INIT("older_than"), DURATION},
    [PARAM_OR] = {SLICE_INIT("or"), LIST},
    [PARAM_OWN_RULES] = {SLICE_INIT("own_rules"), SWITCH},
    [PARAM_PREFIX] = {SLICE_INIT("prefix"), TEXT},
    [PARAM_PRIORITY] = {SLICE_INIT("priority"), PRIORITY},
    [PARAM_RATE] = {SLICE_INIT("rate"), RATE},
    [PARAM_RECEIPT] = {SLICE_INIT("receipt"), TEXT},
    [PARAM_RETRY] = {SLICE_INIT("retry"), SWITCH},
    [PARAM_SOURCE] = {SLICE_INIT("source"), TEXT},
    [PARAM_SPEND_TRY] = {SLICE_INIT("spend_try"), SWITCH},
    [PARAM_STATE] = {SLICE_INIT("state"), STATES},
    [PARAM_TO] = {SLICE_INIT("to"), TEXT},
    [PARAM_TTL] = {SLICE_INIT("ttl"), DURATION},
    [PARAM_WAIT] = {SLICE_INIT("wait"), DURATION},
};

const char *native_state_name(enum message_state state)
{
    return state == MESSAGE_DELAYED ? "delayed" : state == MESSAGE_LEASED ? "leased" : "ready";
}

static bool parse_states(struct slice text, int64_t *states)
{
    for (*states = 0; text.size;) {
        struct slice name = slice_cut(&text, ',');
        unsigned state = MESSAGE_LEASED;
        while (state && !slice_equal(name, slice_of(native_state_name(state)))) state >>= 1;
        if (!state) return false;
        *states |= state;
    }
    return true;
}

/* A + that was typed straight into the URL has been decoded as a space, which can mean nothing else here. */
static bool parse_time(struct slice decoded, int64_t *at)
{
    const size_t offset_size = sizeof "+01:00" - 1;
    if (decoded.size > offset_size) {
        char *sign = (char *)decoded.data + decoded.size - offset_size;
        if (*sign == ' ') *sign = '+';
    }
    if (!parse_timestamp(decoded, at)) return false;
    *at = draft_time(*at);
    return true;
}

static bool add_repeat(struct http_call *call, struct native_args *args, enum native_param param,
                       struct slice text)
{
    struct native_repeat *repeat = client_alloc(call->client, sizeof *repeat);
    if (!repeat) return false;
    *repeat = (struct native_repeat){.value = text};
    if (native_given(args, param)) {
        args->values[param].list.last->next = repeat;
    } else {
        args->values[param].list.first = repeat;
        args->values[param].list.count = 0;
    }
    args->values[param].list.last = repeat;
    return ++args->values[param].list.count <= NATIVE_REPEATS_MAX ||
           native_invalid(call, "%s may be given at most %d times", params[param].name.data,
                          NATIVE_REPEATS_MAX);
}

static bool read_value(struct http_call *call, struct native_args *args, enum native_param param,
                       struct slice text)
{
    const char *name = params[param].name.data, *wanted = NULL;
    int64_t *number = &args->values[param].number;
    if (!url_decode_form(&text)) return native_invalid(call, "a %% in %s must be written %%25", name);
    if (native_given(args, param) && params[param].type != LIST)
        return native_invalid(call, "%s is given twice", name);
    switch (params[param].type) {
    case INTEGER:
        if (slice_to_int(text, number)) return true;
        wanted = "a whole number";
        break;
    case PRIORITY:
        if (slice_to_int(text, number) && priority_valid(*number)) return true;
        wanted = PRIORITY_RULE;
        break;
    case TIME:
        if (parse_time(text, number)) return true;
        wanted = TIMESTAMP_RULE;
        break;
    case DURATION:
        if (parse_duration_with_unit(text, number)) return true;
        wanted = "a duration with a unit, such as 30s or 250ms";
        break;
    case RATE:
        if (parse_rate(text, number) && *number > 0) return true;
        wanted = "a rate above 0, such as 50/s, 300/m or 1000/h";
        break;
    case SWITCH:
        if (parse_switch(text, number)) return true;
        wanted = "true or false";
        break;
    case STATES:
        if (parse_states(text, number)) return true;
        wanted = "any of ready, delayed and leased, joined by commas";
        break;
    case LIST:
        if (slice_is_utf8(text)) return add_repeat(call, args, param, text);
        wanted = "UTF-8";
        break;
    case BYTES: args->values[param].text = text; return true;
    case TEXT:
        args->values[param].text = text;
        if (slice_is_utf8(text)) return true;
        wanted = "UTF-8";
    }
    return native_invalid(call, "%s must be %s, not '%.*s'", name, wanted, HTTP_QUOTE(text));
}

static bool reject_unknown(struct http_call *call, uint64_t allowed, struct slice name)
{
    if (!allowed)
        return native_invalid(call, "unknown parameter '%.*s': this path takes none", HTTP_QUOTE(name));
    struct suggestion suggestion = {.typed = name};
    for (size_t param = 0; param < PARAM_KINDS; param++)
        if (allowed & PARAM_BIT(param)) suggestion_offer(&suggestion, params[param].name.data);
    return native_invalid(call, "unknown parameter '%.*s'%s", HTTP_QUOTE(name), suggestion_hint(&suggestion));
}

/* PARAM_KINDS if it is none of those allowed. */
static enum native_param find_param(uint64_t allowed, struct slice name)
{
    for (; allowed; allowed &= allowed - 1)
        if (slice_equal(name, params[__builtin_ctzll(allowed)].name)) return __builtin_ctzll(allowed);
    return PARAM_KINDS;
}

bool native_read_params(struct http_call *call, uint64_t allowed, struct native_args *args)
{
    args->given = 0;
    struct slice query = call->request->query;
    for (struct url_param given; url_next_param(&query, &given);) {
        enum native_param param = find_param(allowed, given.name);
        if (param == PARAM_KINDS) return reject_unknown(call, allowed, given.name);
        if (!read_value(call, args, param, given.value)) return false;
        args->given |= PARAM_BIT(param);
    }
    return true;
}

bool native_read_id(struct http_call *call, const struct native_args *args, const char *noun, int64_t *id)
{
    return slice_to_int(args->id, id) ||
           native_invalid(call, "a %s's id is a whole number, not '%.*s'", noun, HTTP_QUOTE(args->id));
}

bool native_check_not_empty(struct http_call *call, const struct native_args *args, enum native_param param)
{
    return !native_given(args, param) || native_text(args, param).size ||
           native_invalid(call, "%s must name a %s", params[param].name.data,
                          param == PARAM_GROUP ? "group" : "queue");
}

bool native_count(struct http_call *call, const struct native_args *args, enum native_param param,
                  int64_t most, uint32_t *count)
{
    if (!native_given(args, param)) return true;
    int64_t number = args->values[param].number;
    if (number < 1 || number > most)
        return native_invalid(call, "%s must be from 1 to %jd", params[param].name.data, (intmax_t)most);
    *count = (uint32_t)number;
    return true;
}
