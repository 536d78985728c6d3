/* A rank's death at a random moment. */
#include <signal.h>
#include <time.h>

#include "mixed.h"

/* Within 2^bits microseconds. The kernel delivers the signal wherever the rank then is. */
static void die_soon(uint64_t seed, int bits) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value.tv_nsec = 1000L * (1 + of_any_scale(seed, bits))};
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &when, NULL) == 0);
}
