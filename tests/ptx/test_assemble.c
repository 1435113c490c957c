/* Whatever the builder accepts, the real nvJitLink assembles. It needs no GPU. */
#include <nvJitLink.h>

#include "tests/ptx/generate.h"
#include "tests/ptx/programs.h"

enum { SHOWN_ERRORS = 20 };

/* nvJitLink keeps some memory for each target that it has seen. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libnvJitLink\n";
}

static void print_line(const char *text, long number) {
    while (--number > 0 && strchr(text, '\n'))
        text = strchr(text, '\n') + 1;
    print_message("%.*s\n", (int)strcspn(text, "\n"), text);
}

/* The log, and the lines of `text` that it names. */
static void explain(nvJitLinkHandle link, const char *text) {
    size_t size = 0;
    nvJitLinkGetErrorLogSize(link, &size);
    char *log = test_memory(size + 1);
    nvJitLinkGetErrorLog(link, log);
    const char *mention = log;
    for (int i = 0; i < SHOWN_ERRORS && (mention = strstr(mention + 1, ", line ")); i++) {
        print_line(mention + 2, 1);
        print_line(text, strtol(mention + strlen(", line "), NULL, 10));
    }
    print_message("%.500s\n", log);
}

static void assemble_at(const char *level, const char *target, const char *const *texts) {
    char arch[32];
    snprintf(arch, sizeof arch, "-arch=%s", target);
    nvJitLinkHandle link;
    assert_int_equal(nvJitLinkCreate(&link, 3, (const char *[]){arch, level, "-no-cache"}),
                     NVJITLINK_SUCCESS);
    bool ok = true;
    for (size_t i = 0; texts[i] && ok; i++)
        ok = !nvJitLinkAddData(link, NVJITLINK_INPUT_PTX, texts[i], strlen(texts[i]) + 1, "built");
    size_t size = 0;
    ok = ok && !nvJitLinkComplete(link) && !nvJitLinkGetLinkedCubinSize(link, &size) && size;
    if (!ok && texts[0])
        explain(link, texts[0]);
    nvJitLinkDestroy(&link);
    check(ok, "nvJitLink refused the program for %s", target);
}

static void assemble(const char *target, const char *const *texts) {
    assemble_at("-O3", target, texts);
}

static void assemble_built(kiln_ptx *p, const char *target) {
    assemble(target, WORDS(builder_render(p, target)));
}

TEST(test_programs) {
    kiln_ptx *p = builder_new();
    build_kernels(p);
    build_blend(p);
    assemble_built(p, "sm_75");
    assemble_built(p, "sm_90");
    assemble("sm_90", WORDS(builder_render(p, NULL)));
}

TEST(test_every_target) {
    kiln_ptx *p = builder_new();
    build_blend(p);
    for (size_t i = 0; i < target_count; i++)
        assemble_built(p, target_table[i].name);
}

TEST(test_two_programs_link) {
    kiln_ptx *caller = builder_new(), *p = builder_new();
    build_use_twice(caller);
    kiln_ptx_value nothing = kiln_ptx_function(p, "nothing", KILN_PTX_VOID);
    kiln_ptx_end(p);
    kiln_ptx_function(p, "twice", KILN_PTX_F32);
    kiln_ptx_value x = PARAM(F32, "x");
    kiln_ptx_call(p, NONE, nothing, NULL, 0);
    OP("add", x, x, x);
    kiln_ptx_return(p, x);
    kiln_ptx_end(p);
    assemble("sm_90", WORDS(builder_render(caller, "sm_90"), builder_render(p, "sm_90")));
}

TEST(test_every_kind_of_storage) {
    kiln_ptx *p = builder_new();
    kiln_ptx_value dynamic = kiln_ptx_variable(p, KILN_PTX_SHARED, KILN_PTX_B8, "dynamic", 0, NULL);
    kiln_ptx_kernel(p, "storage");
    for (kiln_ptx_type type = KILN_PTX_B8; type < TYPE_COUNT; type++) {
        kiln_ptx_value reg = kiln_ptx_param(p, type, type_name(type));
        OP("st", AT(dynamic, 4096), reg);
        for (kiln_ptx_space space = 0; space < SPACE_COUNT; space++) {
            char name[32];
            snprintf(name, sizeof name, "%s_%s", space_names[space], type_name(type));
            void *initial = space <= KILN_PTX_CONST ? test_random_memory(80) : NULL;
            kiln_ptx_value variable = kiln_ptx_variable(p, space, type, name, 10, initial);
            OP(type == KILN_PTX_B8 ? "ld.b8" : "ld", reg, AT(variable, 8));
            REG_WITH(U64, variable);
        }
    }
    kiln_ptx_vector(p, KILN_PTX_F16, 2, (kiln_ptx_value[]){REAL(0.3), INT(2)});
    kiln_ptx_raw(p, "add.f32 %0, %0, %1;", LIST(REG(F32), REAL(0.5)));
    kiln_ptx_if(p, INT(1));
    REG_WITH(PRED, kiln_ptx_not(REG(PRED)));
    kiln_ptx_end(p);
    kiln_ptx_end(p);
    assemble_built(p, "sm_90");
}

TEST(test_every_special_register) {
    kiln_ptx *p = builder_new();
    kiln_ptx_kernel(p, "specials");
    for (size_t i = 0; i < special_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s%s", special_table[i].name,
                 special_table[i].has_axes ? ".z" : "");
        kiln_ptx_special(p, name);
    }
    kiln_ptx_end(p);
    assemble_built(p, "sm_90");
}

TEST(test_every_form_of_the_table) {
    kiln_ptx *oldest = builder_new(), *all = builder_new();
    generate_all_forms(oldest, 75);
    assemble_built(oldest, "sm_75");
    generate_all_forms(all, 80);
    assemble_built(all, "sm_80");
}

/* Unoptimised, because the optimiser of CUDA 13.0 crashes on a rare legal program. */
TEST(test_random_programs) {
    test_time_limit(600);
    for (int i = 0; i < (test_is_full() ? 2000 : 40); i++) {
        kiln_ptx *p = builder_new();
        generate_program(p);
        const char *target = i % 2 ? "sm_90" : "sm_80";
        assemble_at("-O0", target, WORDS(builder_render(p, target)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_programs),
        cmocka_unit_test(test_every_target),
        cmocka_unit_test(test_two_programs_link),
        cmocka_unit_test(test_every_kind_of_storage),
        cmocka_unit_test(test_every_special_register),
        cmocka_unit_test(test_every_form_of_the_table),
        cmocka_unit_test(test_random_programs),
    };
    return test_main(tests, NULL, NULL);
}
