/*
 * NVRTC emits a variable for each `constexpr int n = 4;`, exactly as for `__device__ int n = 4;`.
 * Listing those as globals would keep most real modules from being shared. The source is only
 * skimmed, which is safe: a variable that is neither listed nor used by code can never change.
 */
#include "daemon/compiler/source/constants.h"

#include "daemon/compiler/base/symbol.h"
#include "daemon/compiler/base/text.h"
#include "daemon/compiler/binary/ptx_usage.h"

typedef struct {
    bool constant, variable;
} Evidence;

static bool is_identifier_letter(char letter) {
    return letter && strchr(TEXT_IDENTIFIER, letter);
}

/* "ns::Table<3>::size<int>" gives "size". */
static char *name_last_part(char *name) {
    char *part = name;
    int depth = 0;
    for (char *at = name; *at; at++) {
        depth += (*at == '<') - (*at == '>');
        if (depth == 0 && *at == ':')
            part = at + 1;
    }
    part[strcspn(part, "<")] = '\0';
    return part;
}

/* Looks at the statements that may declare `word`, up to the word itself. */
static void evidence_gather(const char *text, const char *word, Evidence *evidence) {
    size_t size = strlen(word);
    for (const char *at = text; size && (at = strstr(at, word)); at += size) {
        const char *next = at + size + strspn(at + size, " \t\r\n");
        if ((at > text && is_identifier_letter(at[-1])) || !strchr("={[;,", *next))
            continue;
        const char *start = at;
        while (start > text && !strchr(";{}", start[-1]))
            start--;
        Str before = {start, (size_t)(at - start)};
        if (text_contains(before, "__device__") || text_contains(before, "__constant__"))
            evidence->variable = true;
        else
            evidence->constant |=
                text_contains(before, "constexpr") || text_contains(before, "const ");
    }
}

bool constant_is_folded(const Source *source, Str ptx, Str symbol) {
    PtxInitial initial;
    CLEANUP(pointer_free) char *name = symbol_source_name(symbol);
    if (!name || !ptx_variable_is_inert(ptx, symbol, &initial))
        return false;
    const char *word = name_last_part(name);
    Evidence evidence = {0};
    evidence_gather(source->text, word, &evidence);
    for (size_t i = 0; i < source->files.given.count; i++)
        evidence_gather(source->files.given.files[i].text, word, &evidence);
    return evidence.constant && !evidence.variable;
}
