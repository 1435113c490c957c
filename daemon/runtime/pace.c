#include "daemon/runtime/pace.h"

#define RAPID_GAP_NS (150 * NS_PER_US)
enum {
    RAPID_STREAK = 8,
    WINDOW = 16,   /* the launches that the moving sum remembers */
    ONE_RIVAL = 16 /* its fixed point */
};

void pace_note(Pace *pace, uint64_t now, unsigned rivals) {
    if (now >= pace->last + RAPID_GAP_NS)
        pace->streak = 0;
    else if (pace->streak < RAPID_STREAK)
        pace->streak++;
    pace->last = now;
    pace->rivals = pace->rivals - pace->rivals / WINDOW + rivals * ONE_RIVAL;
}

void pace_skip(Pace *pace, uint64_t ns) {
    pace->last += ns;
}

bool pace_is_rapid(const Pace *pace, uint64_t now) {
    return pace->streak == RAPID_STREAK && now < pace->last + RAPID_GAP_NS;
}

bool pace_is_contended(const Pace *pace, uint64_t now) {
    return pace_is_rapid(pace, now) && pace->rivals >= WINDOW * ONE_RIVAL;
}
