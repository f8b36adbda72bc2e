/* policies.c: the queue attributes that are JSON in a string. An empty one removes the policy. */
#include "base/json.h"
#include "protocol/sqs/queue_attributes.h"

#define ACCESS_LABEL SQS_OWN_LABEL "policy"

enum { RECEIVE_COUNT_DEFAULT = 10, RECEIVE_COUNT_MAX = 1000, SOURCES_MAX = 10, ACCESS_POLICY_MAX = 20480 };

static bool parse(struct sqs *sqs, const struct json_tree *given, const char *error_type,
                  struct json_tree *policy)
{
    const char *fault = params_read_json(&sqs->client->scratch, given->text, policy);
    if (fault == params_out_of_memory) client_out_of_memory(sqs->client);
    return !fault || sqs_fail(sqs, error_type, "%.*s must be a JSON object", SLICE_ARGS(given->name));
}

bool read_redrive_policy(struct sqs *sqs, const struct json_tree *given, struct attribute_change *change)
{
    struct json_tree policy;
    if (!parse(sqs, given, SQS_BAD_VALUE, &policy)) return false;
    int64_t count = policy.count ? RECEIVE_COUNT_DEFAULT : 0;
    struct slice target =
        policy.count ? sqs_last_part(param_text(&policy, "deadLetterTargetArn"), ':') : SLICE("");
    if (!sqs_number(sqs, &policy, "maxReceiveCount", 1, RECEIVE_COUNT_MAX, &count)) return false;
    if (policy.count &&
        (!target.size || slice_equal(target, sqs->queue) || queue_name_is_fifo(target) != sqs->fifo))
        return sqs_fail(sqs, SQS_BAD_VALUE, "deadLetterTargetArn must name another %s queue",
                        sqs->fifo ? "FIFO" : "standard");
    change->dead_letter_queue = target;
    change_setting(change, "dead_letter_queue", target);
    change_number(sqs, change, "max_deliveries", count);
    return true;
}

struct slice show_redrive_policy(struct sqs *sqs, const struct op *settings)
{
    struct slice target = sqs_setting(settings, "dead_letter_queue");
    int64_t count = sqs_setting_number(settings, "max_deliveries");
    if (!target.size || !count) return SLICE("");
    struct buffer policy = {0};
    buffer_add_char(&policy, '{');
    json_add_string_member(&policy, "deadLetterTargetArn", sqs_arn(sqs, target));
    json_add_int_member(&policy, "maxReceiveCount", count);
    buffer_add_char(&policy, '}');
    return client_keep(sqs->client, &policy);
}

/* The queues' names, joined by commas. */
static bool read_sources(struct sqs *sqs, const struct json_tree *arns, struct slice *sources)
{
    bool valid = arns && arns->type == TREE_ARRAY && arns->count > 0 && arns->count <= SOURCES_MAX;
    struct buffer names = {0};
    TREE_FOREACH (arn, arns) {
        struct slice name = sqs_last_part(arn->text, ':');
        if (!(valid &= sqs_name_valid(name))) break;
        if (names.size) buffer_add_char(&names, ',');
        buffer_add(&names, name);
    }
    *sources = client_keep(sqs->client, &names);
    return valid || sqs_fail(sqs, SQS_BAD_VALUE,
                             "with byQueue, sourceQueueArns lists the ARNs of 1 to %d queues", SOURCES_MAX);
}

