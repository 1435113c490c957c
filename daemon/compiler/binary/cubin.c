#include "daemon/compiler/binary/cubin.h"

#include "daemon/compiler/base/text.h"

/* NVIDIA's additions to ELF. */
enum {
    SHT_CUDA_GLOBAL = SHT_LOPROC + 0x7,
    SHT_CUDA_LOCAL = SHT_LOPROC + 0x9,
    SHT_CUDA_SHARED = SHT_LOPROC + 0xa,
    SHT_CUDA_RESERVED_SHARED = SHT_LOPROC + 0x15,
};
enum { STT_CUDA_TEXTURE = 10, STT_CUDA_SAMPLER = 12, STT_CUDA_OBJECT = 13 };
enum { STO_CUDA_MANAGED = 0x4, STO_CUDA_ENTRY = 0x10 };
enum { ABI_CUDA_13 = 8, EF_CUDA_12_SPECIFIC = 0x800 };
enum { COMPAT_FORMAT_SIZED = 4, COMPAT_SPECIFIC = 9 };

static bool cubin_holds(const Cubin *cubin, uint64_t offset, uint64_t size) {
    return offset <= cubin->size && size <= cubin->size - offset;
}

static bool cubin_truncated(const Cubin *cubin, const char *part, Error *error) {
    return fail(error, ERR_BAD_ARGUMENT, "the cubin is truncated: %s lies beyond its %zu bytes",
                part, cubin->size);
}

static bool cubin_damaged(const char *part, Error *error) {
    return fail(error, ERR_BAD_ARGUMENT, "the cubin is damaged: %s is not valid", part);
}

static bool section_has_bytes(const CubinSection *section) {
    Elf64_Word type = section->sh_type;
    return type != SHT_NULL && type != SHT_NOBITS && type != SHT_CUDA_GLOBAL &&
           type != SHT_CUDA_LOCAL && type != SHT_CUDA_SHARED && type != SHT_CUDA_RESERVED_SHARED;
}

static bool header_check(Cubin *cubin, Error *error) {
    const Elf64_Ehdr *header = cubin->header;
    if (cubin->size < SELFMAG || memcmp(cubin->data, ELFMAG, SELFMAG) != 0)
        return fail(error, ERR_BAD_ARGUMENT, "the data is not a cubin: it is no ELF file");
    if (cubin->size < sizeof *header)
        return cubin_truncated(cubin, "the header", error);
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != EM_CUDA)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the data is not a cubin: it is an ELF file for machine %u, not 64-bit CUDA",
                    header->e_machine);
    if ((header->e_type != ET_EXEC && header->e_type != ET_REL) ||
        header->e_shentsize != sizeof(CubinSection) || header->e_shstrndx >= header->e_shnum ||
        (header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr)))
        return cubin_damaged("the header", error);
    if (!cubin_holds(cubin, header->e_shoff, header->e_shnum * sizeof(CubinSection)))
        return cubin_truncated(cubin, "the section table", error);
    if (!cubin_holds(cubin, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
        return cubin_truncated(cubin, "the segment table", error);
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, cubin->data + header->e_phoff + i * sizeof segment, sizeof segment);
        if (!cubin_holds(cubin, segment.p_offset, segment.p_filesz))
            return cubin_truncated(cubin, "a segment", error);
    }
    cubin->sections = (CubinSection *)(cubin->data + header->e_shoff);
    cubin->section_count = header->e_shnum;
    return true;
}

/* The string at `offset` of a string table, or none if it does not end within the table. */
static Str string_at(const Cubin *cubin, size_t table, uint64_t offset) {
    const CubinSection *section = &cubin->sections[table];
    if (section->sh_type != SHT_STRTAB ||
        !cubin_holds(cubin, section->sh_offset, section->sh_size) || offset >= section->sh_size)
        return (Str){0};
    const char *text = cubin->data + section->sh_offset + offset;
    return memchr(text, '\0', section->sh_size - offset) ? str_from(text) : (Str){0};
}

Str cubin_section_name(const Cubin *cubin, const CubinSection *section) {
    return string_at(cubin, cubin->header->e_shstrndx, section->sh_name);
}

Str cubin_symbol_name(const Cubin *cubin, const CubinSymbol *symbol) {
    return string_at(cubin, cubin->symbol_table->sh_link, symbol->st_name);
}

size_t cubin_relocation_size(const CubinSection *section) {
    if (section->sh_type == SHT_RELA)
        return sizeof(Elf64_Rela);
    return section->sh_type == SHT_REL ? sizeof(Elf64_Rel) : 0;
}

