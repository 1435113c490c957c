#include "daemon/supervisor/core.h"

enum { TICK_MS = 20, IDLE_TICK_MS = 250 };

void core_start_ticking(Core *core, uv_timer_cb on_tick) {
    core->on_tick = on_tick;
    uv_timer_init(core->loop, &core->ticker);
    core_wake(core);
}

void core_wake(Core *core) {
    uv_timer_t *ticker = &core->ticker;
    if (uv_timer_get_due_in(ticker) > TICK_MS || uv_timer_get_repeat(ticker) != TICK_MS)
        uv_timer_start(ticker, core->on_tick, TICK_MS, TICK_MS);
}

void core_set_idle(Core *core, bool idle) {
    uv_timer_set_repeat(&core->ticker, idle ? IDLE_TICK_MS : TICK_MS);
}
