/* Elements, random derived types of them, and buffers laid out by those. */
#include <complex.h>
#include <stdbool.h>
#include <stdlib.h>

#include "differential.h"

#define ACCESS(name, type, stored, loaded)                     \
    static void store_##name(void *at, int value, int other) { \
        (void)other;                                           \
        *(type *)at = stored;                                  \
    }                                                          \
    static uint64_t load_##name(const void *at) {              \
        type it = *(const type *)at;                           \
        return loaded;                                         \
    }
#define WHOLE(number) ((uint64_t)(int64_t)(number))
#define SCALAR(name, type) ACCESS(name, type, (type)value, WHOLE(it))
#define COMPLEX(name, type) \
    ACCESS(name, type, value + other * I, mix(WHOLE(creal(it)), WHOLE(cimag(it))))
#define PAIR(name, type)                                       \
    typedef struct { type value; int index; } name;            \
    ACCESS(name, name, ((name){(type)value, other + 2}), mix(WHOLE(it.value), WHOLE(it.index)))

SCALAR(i8, int8_t)
SCALAR(u8, uint8_t)
SCALAR(i16, short)
SCALAR(i32, int)
SCALAR(u32, unsigned)
SCALAR(i64, long)
SCALAR(u64, uint64_t)
SCALAR(f32, float)
SCALAR(f64, double)
SCALAR(extended, long double)
SCALAR(truth, bool)
COMPLEX(c32, float complex)
COMPLEX(c64, double complex)
PAIR(two_ints, int)
PAIR(short_int, short)
PAIR(float_int, float)
PAIR(double_int, double)
PAIR(extended_int, long double)

enum { REAL = ARITHMETIC | ORDERED, INTEGER = REAL | LOGICAL | BITWISE };

#define ELEMENT(handle, name, type, families) \
    {#handle, handle, sizeof(type), families, store_##name, load_##name}

static const Element elements[] = {
    ELEMENT(MPI_UNSIGNED, u32, unsigned, INTEGER),
    ELEMENT(MPI_INT8_T, i8, int8_t, INTEGER),
    ELEMENT(MPI_BYTE, u8, uint8_t, BITWISE),
    ELEMENT(MPI_SHORT, i16, short, INTEGER),
    ELEMENT(MPI_INT, i32, int, INTEGER),
    ELEMENT(MPI_LONG, i64, long, INTEGER),
    ELEMENT(MPI_UINT64_T, u64, uint64_t, INTEGER),
    ELEMENT(MPI_FLOAT, f32, float, REAL),
    ELEMENT(MPI_DOUBLE, f64, double, REAL),
    ELEMENT(MPI_LONG_DOUBLE, extended, long double, REAL),
    ELEMENT(MPI_C_BOOL, truth, bool, LOGICAL),
    ELEMENT(MPI_C_FLOAT_COMPLEX, c32, float complex, ARITHMETIC),
    ELEMENT(MPI_C_DOUBLE_COMPLEX, c64, double complex, ARITHMETIC),
    ELEMENT(MPI_2INT, two_ints, two_ints, LOCATED),
    ELEMENT(MPI_SHORT_INT, short_int, short_int, LOCATED),
    ELEMENT(MPI_FLOAT_INT, float_int, float_int, LOCATED),
    ELEMENT(MPI_DOUBLE_INT, double_int, double_int, LOCATED),
    ELEMENT(MPI_LONG_DOUBLE_INT, extended_int, extended_int, LOCATED),
};

const Element *any_element(Random *random) { return &elements[below(random, LENGTH(elements))]; }

const Element *unsigned_element(void) { return &elements[0]; }

/* Some arrangement of `count` items of `item`, without overlap. */
static MPI_Datatype arrange(int count, MPI_Datatype item, Random *random) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(item, &lower, &extent);
    int ones[UNIT], places[UNIT], turn = below(random, count), gap = below(random, 2);
    MPI_Aint addresses[UNIT];
    MPI_Datatype items[UNIT], made, inner;
    for (int i = 0; i < count; i++) {
        ones[i] = 1;
        places[i] = (i + turn) % count * (1 + gap) - 1;
        addresses[i] = places[i] * extent;
        items[i] = item;
    }
    switch (below(random, 9)) {
    case 0: MPI_Type_contiguous(count, item, &made); break;
    case 1: MPI_Type_vector(count, 1, 2, item, &made); break;
    case 2: MPI_Type_create_hvector(count, 1, -extent * (1 + gap), item, &made); break;
    case 3: MPI_Type_indexed(count, ones, places, item, &made); break;
    case 4: MPI_Type_create_hindexed_block(count, 1, addresses, item, &made); break;
    case 5: MPI_Type_create_struct(count, ones, addresses, items, &made); break;
    case 6:
        MPI_Type_create_subarray(2, (int[]){count, 2}, (int[]){count, 1}, (int[]){0, gap},
                                 turn % 2 ? MPI_ORDER_C : MPI_ORDER_FORTRAN, item, &made);
        break;
    case 7:
        MPI_Type_create_darray(2, gap, 1, (int[]){2 * count}, (int[]){MPI_DISTRIBUTE_CYCLIC},
                               (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2}, MPI_ORDER_C, item,
                               &made);
        break;
    default:
        MPI_Type_contiguous(count, item, &inner);
        MPI_Type_create_resized(inner, lower - extent, (count + 1) * extent, &made);
        MPI_Type_free(&inner);
    }
    return made;
}

