/*
 * Ties NVRTC's symbols to the host's code. The two compilers mangle internal names differently, so
 * the table refers to kernels and globals by their demangled names, in C++. What C++ cannot name is
 * bound afterwards in the object's symbol table: a function's static variables, for which the table
 * has stand-ins, and the `extern __shared__` arrays.
 */
#include "daemon/compiler/host/parts.h"

#include <elf.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/compiler/base/symbol.h"
#include "daemon/compiler/base/text.h"
#include "daemon/compiler/binary/ptx_usage.h"

#define STAND_IN "__kiln_stand_in_"

typedef struct {
    Elf64_Sym *begin, *end;
    const char *names;
} SymbolTable;

/* An expression for the kernel, such as "__kiln::pick<void (int*)>(::ns::f<int>, 0)". */
static bool function_write(const HostInput *input, Str symbol, FILE *out) {
    for (size_t i = 0; i < input->name_count; i++)
        if (str_equal(input->names[i].symbol, symbol)) {
            fwrite(input->names[i].expression.data, 1, input->names[i].expression.size, out);
            return true;
        }
    CLEANUP(pointer_free) char *name = symbol_source_name(symbol);
    CLEANUP(pointer_free) char *signature = symbol_signature(symbol);
    if (!name || !signature)
        return false;
    const char *parameters = signature_parameters(signature);
    /* The host has the system's std::complex and std::array, where NVRTC has libcu++'s. */
    if (parameters && !strstr(parameters, "cuda::std::"))
        fprintf(out, "__kiln::pick<void %s>(::%s, 0)", parameters, name);
    else
        fprintf(out, "::%s", name);
    return true;
}

/* Lists offsets and sizes, each pair within `open` and `close`, and returns the total size. */
static uint64_t parameters_write(const PtxKernel *kernel, const char *open, const char *close,
                                 FILE *out) {
    uint64_t end = 0;
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const PtxParameter *parameter = &kernel->parameters[i];
        uint64_t offset = round_up(end, parameter->alignment);
        fprintf(out, "%s%s%" PRIu64 ", %u%s", i ? ", " : "", open, offset, parameter->size, close);
        end = offset + parameter->size;
    }
    return end;
}

static bool kernels_write(const HostInput *input, const PtxModule *module, FILE *out) {
    for (size_t i = 0; i < module->kernel_count; i++) {
        fprintf(out, "static const KilnCpuParameter __kiln_parameters_%zu[] = {", i);
        parameters_write(&module->kernels[i], "{", "}", out);
        fputs("};\n", out);
    }
    fputs("static constexpr KilnCpuKernel __kiln_kernels[] = {\n", out);
    for (size_t i = 0; i < module->kernel_count; i++) {
        const PtxKernel *kernel = &module->kernels[i];
        fprintf(out, "{\"%.*s\", [](const char *__kiln_bytes) { __kiln::Kernel<",
                (int)kernel->symbol.size, kernel->symbol.data);
        uint64_t bytes = parameters_write(kernel, "__kiln::At<", ">", out);
        fputs(">::run(", out);
        if (!function_write(input, kernel->symbol, out))
            return false;
        PtxNeeds needs = ptx_kernel_needs(input->ptx, kernel->symbol);
        fprintf(out, ", __kiln_bytes); }, __kiln_parameters_%zu, %zu, %" PRIu64 ", %u, %u, %u},\n",
                i, kernel->parameter_count, bytes, needs.shared, needs.local, needs.max_threads);
    }
    fputs("{}};\n", out);
    return true;
}

/*
 * Defines STAND_IN<index>: as the variable's name, or as a variable of its own where the host's may
 * have no name, no storage or no declaration at all.
 */
static bool global_declare(Str ptx, const PtxVariable *global, size_t index, FILE *out) {
    PtxInitial initial;
    if (global->size && ptx_variable_is_inert(ptx, global->symbol, &initial)) {
        fprintf(out, "__kiln_kept __UINT%u_TYPE__ " STAND_IN "%zu[%" PRIu64 "] = {%s%.*s};\n",
                8 * initial.element, index, global->size / initial.element,
                initial.hexadecimal ? "0x" : "", (int)initial.values.size, initial.values.data);
        return true;
    }
    if (text_begins(global->symbol, "_ZZ") ||
        symbol_is_compiler_made(global->symbol, global->size)) {
        fprintf(out, "__kiln_kept char " STAND_IN "%zu[%" PRIu64 "];\n", index, global->size);
        return true;
    }
    CLEANUP(pointer_free) char *name = symbol_source_name(global->symbol);
    if (name)
        fprintf(out,
                "#define " STAND_IN "%zu ::%s\nstatic_assert(sizeof(::%s) == %" PRIu64
                ", \"a global has another size on the host\");\n",
                index, name, name, global->size);
    return name != NULL;
}

