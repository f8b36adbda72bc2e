/* encryption.c: the SSE and KMS attributes. saker encrypts nothing itself, so they are accepted, and shown,
 * only while the operator declares that the disk does. They are kept as labels. */
#include "protocol/sqs/queue_attributes.h"

#define SSE_LABEL SQS_OWN_LABEL "managed-sse"
#define KEY_LABEL SQS_OWN_LABEL "kms-key"
#define PERIOD_LABEL SQS_OWN_LABEL "kms-period"
#define PERIOD_DEFAULT SLICE("300")

enum { KEY_ID_MAX = 2048, PERIOD_LEAST = 60, PERIOD_MOST = 86400 };

static bool disk_is_encrypted(const struct sqs *sqs)
{
    return sqs->client->service->disk_is_encrypted;
}

static bool require_encrypted_disk(struct sqs *sqs, const struct json_tree *given)
{
    return disk_is_encrypted(sqs) ||
           sqs_fail(sqs, "UnsupportedOperation",
                    "%.*s needs an encrypted disk, as saker encrypts nothing itself: if it has one, set "
                    "encrypted_disk = true in the server's settings",
                    SLICE_ARGS(given->name));
}

bool read_managed_sse(struct sqs *sqs, const struct json_tree *given, struct attribute_change *change)
{
    bool on = slice_equal_nocase(given->text, SLICE("true"));
    if (!on && !slice_equal_nocase(given->text, SLICE("false")))
        return sqs_fail(sqs, SQS_BAD_ATTRIBUTE, "SqsManagedSseEnabled must be false or true");
    if (on && param_text(change->given, "KmsMasterKeyId").size)
        return sqs_fail(sqs, "InvalidAttributeName",
                        "You can use one type of server-side encryption (SSE) at one time. You can either "
                        "enable KMS SSE or SQS SSE.");
    change_setting(change, SSE_LABEL, on ? SLICE("true") : SLICE("false"));
    if (on) change_setting(change, KEY_LABEL, (struct slice){0});
    return !on || require_encrypted_disk(sqs, given);
}

bool read_kms_key(struct sqs *sqs, const struct json_tree *given, struct attribute_change *change)
{
    struct slice key = given->text;
    if (key.size > KEY_ID_MAX || !sqs_text_valid(key))
        return sqs_fail(sqs, SQS_BAD_ATTRIBUTE, "KmsMasterKeyId is text of at most %d bytes", KEY_ID_MAX);
    change_setting(change, KEY_LABEL, key.size ? key : (struct slice){0});
    return !key.size || require_encrypted_disk(sqs, given);
}

/* By itself it asks for no encryption, and tools send it regardless. */
bool read_kms_period(struct sqs *sqs, const struct json_tree *given, struct attribute_change *change)
{
    int64_t seconds;
    if (given->text.size && !read_attribute_number(sqs, given, PERIOD_LEAST, PERIOD_MOST, &seconds))
        return false;
    bool is_default = !given->text.size || slice_equal(given->text, PERIOD_DEFAULT);
    change_setting(change, PERIOD_LABEL, is_default ? (struct slice){0} : given->text);
    return true;
}

struct slice show_kms_key(struct sqs *sqs, const struct op *settings)
{
    return disk_is_encrypted(sqs) ? sqs_setting(settings, KEY_LABEL) : SLICE("");
}

/* As on Amazon, it is on unless a queue says otherwise. */
struct slice show_managed_sse(struct sqs *sqs, const struct op *settings)
{
    bool on = disk_is_encrypted(sqs) && !show_kms_key(sqs, settings).size &&
              !slice_equal(sqs_setting(settings, SSE_LABEL), SLICE("false"));
    return on ? SLICE("true") : SLICE("false");
}

struct slice show_kms_period(struct sqs *sqs, const struct op *settings)
{
    struct slice period = sqs_setting(settings, PERIOD_LABEL);
    return !period.size && show_kms_key(sqs, settings).size ? PERIOD_DEFAULT : period;
}
