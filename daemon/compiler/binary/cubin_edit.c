/*
 * The driver can bind a symbol to an address as it loads a module, but nvJitLink cannot, and only
 * the driver's own JIT takes the option. So the symbol gets a stand-in definition for the link,
 * and the relocations that refer to it are then applied here and taken out of their tables.
 */
#include "daemon/compiler/binary/cubin_edit.h"

#include "daemon/compiler/base/process.h"
#include "daemon/compiler/base/symbol.h"
#include "daemon/compiler/base/text.h"

/* Which bytes of the address go where, counted from the relocation's offset. */
typedef struct {
    uint32_t type;
    unsigned offset, size, shift;
} Patch;

static const Patch patches[] = {
    {2, 0, 8, 0},   /* R_CUDA_64 */
    {4, 0, 8, 0},   /* R_CUDA_G64 */
    {56, 4, 4, 0},  /* R_CUDA_ABS32_LO_32, an instruction's immediate */
    {57, 4, 4, 32}, /* R_CUDA_ABS32_HI_32 */
};

static bool relocation_apply(const Cubin *cubin, const CubinSection *table, const Elf64_Rela *entry,
                             uint64_t address, Error *error) {
    const CubinSection *section = &cubin->sections[table->sh_info];
    for (const Patch *patch = patches; patch < patches + COUNT_OF(patches); patch++) {
        if (patch->type != ELF64_R_TYPE(entry->r_info) ||
            entry->r_offset + patch->offset + patch->size > section->sh_size)
            continue;
        char *place = cubin->data + section->sh_offset + entry->r_offset + patch->offset;
        uint64_t value = 0;
        if (table->sh_type == SHT_REL)
            memcpy(&value, place, patch->size);
        value += (address + (uint64_t)entry->r_addend) >> patch->shift;
        memcpy(place, &value, patch->size);
        return true;
    }
    return fail(error, ERR_UNSUPPORTED,
                "the code refers to it in a way (relocation type %u) that "
                "cannot hold a buffer's address; declare it `extern __device__`",
                (unsigned)ELF64_R_TYPE(entry->r_info));
}

static bool table_bind(const Cubin *cubin, CubinSection *table, Str name, uint64_t address,
                       Error *error) {
    size_t step = cubin_relocation_size(table);
    size_t kept = 0;
    for (size_t at = 0; at < table->sh_size; at += step) {
        char *entries = cubin->data + table->sh_offset;
        Elf64_Rela entry = {0};
        memcpy(&entry, entries + at, step);
        const CubinSymbol *symbol = &cubin->symbols[ELF64_R_SYM(entry.r_info)];
        if (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
            !str_equal(cubin_symbol_name(cubin, symbol), name)) {
            memcpy(entries + kept, &entry, step);
            kept += step;
        } else if (!relocation_apply(cubin, table, &entry, address, error)) {
            return false;
        }
    }
    table->sh_size = kept;
    return true;
}

bool cubin_bind(Cubin *cubin, Str name, uint64_t address, Error *error) {
    for (size_t i = 0; i < cubin->section_count; i++) {
        CubinSection *section = &cubin->sections[i];
        /* The driver may make the code anew from this second form, which would undo the binding. */
        if (text_begins(cubin_section_name(cubin, section), ".nv.merc."))
            return fail(error, ERR_UNSUPPORTED,
                        "symbols cannot be bound in code for %s; pass the buffer as an argument",
                        target_name(cubin->target));
        if (cubin_relocation_size(section) && !table_bind(cubin, section, name, address, error))
            return false;
    }
    return true;
}

/* Whether a static variable shares its name with an external one, or an earlier static one. */
static bool symbol_is_twin(const Cubin *cubin, const CubinSymbol *symbol) {
    Str name = cubin_symbol_name(cubin, symbol);
    if (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL ||
        cubin_symbol_kind(cubin, symbol) != SYMBOL_VARIABLE ||
        symbol_is_compiler_made(name, symbol->st_size))
        return false;
    for (const CubinSymbol *other = cubin->symbols; other < cubin->symbols + cubin->symbol_count;
         other++)
        if ((other < symbol || ELF64_ST_BIND(other->st_info) != STB_LOCAL) &&
            str_equal(cubin_symbol_name(cubin, other), name))
            return true;
    return false;
}

/* The longer string table goes at the end, before a new section table, which tells the size. */
bool cubin_number_twins(Cubin *cubin, Error *error) {
    const char **names = process_alloc(cubin->symbol_count * sizeof *names);
    size_t added = 0;
    for (size_t i = 0, twins = 0; i < cubin->symbol_count; i++) {
        if (symbol_is_twin(cubin, &cubin->symbols[i])) {
            Str name = cubin_symbol_name(cubin, &cubin->symbols[i]);
            names[i] = process_format("%s$%zu", name.data, ++twins);
            added += strlen(names[i]) + 1;
        }
    }
    if (!added)
        return true;

    CubinSection *strings = &cubin->sections[cubin->symbol_table->sh_link];
    size_t table_at = round_up(cubin->size + strings->sh_size + added, _Alignof(Elf64_Shdr));
    size_t table_size = cubin->section_count * sizeof(CubinSection);
    char *data = process_alloc(table_at + table_size);
    memcpy(data + cubin->size, cubin->data + strings->sh_offset, strings->sh_size);
    strings->sh_offset = cubin->size;
    for (size_t i = 0; i < cubin->symbol_count; i++) {
        if (names[i]) {
            size_t size = strlen(names[i]) + 1;
            cubin->symbols[i].st_name = (Elf64_Word)strings->sh_size;
            memcpy(data + strings->sh_offset + strings->sh_size, names[i], size);
            strings->sh_size += size;
        }
    }
    cubin->header->e_shoff = table_at;
    memcpy(data, cubin->data, cubin->size);
    memcpy(data + table_at, cubin->sections, table_size);
    return cubin_open((Str){data, table_at + table_size}, cubin, error);
}
