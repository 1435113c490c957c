#include "tests/bench/group.c"
