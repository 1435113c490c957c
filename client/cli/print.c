/* Tables, CSV and JSON from msgpack values. */
#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <wchar.h>
#include <wctype.h>

#include "client/cli/cli.h"

enum { COLUMNS_MAX = 16, BAR_WIDTH = 30, TABLE_DIGITS = 6, FLOAT_DIGITS = 9 };

/* Text on the wire is UTF-8 whatever the user's locale is. */
static void utf8_use(void) {
    static bool done;
    if (!done)
        setlocale(LC_CTYPE, "C.UTF-8");
    done = true;
}

/* The length of the character at `text`; 0 and the byte itself if there is none. */
static size_t character_next(Str text, wchar_t *character) {
    *character = (unsigned char)text.data[0];
    if (*character < 0x80)
        return 1;
    utf8_use();
    wchar_t wide;
    size_t size = mbrtowc(&wide, text.data, text.size, &(mbstate_t){0});
    if (size > 4 || wide > 0x10ffff)
        return 0;
    *character = wide;
    return size;
}

static bool reorders_text(wchar_t character) {
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* Returns the columns taken. Without a file it only measures. */
static int text_render(FILE *file, Str text, bool lines) {
    int width = 0;
    for (size_t at = 0; at < text.size;) {
        wchar_t character;
        size_t size = character_next((Str){text.data + at, text.size - at}, &character);
        bool plain = size && iswprint((wint_t)character) && !reorders_text(character);
        if (plain || (lines && (character == '\n' || character == '\t'))) {
            width += plain ? wcwidth(character) : 0;
            if (file)
                fwrite(text.data + at, 1, size, file);
            at += size;
        } else {
            width += 4;
            if (file)
                fprintf(file, "\\x%02x", (unsigned char)text.data[at]);
            at++;
        }
    }
    return width;
}

void print_text(FILE *file, Str text, bool lines) {
    text_render(file, text, lines);
}

void print_lines(FILE *file, const char *text) {
    print_text(file, str_from(text), true);
    if (*text && !text_ends_with(text, "\n"))
        fputc('\n', file);
}

static void json_text(Str text) {
    putchar('"');
    for (size_t at = 0; at < text.size;) {
        wchar_t character;
        size_t size = character_next((Str){text.data + at, text.size - at}, &character);
        if (character == '"' || character == '\\')
            printf("\\%c", (char)character);
        else if (!size || iswcntrl((wint_t)character) || reorders_text(character))
            printf("\\u%04x", size ? (unsigned)character : 0xfffdU);
        else
            fwrite(text.data + at, 1, size, stdout);
        at += size ? size : 1;
    }
    putchar('"');
}

/* The shortest decimal that reads back as the same double, or as the same float if it is one. */
static void json_number(double number) {
    bool single = (double)(float)number == number;
    char text[32];
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (single ? strtof(text, NULL) == (float)number : strtod(text, NULL) == number)
            break;
    }
    fputs(isfinite(number) ? text : "null", stdout);
}

static void json_value(Value value) {
    switch (value ? value->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_BOOLEAN:
        fputs(value->via.boolean ? "true" : "false", stdout);
        break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        printf("%" PRIu64, value->via.u64);
        break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        printf("%" PRId64, value->via.i64);
        break;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        json_number(value->via.f64);
        break;
    case MSGPACK_OBJECT_STR:
        json_text(value_text(value));
        break;
    case MSGPACK_OBJECT_ARRAY:
        putchar('[');
        for (uint32_t i = 0; i < value->via.array.size; i++) {
            fputs(i ? ", " : "", stdout);
            json_value(&value->via.array.ptr[i]);
        }
        putchar(']');
        break;
    case MSGPACK_OBJECT_MAP:
        putchar('{');
        for (uint32_t i = 0; i < value->via.map.size; i++) {
            fputs(i ? ", " : "", stdout);
            json_text(value_text(&value->via.map.ptr[i].key));
            fputs(": ", stdout);
            json_value(&value->via.map.ptr[i].val);
        }
        putchar('}');
        break;
    default:
        fputs("null", stdout);
    }
}

void print_json(Value value) {
    json_value(value);
    putchar('\n');
}

SizeText size_text(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024; unit++)
        size /= 1024;
    SizeText result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, size, units[unit]);
    return result;
}

