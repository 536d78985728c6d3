/* The floating-point environment is the program's: calls keep its modes and flags as they are. */
#include <fenv.h>
#include <float.h>

#include "check.h"

#define SERIOUS (FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Read as any float of 16 to 128 bits, bytes of 0x40 are a modest number or too small to matter,
 * except as a long double, whose leading bit they lack. Bytes of 0x7d signal or soon overflow. */
enum { MODEST = 0x40, HARMFUL = 0x7d, ROOM = 8192 };

static void fill(unsigned char *buffer, int items, MPI_Datatype type) {
    MPI_Aint lower, extent;
    OK(MPI_Type_get_extent(type, &lower, &extent));
    memset(buffer, HARMFUL, ROOM);
    memset(buffer, MODEST, items * extent);
    if (type == MPI_LONG_DOUBLE) {
        for (int i = 0; i < items; i++) ((long double *)buffer)[i] = 2;
    }
}

/* A vector's unused lanes must not compute with what follows the data, or what a register held. */
static void reduce_every_tail(MPI_Datatype type, MPI_Op op) {
    static _Alignas(64) unsigned char in[ROOM], inout[ROOM];
    for (int items = 0; items < 140; items++) {
        fill(in, items, type);
        fill(inout, items, type);
        OK(MPI_Reduce_local(in, inout, items, type, op));
        CHECK(!fetestexcept(SERIOUS));
    }
}

static void reduce_locally(void) {
    MPI_Datatype reals[] = {MPIX_C_FLOAT16, MPIX_BFLOAT16, MPI_FLOAT, MPI_DOUBLE, MPI_LONG_DOUBLE, MPI_REAL16};
    MPI_Datatype complexes[] = {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32};
    MPI_Datatype pairs[] = {MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_2REAL, MPI_2DOUBLE_PRECISION};
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX}, locations[] = {MPI_MINLOC, MPI_MAXLOC};
    for (int op = 0; op < 4; op++) {
        for (int i = 0; i < COUNT(reals); i++) reduce_every_tail(reals[i], ops[op]);
    }
    for (int op = 0; op < 2; op++) {
        for (int i = 0; i < COUNT(complexes); i++) reduce_every_tail(complexes[i], ops[op]);
        for (int i = 0; i < COUNT(pairs); i++) reduce_every_tail(pairs[i], locations[op]);
    }
}

static void communicate(void) {
    enum { MOST = 1 << 18 };
    static double ones[MOST], sums[MOST];
    MPI_Comm comm;
    int dims[3] = {0};
    for (int i = 0; i < MOST; i++) ones[i] = 1;
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    for (int count = 0; count <= MOST; count = count ? 8 * count : 1) {
        OK(MPI_Allreduce(ones, sums, count, MPI_DOUBLE, MPI_SUM, comm));
        CHECK(count == 0 || sums[count - 1] == size);
        OK(MPI_Scan(ones, sums, count, MPI_DOUBLE, MPI_SUM, comm));
        OK(MPI_Bcast(sums, count, MPI_DOUBLE, 0, comm));
        OK(MPI_Alltoall(ones, count / size, MPI_DOUBLE, sums, count / size, MPI_DOUBLE, comm));
        OK(MPI_Sendrecv_replace(sums, count, MPI_DOUBLE, (rank + 1) % size, 0, MPI_ANY_SOURCE, 0, comm,
                                MPI_STATUS_IGNORE));
    }
    OK(MPI_Dims_create(360, 3, dims));
    CHECK(MPI_Wtime() >= 0 && MPI_Wtick() > 0);
    OK(MPI_Comm_free(&comm));
}

/* These round to nearest whatever the mode, and overflow only if the total does. */
static void sum_exactly(void) {
    double terms[] = {0x1p60, 0x1.0000000000001p-70, -0x1p60}, total;
    OK(MPIX_Sum_exact(terms, rank == 0 ? 3 : 0, MPI_DOUBLE, &total, MPI_COMM_WORLD));
    CHECK(total == terms[1]);
    double x[] = {DBL_MAX, 1, DBL_MAX}, y[] = {4, 3, -4};
    OK(MPIX_Dot_exact(x, y, 3, MPI_DOUBLE, &total, MPI_COMM_WORLD));
    CHECK(total == 3 * size);
}

int main(void) {
    int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    fesetround(FE_UPWARD);
    feraiseexcept(FE_UNDERFLOW);
    start(MPI_THREAD_SINGLE);
    CHECK(fegetround() == FE_UPWARD && !fetestexcept(SERIOUS));
    reduce_locally();
    for (int i = 0; i < COUNT(modes); i++) {
        /* Ranks whose modes differ must still choose the same algorithms. */
        int mode = modes[(rank + i) % COUNT(modes)];
        fesetround(mode);
        communicate();
        sum_exactly();
        CHECK(fegetround() == mode && !fetestexcept(SERIOUS));
    }
    OK(MPI_Finalize());
    CHECK(!fetestexcept(SERIOUS) && fetestexcept(FE_UNDERFLOW));
    return 0;
}
