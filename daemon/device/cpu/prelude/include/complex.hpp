/*
 * <complex> for the host. The system's is aligned like one of its parts and a GPU's like both, so a
 * struct that holds one would be laid out differently. An empty first member raises the alignment.
 * The headers that <complex> includes come first, so that only its own classes get that member.
 */
#include <cmath>
#include <sstream>

#define private                                                    \
    alignas(2 * sizeof(value_type)) char __kiln_alignment[0] = {}; \
    private
#include_next <complex>
#undef private
