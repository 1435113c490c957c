#include "daemon/compiler/binary/ptx_usage.h"

#include "daemon/compiler/base/text.h"

enum { BLOCK_THREADS_MAX = 1024 };

/* Takes the next run of digits; gives 1 if there is none. */
static unsigned number_take(Str *text) {
    while (text->size && !strchr(TEXT_DIGITS, *text->data))
        *text = text_from(*text, 1);
    unsigned number = text->size == 0;
    for (; text->size && strchr(TEXT_DIGITS, *text->data); *text = text_from(*text, 1))
        number = 10 * number + (unsigned)(*text->data - '0');
    return number;
}

/* Adds a variable, given as "4 .b8 name[12];" or "4 .u32 name;", if `user` mentions it. */
static void variable_add(unsigned *total, Str line, Str user) {
    unsigned alignment = number_take(&line);
    unsigned element = number_take(&line) / 8;
    Str name = text_split(&line, text_contains(line, "[") ? '[' : ';');
    while (text_take(&name, " ") || text_take(&name, "\t"))
        continue;
    if (memmem(user.data, user.size, name.data, name.size))
        *total =
            (unsigned)round_up(*total, alignment ? alignment : 1) + element * number_take(&line);
}

static void needs_read(PtxNeeds *needs, Str lines, Str user) {
    while (lines.size) {
        Str line = text_split(&lines, '\n');
        while (text_take(&line, "\t") || text_take(&line, ".visible ") ||
               text_take(&line, ".weak "))
            continue;
        if (text_take(&line, ".shared .align ")) {
            variable_add(&needs->shared, line, user);
        } else if (text_take(&line, ".local .align ")) {
            variable_add(&needs->local, line, user);
        } else if (text_take(&line, ".maxntid ") || text_take(&line, ".reqntid ")) {
            uint64_t threads = 1;
            while (line.size)
                threads *= number_take(&line);
            needs->max_threads = (unsigned)min_u64(threads, BLOCK_THREADS_MAX);
        }
    }
}

/* What precedes the first `mark`, or everything. */
static Str text_before(Str text, const char *mark) {
    const char *found = memmem(text.data, text.size, mark, strlen(mark));
    return found ? (Str){text.data, (size_t)(found - text.data)} : text;
}

PtxNeeds ptx_kernel_needs(Str ptx, Str symbol) {
    Str kernel = {"", 0};
    /* The last match is the definition. */
    for (Str rest = ptx; rest.size;) {
        rest = text_from(rest, text_before(rest, ".entry ").size + strlen(".entry "));
        if (str_equal(text_before(rest, "("), symbol))
            kernel = text_before(rest, "\n}\n");
    }
    /* Shared variables that several kernels use precede every body. */
    PtxNeeds needs = {0};
    needs_read(&needs, text_before(ptx, "\n{\n"), kernel);
    needs.max_threads = BLOCK_THREADS_MAX;
    needs_read(&needs, kernel, kernel);
    return needs;
}

/* The offset of the first whole word `word` from `start` on, or the text's size. */
static size_t word_find(Str text, size_t start, Str word) {
    for (const char *at;
         (at = memmem(text.data + start, text.size - start, word.data, word.size));) {
        size_t offset = (size_t)(at - text.data);
        start = offset + word.size;
        if (offset && start < text.size && !strchr(TEXT_IDENTIFIER ".%", at[-1]) &&
            !strchr(TEXT_IDENTIFIER, text.data[start]))
            return offset;
    }
    return text.size;
}

bool ptx_variable_is_inert(Str ptx, Str symbol, PtxInitial *initial) {
    ptx = text_before(ptx, "\t.section\t.debug");
    size_t offset = word_find(ptx, 0, symbol);
    size_t end = offset + symbol.size;
    if (end > ptx.size || word_find(ptx, end, symbol) < ptx.size)
        return false;
    const char *dot = memrchr(ptx.data, '.', offset);
    Str type = {dot, dot ? (size_t)(ptx.data + offset - dot) : 0};
    Str values = text_before(text_from(ptx, end), ";");
    text_split(&values, '=');
    text_take(&values, " ");
    *initial =
        (PtxInitial){number_take(&type) / 8, text_take(&values, "0f") || text_take(&values, "0d")};
    text_take(&values, "{");
    initial->values = text_split(&values, '}');
    return initial->element &&
           (!initial->values.size ||
            text_made_of(initial->values,
                         initial->hexadecimal ? TEXT_DIGITS "ABCDEF" : TEXT_DIGITS "-, "));
}
