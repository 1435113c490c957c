/* Reads a kernel's needs from PTX as NVRTC writes it, one declaration to a line. */
#include "daemon/compiler/host_parts.h"

#include "daemon/compiler/text.h"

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
        *total = (unsigned)round_up(*total, alignment) + element * number_take(&line);
}

static void needs_read(HostNeeds *needs, Str lines, Str user) {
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

HostNeeds host_kernel_needs(Str ptx, Str symbol) {
    Str kernel = {"", 0};
    /* The last match is the definition. */
    for (Str rest = ptx; rest.size;) {
        rest = text_from(rest, text_before(rest, ".entry ").size + strlen(".entry "));
        if (str_equal(text_before(rest, "("), symbol))
            kernel = text_before(rest, "\n}\n");
    }
    /* Shared variables that several kernels use precede every body. */
    HostNeeds needs = {0};
    needs_read(&needs, text_before(ptx, "\n{\n"), kernel);
    needs.max_threads = BLOCK_THREADS_MAX;
    needs_read(&needs, kernel, kernel);
    return needs;
}