typedef struct {
    char number[32];
} CellSpace;

static Str cell_text(Value value, CellFormat format, int digits, CellSpace *space) {
    char *number = space->number;
    switch (value ? value->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_STR:
        return value_text(value);
    case MSGPACK_OBJECT_BOOLEAN:
        return str_from(value->via.boolean ? "yes" : "no");
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        if (format == CELL_BYTES)
            snprintf(number, sizeof *space, "%s", size_text(value->via.u64).text);
        else
            snprintf(number, sizeof *space, "%" PRIu64, value->via.u64);
        return str_from(number);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        snprintf(number, sizeof *space, "%" PRId64, value->via.i64);
        return str_from(number);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        snprintf(number, sizeof *space, "%.*g", digits, value->via.f64);
        return str_from(number);
    default:
        return str_from("-");
    }
}

/* Text stands to the left of its column, and numbers to the right. */
typedef struct {
    int width;
    bool left;
} Layout;

static Layout column_measure(msgpack_object_array rows, const Column *column) {
    Layout layout = {(int)strlen(column->key)};
    for (uint32_t row = 0; row < rows.size; row++) {
        Value value = map_get(&rows.ptr[row], column->key);
        CellSpace space;
        Str text = cell_text(value, column->format, TABLE_DIGITS, &space);
        layout.width = (int)max_u64((uint64_t)layout.width, (uint64_t)text_render(NULL, text, 0));
        layout.left |= value && value->type == MSGPACK_OBJECT_STR;
    }
    return layout;
}

static void cell_print(Str text, Layout layout, bool last) {
    int padding = layout.width - text_render(NULL, text, false);
    printf("%*s", layout.left ? 0 : padding, "");
    print_text(stdout, text, false);
    if (last)
        putchar('\n');
    else
        printf("%*s  ", layout.left ? padding : 0, "");
}

void print_table(msgpack_object_array rows, const Column *columns) {
    Layout layouts[COLUMNS_MAX];
    size_t count = 0;
    for (; columns[count].key && count < COLUMNS_MAX; count++)
        layouts[count] = column_measure(rows, &columns[count]);
    for (size_t i = 0; i < count; i++) {
        CLEANUP(pointer_free) char *heading = cli_format("%s", columns[i].key);
        for (char *letter = heading; *letter; letter++)
            *letter = (char)toupper((unsigned char)*letter);
        cell_print(str_from(heading), layouts[i], i + 1 == count);
    }
    for (uint32_t row = 0; row < rows.size; row++) {
        for (size_t i = 0; i < count; i++) {
            CellSpace space;
            Value value = map_get(&rows.ptr[row], columns[i].key);
            cell_print(cell_text(value, columns[i].format, TABLE_DIGITS, &space), layouts[i],
                       i + 1 == count);
        }
    }
}

static void csv_cell(Value value) {
    CellSpace space;
    Str text = cell_text(value, CELL_PLAIN, FLOAT_DIGITS, &space);
    bool quoted = value && value->type == MSGPACK_OBJECT_STR;
    fputs(quoted ? "\"" : "", stdout);
    for (size_t at = 0; value && at < text.size; at++) {
        if (text.data[at] == '"')
            putchar('"');
        putchar(text.data[at]);
    }
    fputs(quoted ? "\"" : "", stdout);
}

void print_csv(msgpack_object_array rows, const Column *columns) {
    for (const Column *column = columns; column->key; column++)
        printf("%s%c", column->key, column[1].key ? ',' : '\n');
    for (uint32_t row = 0; row < rows.size; row++) {
        for (const Column *column = columns; column->key; column++) {
            csv_cell(map_get(&rows.ptr[row], column->key));
            putchar(column[1].key ? ',' : '\n');
        }
    }
}

void print_progress(const char *label, uint64_t done, uint64_t total) {
    static bool shown;
    if (done >= total) {
        fputs(shown ? "\r\033[K" : "", stderr);
        shown = false;
    } else if (isatty(STDERR_FILENO)) {
        static const char full[BAR_WIDTH + 1] = "##############################";
        double share = (double)done / (double)total;
        fprintf(stderr, "\r%s [%-*.*s] %3.0f%%\033[K", label, BAR_WIDTH, (int)(share * BAR_WIDTH),
                full, floor(share * 100));
        shown = true;
    }
}
