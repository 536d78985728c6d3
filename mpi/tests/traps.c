/* Linked into a program, this turns on the traps that gfortran's -ffpe-trap does. */
#define _GNU_SOURCE
#include <fenv.h>

__attribute__((constructor)) static void enable_traps(void) {
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
}
