/* queue_attributes.h: what the files that translate SQS's queue attributes share. */
#ifndef PROTOCOL_SQS_QUEUE_ATTRIBUTES_H
#define PROTOCOL_SQS_QUEUE_ATTRIBUTES_H

#include "protocol/sqs/sqs.h"

#define SQS_BAD_ATTRIBUTE "InvalidAttributeValue"

enum { SETTINGS_PER_ATTRIBUTE = 2 }; /* At most. */

/* The settings that a request changes. */
struct attribute_change {
    const struct json_tree *given; /* All of the request's attributes. */
    struct op op;
    struct setting_pair *end;
    struct slice dead_letter_queue; /* If it names one, which must exist. */
};

/* A value whose `data` is NULL removes the setting. */
static inline void change_setting(struct attribute_change *change, const char *setting, struct slice value)
{
    *change->end++ = (struct setting_pair){.name = slice_of(setting), .value = value};
}

void change_number(struct sqs *sqs, struct attribute_change *change, const char *setting, int64_t number);
/* An attribute's whole number, which must lie in the range. */
bool read_attribute_number(struct sqs *sqs, const struct json_tree *given, int64_t least, int64_t most,
                           int64_t *number);

/* Turns an attribute into settings. False after sqs_fail. */
typedef bool attribute_read(struct sqs *sqs, const struct json_tree *given, struct attribute_change *change);
/* The attribute's value, from an OP_CONFIGURE's result. Empty if the queue does not have it. */
typedef struct slice attribute_show(struct sqs *sqs, const struct op *settings);

/* policies.c */
attribute_read read_redrive_policy, read_redrive_allow_policy, read_access_policy;
attribute_show show_redrive_policy, show_redrive_allow_policy, show_access_policy;

/* encryption.c */
attribute_read read_managed_sse, read_kms_key, read_kms_period;
attribute_show show_managed_sse, show_kms_key, show_kms_period;

#endif
