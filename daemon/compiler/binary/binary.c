#include "daemon/compiler/binary/binary.h"

#include <ctype.h>

#include "daemon/compiler/base/process.h"
#include "daemon/compiler/base/text.h"
#include "daemon/compiler/binary/cubin.h"
#include "daemon/compiler/binary/fatbin.h"
#include "daemon/compiler/binary/ptx.h"

static bool ltoir_recognize(Str data) {
    return text_begins(data, "\xed\x43\x4e\x7f") || text_begins(data, "BC\xc0\xde");
}

/* The assembler refuses all but ASCII, even in a comment, where an editor may have put more. */
static Str ptx_copy(Str data) {
    char *text = process_copy_text(data);
    for (char *at = text; *at; at++)
        if (!isascii(*at))
            *at = ' ';
    return str_from(text);
}

bool binary_recognize(Str data, InputKind *kind, Error *error) {
    if (text_begins(data, ELFMAG))
        *kind = INPUT_CUBIN;
    else if (fatbin_recognize(data))
        *kind = INPUT_FATBIN;
    else if (ltoir_recognize(data))
        *kind = INPUT_LTOIR;
    else if (ptx_recognize(ptx_copy(data)))
        *kind = INPUT_PTX;
    else
        return fail(error, ERR_BAD_ARGUMENT,
                    "the data is not PTX (which begins with .version), a cubin or a fatbin");
    return true;
}

static bool ptx_read(Str data, Code *code, Error *error) {
    data = text_without_bom(data);
    while (data.size && data.data[data.size - 1] == '\0')
        data.size--;
    code->ptx = ptx_copy(data);
    if (!ptx_recognize(code->ptx))
        return fail(error, ERR_BAD_ARGUMENT, "the data is not PTX, which begins with .version");
    if (code->ptx.size != data.size)
        return fail(error, ERR_BAD_ARGUMENT, "the PTX contains a NUL byte");
    CLEANUP(ptx_module_free) PtxModule module = {0};
    if (!ptx_inspect(code->ptx, &module, error))
        return false;
    if (!target_parse(module.target, &code->target, error))
        return fail_within(error, "the PTX's .target");
    code->target.virtual = true;
    return true;
}

static bool cubin_read(Str data, Code *code, Error *error) {
    Cubin cubin;
    code->cubin = (Str){process_copy(data), data.size};
    if (!cubin_open(code->cubin, &cubin, error))
        return false;
    code->target = cubin.target;
    code->executable = cubin.executable;
    return true;
}

/* The newest entry of a kind that runs on the target, or NULL. */
static const FatbinEntry *fatbin_best(const Fatbin *fatbin, FatbinKind kind, Target target) {
    const FatbinEntry *best = NULL;
    for (const FatbinEntry *entry = fatbin->entries; entry < fatbin->entries + fatbin->count;
         entry++)
        if (entry->kind == kind && target_runs_on(entry->target, target) &&
            (!best || entry->target.number > best->target.number ||
             (entry->target.number == best->target.number && entry->target.suffix)))
            best = entry;
    return best;
}

static bool fatbin_mismatch(const Fatbin *fatbin, Target target, Error *error) {
    const char *held = fatbin->count ? "" : " nothing";
    for (size_t i = 0; i < min_u64(fatbin->count, 32); i++)
        held =
            process_format("%s%s %s", held, i ? "," : "", target_name(fatbin->entries[i].target));
    return fail(error, ERR_BAD_ARGUMENT, "the fatbin has no code for %s; it holds%s",
                target_name(target), held);
}

/* As in the driver, a cubin for this very architecture comes before any preference. */
static bool fatbin_read(Str data, const Choice *choice, Code *code, Error *error) {
    Fatbin fatbin;
    if (!fatbin_open(data, &fatbin, error))
        return false;
    const FatbinEntry *cubin = fatbin_best(&fatbin, FATBIN_CUBIN, choice->target);
    const FatbinEntry *ptx = fatbin_best(&fatbin, FATBIN_PTX, choice->target);
    const FatbinEntry *ltoir = fatbin_best(&fatbin, FATBIN_LTOIR, choice->target);
    if (!cubin && !ptx && !ltoir)
        return fatbin_mismatch(&fatbin, choice->target, error);
    if (ltoir && (choice->prefer_lto || (!cubin && !ptx))) {
        code->fatbin = (Str){process_copy(data), data.size};
        code->target = ltoir->target;
        return true;
    }

    Str bytes;
    if (ptx && !(fatbin_unpack(ptx, &bytes, error) && ptx_read(bytes, code, error)))
        return false;
    if (!cubin || (ptx && choice->prefer_ptx && cubin->target.number != choice->target.number))
        return true;
    Code with_cubin = *code;
    if (!fatbin_unpack(cubin, &bytes, error) || !cubin_read(bytes, &with_cubin, error))
        return false;
    if (!(ptx && with_cubin.executable && choice->relocatable))
        *code = with_cubin;
    return true;
}

bool binary_read(InputKind kind, Str data, const Choice *choice, Code *code, Error *error) {
    switch (kind) {
    case INPUT_PTX:
        return ptx_read(data, code, error);
    case INPUT_CUBIN:
        return cubin_read(data, code, error);
    case INPUT_FATBIN:
        return fatbin_read(data, choice, code, error);
    default:
        code->ltoir = (Str){process_copy(data), data.size};
        return ltoir_recognize(data) || fail(error, ERR_BAD_ARGUMENT, "the data is not LTO-IR");
    }
}
