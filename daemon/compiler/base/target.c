#include "daemon/compiler/base/target.h"

#include "daemon/compiler/base/process.h"
#include "daemon/compiler/base/text.h"

bool target_parse(Str text, Target *target, Error *error) {
    Str digits = text;
    *target = (Target){.virtual = text_take(&digits, "compute_")};
    bool known = target->virtual || text_take(&digits, "sm_");
    if (digits.size && text_made_of(text_from(digits, digits.size - 1), "af"))
        target->suffix = digits.data[--digits.size];
    if (!known || !text_made_of(digits, TEXT_DIGITS) || digits.size < 2 || digits.size > 3)
        return fail(error, ERR_BAD_ARGUMENT,
                    "'%.*s' is not an architecture such as sm_90, sm_90a or compute_80",
                    STR_ARG(text));
    target->number = (unsigned)strtoul(process_copy(digits), NULL, 10);
    return true;
}

const char *target_name(Target target) {
    return process_format("%s_%u%.1s", target.virtual ? "compute" : "sm", target.number,
                          &target.suffix);
}

bool target_runs_on(Target code, Target device) {
    if (code.suffix == 'a')
        return code.number == device.number;
    bool same_family = code.number / 10 == device.number / 10;
    return code.number <= device.number && (same_family || (code.virtual && !code.suffix));
}

bool target_check(Target code, Target device, Error *error) {
    return target_runs_on(code, device) ||
           fail(error, ERR_BAD_ARGUMENT, "code for %s cannot run on %s", target_name(code),
                target_name(device));
}
