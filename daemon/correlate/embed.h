/* Embeds CUDA sources from kernels/, whose path the build gives as KILN_KERNEL_DIR. */
#pragma once

/* One file, with a line directive so that the compiler's messages name it. */
#define PART(file) \
    ".ascii \"#line 1 \\\"kiln/" file "\\\"\\n\"\n.incbin \"" KILN_KERNEL_DIR "/" file "\"\n"

/* Defines `const char name[]` as the parts joined into one string. */
#define SOURCE(name, parts)                                                                  \
    __asm__(".pushsection .rodata\n.global " #name "\n.hidden " #name "\n" #name ":\n" parts \
            ".byte 0\n.popsection")

/* What every program starts with: the parameters, complex arithmetic and the pairs' geometry. */
#define BASE_PARTS PART("params.h") PART("complex.cu") PART("pairs.cu")
