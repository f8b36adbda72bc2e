/* receipt.h: a receipt as opaque, URL-safe text. */
#ifndef QUEUE_RECEIPT_H
#define QUEUE_RECEIPT_H

#include "queue/op.h"

/* It is the longer for a message that has moved, whose first id it then holds too. */
enum { RECEIPT_TEXT_SIZE = 40, RECEIPT_TEXT_MAX = 56 };

/* The result lies in `text`, with no closing NUL. */
struct slice receipt_format(struct receipt receipt, char text[RECEIPT_TEXT_MAX]);
/* False for any text that receipt_format did not make. */
bool receipt_parse(struct slice text, struct receipt *receipt);

#endif
