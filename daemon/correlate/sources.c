#include "daemon/correlate/sources.h"

#define PART(file) \
    ".ascii \"#line 1 \\\"kiln/" file "\\\"\\n\"\n.incbin \"" KILN_KERNEL_DIR "/" file "\"\n"
#define SOURCE(name, parts)                                                                  \
    __asm__(".pushsection .rodata\n.global " #name "\n.hidden " #name "\n" #name ":\n" parts \
            ".byte 0\n.popsection")
#define COMMON PART("params.h") PART("complex.cu") PART("pairs.cu") PART("sink.cu")

SOURCE(helpers_source, COMMON PART("helpers.cu"));
SOURCE(one_pass_source, COMMON PART("transform.cu") PART("roles.cu") PART("one_pass.cu"));
SOURCE(two_pass_source, COMMON PART("transform.cu") PART("roles.cu") PART("two_pass.cu"));
SOURCE(mixed_source, COMMON PART("radix.cu") PART("mixed.cu"));
SOURCE(callback_head_source, PART("callback_block.h") PART("callback_head.cu"));
SOURCE(callback_tail_source, PART("callback_tail.cu"));