static bool globals_write(Str ptx, const PtxModule *module, FILE *out) {
    for (size_t i = 0; i < module->variable_count; i++)
        if (!global_declare(ptx, &module->variables[i], i, out))
            return false;
    fputs("static const KilnCpuGlobal __kiln_globals[] = {\n", out);
    for (size_t i = 0; i < module->variable_count; i++) {
        const PtxVariable *global = &module->variables[i];
        fprintf(out, "{\"%.*s\", __builtin_addressof(" STAND_IN "%zu), %" PRIu64 "},\n",
                (int)global->symbol.size, global->symbol.data, i, global->size);
    }
    fputs("{}};\n", out);
    return true;
}

bool host_table_write(const HostInput *input, const PtxModule *module, FILE *out, Error *error) {
    if (!kernels_write(input, module, out) || !globals_write(input->ptx, module, out))
        return fail_memory(error);
    fputs("extern \"C\" __kiln_kept __attribute__((visibility(\"default\")))"
          " const KilnCpuModule __kiln_module ="
          " {&__kiln::services, __kiln::locate, __kiln_kernels, __kiln_globals};\n",
          out);
    return true;
}

static Elf64_Sym *symbol_find(const SymbolTable *table, const char *symbol) {
    for (Elf64_Sym *entry = table->begin; entry < table->end; entry++)
        if (strcmp(table->names + entry->st_name, symbol) == 0)
            return entry;
    return NULL;
}

static void symbol_alias(Elf64_Sym *alias, const Elf64_Sym *target) {
    alias->st_shndx = target->st_shndx;
    alias->st_value = target->st_value;
    alias->st_other = STV_HIDDEN;
}

/* A stand-in whose variable the host compiler did without stays as it is. */
static void stand_in_bind(const SymbolTable *table, Elf64_Sym *stand_in, Str symbol) {
    CLEANUP(pointer_free) char *wanted = symbol_signature(symbol);
    for (Elf64_Sym *entry = table->begin; wanted && entry < table->end; entry++) {
        if (ELF64_ST_TYPE(entry->st_info) != STT_OBJECT || entry->st_size != stand_in->st_size)
            continue;
        CLEANUP(pointer_free)
        char *name = symbol_signature(str_from(table->names + entry->st_name));
        if (name && strcmp(name, wanted) == 0)
            symbol_alias(stand_in, entry);
    }
}

static void symbols_bind(const SymbolTable *table, const PtxModule *module) {
    const Elf64_Sym *shared = symbol_find(table, "__kiln_dynamic_shared");
    for (Elf64_Sym *entry = table->begin; shared && entry < table->end; entry++)
        if (ELF64_ST_TYPE(entry->st_info) == STT_TLS && entry->st_shndx == SHN_UNDEF)
            symbol_alias(entry, shared);
    for (size_t index = 0; index < module->variable_count; index++) {
        char symbol[sizeof STAND_IN + 20];
        snprintf(symbol, sizeof symbol, STAND_IN "%zu", index);
        Elf64_Sym *stand_in = symbol_find(table, symbol);
        if (stand_in)
            stand_in_bind(table, stand_in, module->variables[index].symbol);
    }
}

/* The object is the assembler's own work, and so well formed. */
bool host_object_bind(const PtxModule *module, int fd, Error *error) {
    struct stat status;
    char *object = fstat(fd, &status) < 0 ? MAP_FAILED
                                          : mmap(NULL, (size_t)status.st_size,
                                                 PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (object == MAP_FAILED)
        return fail_errno(error, "map the host compiler's object");
    const Elf64_Ehdr *header = (void *)object;
    const Elf64_Shdr *sections = (void *)(object + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++)
        if (section->sh_type == SHT_SYMTAB) {
            char *begin = object + section->sh_offset;
            symbols_bind(&(SymbolTable){(void *)begin, (void *)(begin + section->sh_size),
                                        object + sections[section->sh_link].sh_offset},
                         module);
        }
    munmap(object, (size_t)status.st_size);
    return true;
}
