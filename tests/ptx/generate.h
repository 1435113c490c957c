/* Well-typed code with random operands, drawn from the builder's own table. */
#pragma once

#include "client/ptx/table.h"

/* Every form up to `sm`, with every type and every combination of modifiers, as kernels. */
void generate_all_forms(kiln_ptx *p, unsigned sm);
/* Device functions and a kernel of nested loops, branches, calls and instructions. */
void generate_program(kiln_ptx *p);
