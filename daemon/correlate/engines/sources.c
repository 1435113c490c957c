#include "daemon/correlate/engines/sources.h"

#include "daemon/correlate/embed.h"

#define COMMON BASE_PARTS PART("sink.cu")
#define POWERS_OF_TWO COMMON PART("transform.cu") PART("modes.cu")
#define SCREEN COMMON PART("twins.cu") PART("transform.cu") PART("screen.cu")

SOURCE(engine_confirm_source, COMMON PART("pieces.cu") PART("confirm.cu"));
SOURCE(engine_rows_source,
       COMMON PART("pieces.cu") PART("rows.cu") PART("range.cu") PART("finish.cu") PART("walk.cu"));
SOURCE(engine_one_pass_source, POWERS_OF_TWO PART("one_pass.cu"));
SOURCE(engine_two_pass_source, POWERS_OF_TWO PART("two_pass.cu"));
SOURCE(engine_one_pass_screen_source, SCREEN PART("one_pass.cu"));
SOURCE(engine_two_pass_screen_source, SCREEN PART("two_pass.cu"));
SOURCE(engine_tensor_source, COMMON PART("twins.cu") PART("transform.cu") PART("tensor.cu"));
SOURCE(engine_mixed_source, COMMON PART("radix.cu") PART("mixed.cu"));
