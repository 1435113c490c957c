#include "client/ptx/table.h"

const TypeInfo type_table[TYPE_COUNT] = {
    {"void", 'v', 0}, {"pred", 'p', 0}, {"b8", 'b', 1},  {"b16", 'b', 2}, {"b32", 'b', 4},
    {"b64", 'b', 8},  {"u8", 'u', 1},   {"u16", 'u', 2}, {"u32", 'u', 4}, {"u64", 'u', 8},
    {"s8", 's', 1},   {"s16", 's', 2},  {"s32", 's', 4}, {"s64", 's', 8}, {"f16", 'f', 2},
    {"f32", 'f', 4},  {"f64", 'f', 8},
};

const char *const space_names[SPACE_COUNT] = {"global", "const", "shared", "local", "param"};

const char *type_name(kiln_ptx_type type) {
    return (unsigned)type < TYPE_COUNT ? type_table[type].name : "unknown";
}

kiln_ptx_type type_with(char family, unsigned size) {
    for (int type = 0; type < TYPE_COUNT; type++)
        if (type_table[type].family == family && type_table[type].size == size)
            return (kiln_ptx_type)type;
    return KILN_PTX_VOID;
}

enum {
    PRED = TYPE(PRED),
    F16 = TYPE(F16),
    F32 = TYPE(F32),
    F64 = TYPE(F64),
    B32 = TYPE(B32),
    B64 = TYPE(B64),
    I8 = TYPE(U8) | TYPE(S8),
    I16 = TYPE(U16) | TYPE(S16),
    I32 = TYPE(U32) | TYPE(S32),
    I64 = TYPE(U64) | TYPE(S64),
    MOVABLE = BITS | INTEGERS | REALS | OPAQUE,
};

#define ROUND "rn|rz|rm|rp"
#define TO_WHOLE "rni|rzi|rmi|rpi"
#define ORDER "eq|ne|lt|le|gt|ge"
#define FLOAT_ORDER ORDER "|equ|neu|ltu|leu|gtu|geu|num|nan"
#define COMBINE " and|or|xor"
#define ATOMIC "relaxed|acquire|release|acq_rel? cta|gpu|sys? global|shared? "
#define REDUCTION "relaxed|release? cta|gpu|sys? global|shared? "