bool read_redrive_allow_policy(struct sqs *sqs, const struct json_tree *given,
                               struct attribute_change *change)
{
    struct json_tree policy;
    if (!parse(sqs, given, SQS_BAD_VALUE, &policy)) return false;
    struct slice permission = param_text(&policy, "redrivePermission"), accepts = {0}, sources = {0};
    const struct json_tree *arns = param_find(&policy, "sourceQueueArns");
    bool denies = slice_equal(permission, SLICE("denyAll"));
    if (slice_equal(permission, SLICE("byQueue"))) {
        if (!read_sources(sqs, arns, &sources)) return false;
    } else if (policy.count && !denies && !slice_equal(permission, SLICE("allowAll"))) {
        return sqs_fail(sqs, SQS_BAD_VALUE, "redrivePermission must be allowAll, denyAll or byQueue");
    } else if (arns && (arns->type != TREE_ARRAY || arns->count)) {
        return sqs_fail(sqs, SQS_BAD_VALUE, "sourceQueueArns is only for the redrivePermission byQueue");
    } else if (policy.count) {
        sources = SLICE("");
    }
    if (policy.count) accepts = denies ? SLICE("false") : SLICE("true");
    change_setting(change, "accept_dead_letters", accepts);
    change_setting(change, "dead_letter_sources", sources);
    return true;
}

struct slice show_redrive_allow_policy(struct sqs *sqs, const struct op *settings)
{
    const struct setting_pair *accepts = sqs_find_setting(settings, "accept_dead_letters");
    struct slice sources = sqs_setting(settings, "dead_letter_sources");
    if (!accepts) return SLICE("");
    if (slice_equal(accepts->value, SLICE("false"))) return SLICE("{\"redrivePermission\":\"denyAll\"}");
    if (!sources.size) return accepts->from_api ? SLICE("{\"redrivePermission\":\"allowAll\"}") : SLICE("");
    struct buffer policy = {0};
    buffer_add(&policy, SLICE("{\"redrivePermission\":\"byQueue\",\"sourceQueueArns\":["));
    while (sources.size) {
        json_add_string(&policy, sqs_arn(sqs, slice_cut(&sources, ',')));
        if (sources.size) buffer_add_char(&policy, ',');
    }
    buffer_add(&policy, SLICE("]}"));
    return client_keep(sqs->client, &policy);
}

/* Every member is looked at, as JSON may repeat a name. */
static bool check_statement(struct sqs *sqs, const struct json_tree *statement)
{
    bool allows = false;
    TREE_FOREACH (member, statement) {
        if (!slice_equal_nocase(member->name, SLICE("Effect"))) continue;
        if (slice_equal_nocase(member->text, SLICE("Deny")))
            return sqs_fail(sqs, "UnsupportedOperation",
                            "saker would not enforce the Policy's Deny statement: remove it, and limit each "
                            "client by its token");
        if (!(allows = slice_equal(member->text, SLICE("Allow")))) break;
    }
    return allows ||
           sqs_fail(sqs, SQS_BAD_ATTRIBUTE, "each of the Policy's statements needs the Effect Allow");
}

static bool check_statements(struct sqs *sqs, const struct json_tree *statements)
{
    if (statements->type != TREE_ARRAY) return check_statement(sqs, statements);
    TREE_FOREACH (statement, statements)
        if (!check_statement(sqs, statement)) return false;
    return true;
}

/* Tokens alone say who may do what, so a policy is only remembered. One that allows is harmless: at worst a
 * client that it names is refused. One that denies would seem to protect the queue. */
bool read_access_policy(struct sqs *sqs, const struct json_tree *given, struct attribute_change *change)
{
    struct json_tree policy;
    if (given->text.size > ACCESS_POLICY_MAX || !sqs_text_valid(given->text))
        return sqs_fail(sqs, SQS_BAD_ATTRIBUTE, "Policy is text of at most %d bytes", ACCESS_POLICY_MAX);
    if (!parse(sqs, given, SQS_BAD_ATTRIBUTE, &policy)) return false;
    TREE_FOREACH (member, &policy) {
        if (slice_equal_nocase(member->name, SLICE("Statement")) && !check_statements(sqs, member))
            return false;
    }
    change_setting(change, ACCESS_LABEL, given->text.size ? given->text : (struct slice){0});
    return true;
}

struct slice show_access_policy(struct sqs *sqs, const struct op *settings)
{
    (void)sqs;
    return sqs_setting(settings, ACCESS_LABEL);
}
