/* Cubins: ELF files that the driver and nvJitLink read without checking their bounds. */
#pragma once

#include <elf.h>

#include "daemon/compiler/base/target.h"

/* NVRTC does not always align a cubin's tables. */
typedef Elf64_Shdr CubinSection __attribute__((aligned(1)));
typedef Elf64_Sym CubinSymbol __attribute__((aligned(1)));

/* A view into a cubin's bytes, whose tables have been checked. */
typedef struct {
    char *data;
    size_t size;
    Elf64_Ehdr *header;
    CubinSection *sections, *symbol_table;
    CubinSymbol *symbols;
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
Str cubin_section_name(const Cubin *cubin, const CubinSection *section);
Str cubin_symbol_name(const Cubin *cubin, const CubinSymbol *symbol);
SymbolKind cubin_symbol_kind(const Cubin *cubin, const CubinSymbol *symbol);
/* The size of a relocation section's entries, or 0 for any other section. */
size_t cubin_relocation_size(const CubinSection *section);