static bool sections_check(Cubin *cubin, Error *error) {
    for (size_t i = 0; i < cubin->section_count; i++) {
        CubinSection *section = &cubin->sections[i];
        if (section_has_bytes(section) && !cubin_holds(cubin, section->sh_offset, section->sh_size))
            return cubin_truncated(cubin, "a section", error);
        if (!cubin_section_name(cubin, section).data || section->sh_link >= cubin->section_count ||
            ((section->sh_flags & SHF_INFO_LINK) && section->sh_info >= cubin->section_count))
            return cubin_damaged("a section's header", error);
        if (section->sh_type == SHT_SYMTAB)
            cubin->symbol_table = section;
    }
    return true;
}

static bool symbols_check(Cubin *cubin, Error *error) {
    const CubinSection *table = cubin->symbol_table;
    if (!table || table->sh_entsize != sizeof(CubinSymbol))
        return cubin_damaged("the symbol table", error);
    cubin->symbols = (CubinSymbol *)(cubin->data + table->sh_offset);
    cubin->symbol_count = table->sh_size / sizeof(CubinSymbol);
    for (size_t i = 0; i < cubin->symbol_count; i++) {
        const CubinSymbol *symbol = &cubin->symbols[i];
        if (!cubin_symbol_name(cubin, symbol).data ||
            (symbol->st_shndx >= cubin->section_count && symbol->st_shndx < SHN_LORESERVE))
            return cubin_damaged("a symbol", error);
    }
    return true;
}

static bool relocations_check(const Cubin *cubin, const CubinSection *section, Error *error) {
    size_t step = cubin_relocation_size(section);
    if (!step || !section->sh_size)
        return true;
    if (section->sh_size % step || section->sh_info >= cubin->section_count ||
        !section_has_bytes(&cubin->sections[section->sh_info]))
        return cubin_damaged("a relocation table", error);
    for (size_t at = 0; at < section->sh_size; at += step) {
        Elf64_Rel entry;
        memcpy(&entry, cubin->data + section->sh_offset + at, sizeof entry);
        if (ELF64_R_SYM(entry.r_info) >= cubin->symbol_count ||
            entry.r_offset >= cubin->sections[section->sh_info].sh_size)
            return cubin_damaged("a relocation", error);
    }
    return true;
}

/* .nv.compat holds records of a format, a key and 16 bits of value or of size. */
static bool cubin_is_specific(const Cubin *cubin) {
    for (size_t i = 0; i < cubin->section_count; i++) {
        const CubinSection *section = &cubin->sections[i];
        if (!section_has_bytes(section) ||
            !str_is(cubin_section_name(cubin, section), ".nv.compat"))
            continue;
        const uint8_t *bytes = (const uint8_t *)cubin->data + section->sh_offset;
        for (size_t at = 0; at + 4 <= section->sh_size; at += 4) {
            if (bytes[at + 1] == COMPAT_SPECIFIC)
                return bytes[at + 2];
            if (bytes[at] == COMPAT_FORMAT_SIZED)
                at += bytes[at + 2] | (size_t)bytes[at + 3] << 8;
        }
    }
    return false;
}

static Target cubin_target(const Cubin *cubin) {
    Elf64_Word flags = cubin->header->e_flags;
    if (cubin->header->e_ident[EI_ABIVERSION] < ABI_CUDA_13)
        return (Target){flags & 0xff, flags & EF_CUDA_12_SPECIFIC ? 'a' : 0};
    return (Target){flags >> 8 & 0xff, cubin_is_specific(cubin) ? 'a' : 0};
}

bool cubin_open(Str bytes, Cubin *cubin, Error *error) {
    *cubin = (Cubin){(char *)bytes.data, bytes.size, (Elf64_Ehdr *)bytes.data};
    if (!header_check(cubin, error) || !sections_check(cubin, error) ||
        !symbols_check(cubin, error))
        return false;
    for (size_t i = 0; i < cubin->section_count; i++)
        if (!relocations_check(cubin, &cubin->sections[i], error))
            return false;
    cubin->target = cubin_target(cubin);
    cubin->executable = cubin->header->e_type == ET_EXEC;
    return true;
}

SymbolKind cubin_symbol_kind(const Cubin *cubin, const CubinSymbol *symbol) {
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    if (type >= STT_CUDA_TEXTURE && type <= STT_CUDA_SAMPLER)
        return SYMBOL_TEXTURE;
    if (symbol->st_shndx == SHN_UNDEF)
        return SYMBOL_UNDEFINED;
    if (type == STT_FUNC)
        return symbol->st_other & STO_CUDA_ENTRY ? SYMBOL_KERNEL : SYMBOL_OTHER;
    if ((type != STT_OBJECT && type != STT_CUDA_OBJECT) || symbol->st_shndx >= cubin->section_count)
        return SYMBOL_OTHER;
    /* The other constant banks hold parameters and the compiler's own data. */
    Str section = cubin_section_name(cubin, &cubin->sections[symbol->st_shndx]);
    if (!text_among(section, ".nv.global .nv.global.init .nv.constant3"))
        return SYMBOL_OTHER;
    return symbol->st_other & STO_CUDA_MANAGED ? SYMBOL_MANAGED : SYMBOL_VARIABLE;
}