/* Where forms of one name overlap, the first that fits is taken. */
const Form form_table[] = {
    {"add", INTEGERS, "Ttt", ""},
    {"add", TYPE(S32), "Ttt", "sat"},
    {"add", F16, "Ttt", "rn? ftz? sat?"},
    {"add", F32, "Ttt", ROUND "? ftz? sat?"},
    {"add", F64, "Ttt", ROUND "?"},
    {"sub", INTEGERS, "Ttt", ""},
    {"sub", TYPE(S32), "Ttt", "sat"},
    {"sub", F16, "Ttt", "rn? ftz? sat?"},
    {"sub", F32, "Ttt", ROUND "? ftz? sat?"},
    {"sub", F64, "Ttt", ROUND "?"},
    {"mul", INTEGERS, "Ttt", "lo|hi"},
    {"mul", I16 | I32, "Wtt", "wide"},
    {"mul", F16, "Ttt", "rn? ftz? sat?"},
    {"mul", F32, "Ttt", ROUND "? ftz? sat?"},
    {"mul", F64, "Ttt", ROUND "?"},
    {"mad", INTEGERS, "Tttt", "lo|hi"},
    {"mad", I16 | I32, "Wttw", "wide"},
    {"mad", F32, "Tttt", ROUND " ftz? sat?"},
    {"mad", F64, "Tttt", ROUND},
    {"fma", F16, "Tttt", "rn ftz? sat?"},
    {"fma", F32, "Tttt", ROUND " ftz? sat?"},
    {"fma", F64, "Tttt", ROUND},
    {"div", INTEGERS, "Ttt", ""},
    {"div", F32, "Ttt", ROUND "|approx|full ftz?"},
    {"div", F64, "Ttt", ROUND},
    {"rem", INTEGERS, "Ttt", ""},
    {"sad", INTEGERS, "Tttt", ""},
    {"abs", SIGNED | F64, "Tt", ""},
    {"abs", F16 | F32, "Tt", "ftz?"},
    {"neg", SIGNED | F64, "Tt", ""},
    {"neg", F16 | F32, "Tt", "ftz?"},
    {"min", INTEGERS | F64, "Ttt", ""},
    {"min", F32, "Ttt", "ftz?"},
    {"min", F16, "Ttt", "ftz?", .sm = 80},
    {"max", INTEGERS | F64, "Ttt", ""},
    {"max", F32, "Ttt", "ftz?"},
    {"max", F16, "Ttt", "ftz?", .sm = 80},
    {"copysign", REALS, "Ttt", ""},
    {"rcp", F32, "Tt", ROUND "|approx ftz?"},
    {"rcp", F64, "Tt", ROUND},
    {"sqrt", F32, "Tt", ROUND "|approx ftz?"},
    {"sqrt", F64, "Tt", ROUND},
    {"rsqrt", REALS, "Tt", "approx ftz?"},
    {"sin", F32, "Tt", "approx ftz?"},
    {"cos", F32, "Tt", "approx ftz?"},
    {"lg2", F32, "Tt", "approx ftz?"},
    {"ex2", F32, "Tt", "approx ftz?"},
    {"tanh", F16 | F32, "Tt", "approx"},

    {"and", PRED | BITS, "Ttt", ""},
    {"or", PRED | BITS, "Ttt", ""},
    {"xor", PRED | BITS, "Ttt", ""},
    {"not", PRED | BITS, "Tt", ""},
    {"shl", BITS, "Ttu", ""},
    {"shr", BITS | INTEGERS, "Ttu", ""},
    {"shf", B32, "Tttu", "l|r clamp|wrap"},
    {"popc", B32 | B64, "Ut", ""},
    {"clz", B32 | B64, "Ut", ""},
    {"brev", B32 | B64, "Tt", ""},
    {"bfind", I32 | I64, "Ut", "shiftamt?"},
    {"bfe", I32 | I64, "Ttuu", ""},
    {"bfi", B32 | B64, "Tttuu", ""},

    {"setp", INTEGERS, "Ptt", ORDER},
    {"setp", BITS, "Ptt", "eq|ne"},
    {"setp", F16 | F32, "Ptt", FLOAT_ORDER " ftz?"},
    {"setp", F64, "Ptt", FLOAT_ORDER},
    {"setp", INTEGERS, "Pttn", ORDER COMBINE},
    {"setp", BITS, "Pttn", "eq|ne" COMBINE},
    {"setp", F16 | F32, "Pttn", FLOAT_ORDER COMBINE " ftz?"},
    {"setp", F64, "Pttn", FLOAT_ORDER COMBINE},
    {"testp", REALS, "Pt", "finite|infinite|number|notanumber|normal|subnormal"},
    {"selp", MOVABLE, "Tttp", ""},

    {"mov", PRED | MOVABLE, "Vv", ""},
    {"mov", TYPE(U64), "Tx", ""},
    {"cvta", TYPE(U64), "Tt", "to? global|const|shared|local"},
    {"cvt", I8 | INTEGERS, "Cc", "", I8 | INTEGERS},
    {"cvt", I8, "Cc", "sat", INTEGERS},
    {"cvt", I16, "Cc", "sat", I32 | I64},
    {"cvt", I32, "Cc", "sat", I64},
    {"cvt", I8 | INTEGERS, "Cc", TO_WHOLE " sat?", F16 | F64},
    {"cvt", I8 | INTEGERS, "Cc", TO_WHOLE " ftz? sat?", F32},
    {"cvt", FLOATS, "Cc", ROUND " sat?", I8 | INTEGERS},
    {"cvt", F16, "Cc", TO_WHOLE "? sat?", F16},
    {"cvt", F16, "Cc", ROUND " ftz? sat?", F32},
    {"cvt", F16, "Cc", ROUND " sat?", F64},
    {"cvt", F32, "Cc", "ftz? sat?", F16},
    {"cvt", F32, "Cc", TO_WHOLE "? ftz? sat?", F32},
    {"cvt", F32, "Cc", ROUND " ftz? sat?", F64},
    {"cvt", F64, "Cc", "sat?", F16},
    {"cvt", F64, "Cc", "ftz? sat?", F32},
    {"cvt", F64, "Cc", TO_WHOLE "? sat?", F64},

    {"ld", BYTES | MOVABLE, "Ma", "global|const|shared|local|param?"},
    {"ld", BYTES | MOVABLE, "Ma", "global? ca|cg|cs|lu|cv"},
    {"ld", BYTES | MOVABLE, "Ma", "global ca|cg|cs? nc"},
    {"ld", BYTES | MOVABLE, "Ma", "volatile global|shared?"},
    {"ld", BYTES | MOVABLE, "Ma", "relaxed|acquire cta|gpu|sys global|shared?"},
    {"st", BYTES | MOVABLE, "am", "global|shared|local?"},
    {"st", BYTES | MOVABLE, "am", "global? wb|cg|cs|wt"},
    {"st", BYTES | MOVABLE, "am", "volatile global|shared?"},
    {"st", BYTES | MOVABLE, "am", "relaxed|release cta|gpu|sys global|shared?"},
    {"atom", I32 | TYPE(U64) | REALS, "Tat", ATOMIC "add"},
    {"atom", I32 | I64, "Tat", ATOMIC "min|max"},
    {"atom", TYPE(U32), "Tat", ATOMIC "inc|dec"},
    {"atom", B32 | B64, "Tat", ATOMIC "and|or|xor"},
    {"atom", B32 | B64 | OPAQUE, "Tat", ATOMIC "exch"},
    {"atom", B32 | B64 | OPAQUE, "Tatt", ATOMIC "cas"},
    {"red", I32 | TYPE(U64) | REALS, "at", REDUCTION "add"},
    {"red", I32 | I64, "at", REDUCTION "min|max"},
    {"red", TYPE(U32), "at", REDUCTION "inc|dec"},
    {"red", B32 | B64, "at", REDUCTION "and|or|xor"},

    {"shfl", B32 | OPAQUE, "Ttuuu", "sync up|down|bfly|idx"},
    {"vote", PRED, "Pnu", "sync all|any|uni"},
    {"vote", B32, "Tnu", "sync ballot"},
    {"redux", I32, "Ttu", "sync add|min|max", .sm = 80},
    {"redux", B32, "Ttu", "sync and|or|xor", .sm = 80},
    {"activemask", B32, "T", ""},
    {"bar", 0, "b", "sync"},
    {"bar", 0, "u", "warp sync"},
    {"membar", 0, "", "cta|gl|sys"},
    {"fence", 0, "", "sc|acq_rel cta|gpu|sys"},
    {"nanosleep", TYPE(U32), "t", ""},
    {"bra", 0, "l", "uni?"},
    {"ret", 0, "", ""},
    {"exit", 0, "", ""},
    {"trap", 0, "", ""},
};
const size_t form_count = COUNT_OF(form_table);

