#include "daemon/runtime/transition.h"

Device device;
_Thread_local Task *transition_task;
