#include "protocol/beanstalk/beanstalk.h"
#include "support/codec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_codec(&beanstalk_protocol, data, size);
}
