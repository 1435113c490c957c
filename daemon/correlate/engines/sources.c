#include "daemon/correlate/engines/sources.h"

#include "daemon/correlate/embed.h"

#define COMMON BASE_PARTS PART("sink.cu")
#define POWERS_OF_TWO COMMON PART("transform.cu") PART("roles.cu")

SOURCE(engine_rows_source, COMMON PART("rows.cu") PART("finish.cu"));
SOURCE(engine_one_pass_source, POWERS_OF_TWO PART("one_pass.cu"));
SOURCE(engine_two_pass_source, POWERS_OF_TWO PART("two_pass.cu"));
SOURCE(engine_mixed_source, COMMON PART("radix.cu") PART("mixed.cu"));
