/* Cubins: ELF files that the driver and nvJitLink read without checking their bounds. */
#pragma once

#include <elf.h>

#include "daemon/compiler/base/target.h"

/* A view into a cubin's bytes, whose tables have been checked. */
typedef struct {
    char *data;
    size_t size;
    Elf64_Ehdr *header;
    Elf64_Shdr *sections, *symbol_table;
    Elf64_Sym *symbols;
    size_t section_count, symbol_count;
    Target target;
    bool executable;
} Cubin;

typedef enum {
    SYMBOL_OTHER,
    SYMBOL_KERNEL,
    SYMBOL_VARIABLE, /* __device__ or __constant__ */
    SYMBOL_MANAGED,
    SYMBOL_TEXTURE, /* a texture, surface or sampler reference */
    SYMBOL_UNDEFINED,
} SymbolKind;

/* `bytes` must be aligned, and writable for the functions of cubin_edit.h. */
bool cubin_open(Str bytes, Cubin *cubin, Error *error);
Str cubin_section_name(const Cubin *cubin, const Elf64_Shdr *section);
Str cubin_symbol_name(const Cubin *cubin, const Elf64_Sym *symbol);
SymbolKind cubin_symbol_kind(const Cubin *cubin, const Elf64_Sym *symbol);
/* The size of a relocation section's entries, or 0 for any other section. */
size_t cubin_relocation_size(const Elf64_Shdr *section);
