#include "daemon/runtime/anchor.h"

static const char *text_find(Str text, const char *from, const char *word) {
    return text.size ? memmem(from, (size_t)(text.data + text.size - from), word, strlen(word))
                     : NULL;
}

static bool text_has(Str text, const char *word) {
    return text_find(text, text.data, word) != NULL;
}

/* The instruction at `at`, and the one before it, which names the variable if this one does not. */
static Str instruction_pair(Str ptx, const char *at) {
    const char *start = at;
    for (unsigned ends = 0; start > ptx.data && (ends += start[-1] == ';') < 2;)
        start--;
    const char *end = text_find(ptx, at, ";");
    return (Str){start, (size_t)((end ? end : at) - start)};
}

/* A pointer that is stored must be generic, and `cvta` makes it so. Texts to print do no harm. */
static bool ptx_converts(Str ptx, const char *instruction) {
    for (const char *at = ptx.data; (at = text_find(ptx, at, instruction)); at++) {
        Str pair = instruction_pair(ptx, at);
        if (!text_has(pair, "$str") && !text_has(pair, "__unnamed_"))
            return true;
    }
    return false;
}

bool artifact_is_anchored(const ArtifactFields *artifact) {
    Str ptx = artifact->ptx;
    if (!ptx.size)
        return artifact->globals.size || text_has(artifact->cubin, "malloc");
    if (text_has(ptx, ") malloc") || text_has(ptx, ".callprototype"))
        return true;
    return artifact->globals.size &&
           (text_has(ptx, "generic(") || ptx_converts(ptx, "cvta.global.") ||
            ptx_converts(ptx, "cvta.const."));
}