const Special special_table[] = {
    {"tid", KILN_PTX_U32, true},
    {"ntid", KILN_PTX_U32, true},
    {"ctaid", KILN_PTX_U32, true},
    {"nctaid", KILN_PTX_U32, true},
    {"clusterid", KILN_PTX_U32, true, 90},
    {"nclusterid", KILN_PTX_U32, true, 90},
    {"cluster_ctaid", KILN_PTX_U32, true, 90},
    {"cluster_nctaid", KILN_PTX_U32, true, 90},
    {"cluster_ctarank", KILN_PTX_U32, false, 90},
    {"cluster_nctarank", KILN_PTX_U32, false, 90},
    {"laneid", KILN_PTX_U32},
    {"warpid", KILN_PTX_U32},
    {"nwarpid", KILN_PTX_U32},
    {"smid", KILN_PTX_U32},
    {"nsmid", KILN_PTX_U32},
    {"gridid", KILN_PTX_U64},
    {"lanemask_eq", KILN_PTX_U32},
    {"lanemask_lt", KILN_PTX_U32},
    {"lanemask_le", KILN_PTX_U32},
    {"lanemask_gt", KILN_PTX_U32},
    {"lanemask_ge", KILN_PTX_U32},
    {"clock", KILN_PTX_U32},
    {"clock64", KILN_PTX_U64},
    {"globaltimer", KILN_PTX_U64},
    {"total_smem_size", KILN_PTX_U32},
    {"dynamic_smem_size", KILN_PTX_U32},
};
const size_t special_count = COUNT_OF(special_table);

const Special *special_find(const char *name) {
    Str stem = {name, strcspn(name, ".")};
    const char *axis = name + stem.size;
    bool has_axis = strlen(axis) == 2 && strchr("xyz", axis[1]);
    for (const Special *row = special_table; row < special_table + special_count; row++)
        if (str_is(stem, row->name) && (row->has_axes ? has_axis : !*axis))
            return row;
    return NULL;
}

/* The lowest version that has the target and the forms above, so that older drivers load it. */
const Target target_table[] = {
    {"sm_75", 75, 700},   {"sm_80", 80, 700},    {"sm_86", 86, 701},   {"sm_87", 87, 704},
    {"sm_88", 88, 900},   {"sm_89", 89, 708},    {"sm_90", 90, 708},   {"sm_90a", 90, 800},
    {"sm_100", 100, 806}, {"sm_100a", 100, 806}, {"sm_103", 103, 808}, {"sm_103a", 103, 808},
    {"sm_110", 110, 900}, {"sm_110a", 110, 900}, {"sm_120", 120, 807}, {"sm_120a", 120, 807},
    {"sm_121", 121, 808}, {"sm_121a", 121, 808},
};
const size_t target_count = COUNT_OF(target_table);
