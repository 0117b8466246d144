/* The monotonic clock. */
#include "system/windows/win32.h"

int64_t ji_clock_ns(void) {
    const int64_t second = 1000000000;
    LARGE_INTEGER ticks;
    LARGE_INTEGER rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * second +
           ticks.QuadPart % rate.QuadPart * second / rate.QuadPart;
}
