/* Kernels for long double and IEEE binary128, which stable Rust lacks. They follow float.rs and
 * pair.rs. No vector unit has these types, so one variant serves every instruction set. */
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#if LDBL_MANT_DIG == 113
typedef long double binary128;
#define LONG_DOUBLE_BYTES 16
#else
typedef __float128 binary128;
#define LONG_DOUBLE_BYTES 10
#endif

enum { STRIDE = 16 };
_Static_assert(sizeof(long double) == STRIDE, "long double must take 16 bytes");

typedef unsigned char byte;

/* Defines a kernel that runs `step` on each element, `width` strides long. */
#define KERNEL(name, width, step)                                                                  \
    __attribute__((visibility("hidden"))) void ripstop_##name(byte *out, const byte *a,            \
                                                              const byte *b, size_t bytes) {       \
        for (const byte *end = a + bytes; a != end;                                                \
             out += width * STRIDE, a += width * STRIDE, b += width * STRIDE)                      \
            step;                                                                                  \
    }

/* Defines the arithmetic of type T, whose first `used` bytes are not padding. */
#define ARITHMETIC(name, T, used)                                                                  \
    static T load_##name(const byte *from) {                                                       \
        T x;                                                                                       \
        memcpy(&x, from, sizeof x);                                                                \
        return x;                                                                                  \
    }                                                                                              \
    static void store_##name(byte *to, T x) {                                                      \
        if (x != x) x = NAN;                                                                       \
        memset(to, 0, STRIDE);                                                                     \
        memcpy(to, &x, used);                                                                      \
    }                                                                                              \
    /* Whether x, rather than y, is the minimum; neither is when they tie. */                      \
    static int below_##name(T x, T y) {                                                            \
        return y == y && (x != x || x < y || (x == y && signbit(x) && !signbit(y)));               \
    }                                                                                              \
    static T min_##name(T x, T y) { return below_##name(x, y) ? x : y; }                           \
    static void multiply_##name(byte *out, const byte *x, const byte *y) {                         \
        T a = load_##name(x), b = load_##name(x + STRIDE);                                         \
        T c = load_##name(y), d = load_##name(y + STRIDE);                                         \
        store_##name(out, a * c - b * d);                                                          \
        store_##name(out + STRIDE, a * d + b * c);                                                 \
    }                                                                                              \
    KERNEL(name##_sum, 1, store_##name(out, load_##name(a) + load_##name(b)))                      \
    KERNEL(name##_product, 1, store_##name(out, load_##name(a) * load_##name(b)))                  \
    KERNEL(name##_min, 1, store_##name(out, min_##name(load_##name(a), load_##name(b))))           \
    KERNEL(name##_max, 1, store_##name(out, -min_##name(-load_##name(a), -load_##name(b))))        \
    KERNEL(name##_complex_product, 2, multiply_##name(out, a, b))

ARITHMETIC(f128, binary128, 16)
ARITHMETIC(long_double, long double, LONG_DOUBLE_BYTES)

/* Minloc if `sign` is 1, maxloc if it is -1. */
static void locate(byte *out, const byte *a, const byte *b, int sign) {
    long double x = load_long_double(a), y = load_long_double(b);
    int i, j;
    memcpy(&i, a + STRIDE, sizeof i);
    memcpy(&j, b + STRIDE, sizeof j);
    int first = below_long_double(sign * x, sign * y) ||
                (!below_long_double(sign * y, sign * x) && i < j);
    store_long_double(out, first ? x : y);
    memset(out + STRIDE, 0, STRIDE);
    memcpy(out + STRIDE, first ? &i : &j, sizeof i);
}

KERNEL(long_double_minloc, 2, locate(out, a, b, 1))
KERNEL(long_double_maxloc, 2, locate(out, a, b, -1))
