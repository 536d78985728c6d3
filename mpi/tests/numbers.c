/* Exact sums, the less usual element types, and the hint for reproducible reductions. */
#include <complex.h>
#include <float.h>
#include <stdint.h>

#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;

static void exact(void) {
    /* The sum overflows on the way, and all that is left of it is subnormal. */
    double terms[] = {DBL_MAX, DBL_MAX, DBL_TRUE_MIN, -DBL_MAX, -DBL_MAX}, sum;
    int first = 5 * rank / size, count = 5 * (rank + 1) / size - first;
    OK(MPIX_Sum_exact(count ? terms + first : NULL, count, MPI_DOUBLE, &sum, world));
    CHECK(sum == DBL_TRUE_MIN);

    float x[] = {4097, 4096}, y[] = {4097, -4098}, dot;
    OK(MPIX_Dot_exact(x, y, 2, MPI_FLOAT, &dot, world));
    CHECK(dot == size);
    FAILS(MPI_ERR_TYPE, MPIX_Sum_exact(x, 2, MPI_INT, &dot, world));
    FAILS(MPI_ERR_COUNT, MPIX_Sum_exact(x, -1, MPI_FLOAT, &dot, world));
    FAILS(MPI_ERR_BUFFER, MPIX_Dot_exact(x, NULL, 2, MPI_FLOAT, &dot, world));
}

/* The bits of a small positive integer in a floating-point format. */
static unsigned __int128 bits_of(int number, int fraction_bits, int bias) {
    int exponent = 31 - __builtin_clz(number);
    unsigned __int128 fraction = (unsigned __int128)(number - (1 << exponent)) << fraction_bits;
    return (unsigned __int128)(exponent + bias) << fraction_bits | fraction >> exponent;
}

static void adds_up(MPI_Datatype type, int fraction_bits, int bias) {
    unsigned __int128 value = bits_of(1, fraction_bits, bias);
    OK(MPI_Allreduce(MPI_IN_PLACE, &value, 1, type, MPI_SUM, world));
    CHECK(value == bits_of(size, fraction_bits, bias));
}

static void elements(void) {
    adds_up(MPIX_C_FLOAT16, 10, 15);
    adds_up(MPIX_BFLOAT16, 7, 127);
    adds_up(MPI_REAL, 23, 127);
    adds_up(MPI_DOUBLE_PRECISION, 52, 1023);
    adds_up(MPI_REAL16, 112, 16383);

    __int128 wide = (__int128)1 << 100;
    OK(MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_INTEGER16, MPI_SUM, world));
    CHECK(wide == (__int128)size << 100);
    int32_t logical = 1;
    OK(MPI_Allreduce(MPI_IN_PLACE, &logical, 1, MPI_LOGICAL, MPI_LXOR, world));
    CHECK(logical == size % 2);
    float pair[2] = {rank == 0 ? 0 : 1, rank};
    OK(MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2REAL, MPI_MAXLOC, world));
    CHECK(pair[0] == (size > 1) && pair[1] == (size > 1));
    struct { long double value; int index; } padded[2] = {{rank, rank}, {-rank, rank}};
    OK(MPI_Allreduce(MPI_IN_PLACE, padded, 2, MPI_LONG_DOUBLE_INT, MPI_MINLOC, world));
    CHECK(padded[0].index == 0 && padded[1].index == size - 1 && padded[1].value == 1 - size);
    long double complex turn = I, expected = 1;
    OK(MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, world));
    for (int i = 0; i < size; i++) expected *= I;
    CHECK(turn == expected);
}

static double term(int of_rank, int index) {
    return (of_rank % 2 ? -1e16 : 1e16) / (1 + (of_rank + index) % 3) + 0.1 * of_rank + index;
}

static double along_tree(int low, int high, int index) {
    if (high - low == 1) return term(low, index);
    int middle = low + (1 << (31 - __builtin_clz(high - low - 1)));
    return along_tree(low, middle, index) + along_tree(middle, high, index);
}

static void reproducible(void) {
    enum { COUNT = 100000 };
    static double values[COUNT];
    MPI_Info info;
    MPI_Comm comm;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "ripstop_reproducible", "maybe"));
    FAILS(MPI_ERR_INFO_VALUE, MPI_Comm_dup_with_info(world, info, &comm));
    OK(MPI_Info_set(info, "ripstop_reproducible", "true"));
    OK(MPI_Comm_dup_with_info(world, info, &comm));
    for (int i = 0; i < COUNT; i++) values[i] = term(rank, i);
    OK(MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_DOUBLE, MPI_SUM, comm));
    for (int i = 0; i < COUNT; i++) CHECK(values[i] == along_tree(0, size, i));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Info_free(&info));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    exact();
    elements();
    reproducible();
    return MPI_Finalize();
}