/* A committed type of one or two levels, and how many of its items make a unit. */
static MPI_Datatype any_type(const Element *element, Random *random, int *items_in_unit) {
    int inner_count = 1 + below(random, 2), outer_count = below(random, 2) ? 3 : 1;
    MPI_Datatype type = arrange(inner_count, element->type, random);
    if (outer_count > 1) {
        MPI_Datatype inner = type;
        type = arrange(outer_count, inner, random);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    *items_in_unit = UNIT / (inner_count * outer_count);
    return type;
}

Side make_side(const Element *element, Shape shape, int blocks, const int units[], Random layout,
               Random *data) {
    /* Elements on either side of the blocks: room for negative bounds, and a guard. */
    enum { MARGIN = 32 };
    Side side = {.element = element, .types = {element->type}};
    int derived = shape == TYPED || (shape != PLAIN && below(&layout, 3) > 0);
    int items_in_unit = UNIT, loose = shape >= VARYING;
    if (derived && shape != TYPED) {
        side.types[side.types_made++] = any_type(element, &layout, &items_in_unit);
    }
    int backwards = loose && below(&layout, 2);
    MPI_Aint end = 0;
    for (int turn = 0; turn < blocks; turn++) {
        int i = backwards ? blocks - 1 - turn : turn;
        side.types[i] = shape == TYPED ? any_type(element, &layout, &items_in_unit) : side.types[0];
        side.types_made += shape == TYPED;
        MPI_Aint lower, extent, true_lower, true_extent;
        MPI_Type_get_extent(side.types[i], &lower, &extent);
        MPI_Type_get_true_extent(side.types[i], &true_lower, &true_extent);
        end += loose ? below(&layout, 2) * extent : 0;
        side.counts[i] = units[i] * items_in_unit;
        side.addresses[i] = shape == TYPED ? end - true_lower : end;
        side.displacements[i] = (int)(shape == TYPED ? side.addresses[i] : end / extent);
        end += side.counts[i] * extent;
    }
    side.slots = (size_t)(end / element->bytes) + 2 * MARGIN;
    side.memory = calloc(side.slots, (size_t)element->bytes);
    side.base = side.memory + MARGIN * element->bytes;
    for (size_t slot = 0; slot < side.slots; slot++) {
        int drawn = below(data, 25);
        element->store(side.memory + slot * (size_t)element->bytes, drawn % 5 - 2, drawn / 5 - 2);
    }
    return side;
}

static uint64_t digest(const Element *element, const char *first, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum = mix(sum, element->load(first + i * (size_t)element->bytes));
    }
    return sum;
}

uint64_t digest_side(const Side *side) { return digest(side->element, side->memory, side->slots); }

uint64_t digest_items(const Side *side, int count) {
    int item_size, element_size;
    MPI_Type_size(side->types[0], &item_size);
    MPI_Type_size(side->element->type, &element_size);
    int elements_held = count * (item_size / element_size);
    char *plain = calloc((size_t)elements_held + 1, (size_t)side->element->bytes);
    MPI_Sendrecv(side->base, count, side->types[0], 0, 0, plain, elements_held, side->element->type,
                 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    uint64_t sum = digest(side->element, plain, (size_t)elements_held);
    free(plain);
    return sum;
}

void free_side(Side *side) {
    for (int i = 0; i < side->types_made; i++) MPI_Type_free(&side->types[i]);
    free(side->memory);
}
