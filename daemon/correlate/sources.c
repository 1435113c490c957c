#include "daemon/correlate/sources.h"

#include "daemon/correlate/embed.h"

SOURCE(helpers_source, PART("params.h") PART("copy.h") PART("copy.cu"));
SOURCE(callback_head_source, PART("callback_block.h") PART("callback_head.cu"));
SOURCE(callback_tail_source, PART("callback_tail.cu"));
