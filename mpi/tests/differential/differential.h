/* Random collective calls whose results the MPI standard fixes, so that any two libraries must
 * agree on them. All data is small integers, which every order of reduction sums alike. */
#pragma once

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof(array)[0]))

enum {
    MAX_BLOCKS = 16, /* so also the most ranks */
    UNIT = 6,        /* amounts of data are multiples of this many elements */
};

/* A stream of pseudo-random numbers. */
typedef struct {
    uint64_t state;
} Random;

static inline uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a ^ a >> 31) * 0x9e3779b97f4a7c15u + b + 1;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9u;
    return x ^ x >> 32;
}

static inline int below(Random *random, int limit) {
    random->state = mix(random->state, 0);
    return (int)(random->state % (uint64_t)limit);
}

/* The families of operations that apply to an element. */
enum { ARITHMETIC = 1, ORDERED = 2, LOGICAL = 4, BITWISE = 8, LOCATED = 16 };

/* A predefined type. Memory is filled and read as an array of them. */
typedef struct {
    const char *name;
    MPI_Datatype type;
    int bytes, families;
    void (*store)(void *at, int value, int other);
    uint64_t (*load)(const void *at);
} Element;

const Element *any_element(Random *random);
const Element *unsigned_element(void);

/* How the blocks of one side of a call may differ from each other. */
typedef enum {
    PLAIN,   /* not at all, and their type is the element */
    UNIFORM, /* not at all */
    VARYING, /* in count and place, as in the v calls */
    TYPED,   /* in type too, as in the w calls */
} Shape;

/* One side of a call: filled memory, and the arguments that describe blocks within it. */
typedef struct {
    const Element *element;
    char *memory, *base;
    size_t slots;
    int types_made;
    MPI_Datatype types[MAX_BLOCKS];
    int counts[MAX_BLOCKS], displacements[MAX_BLOCKS];
    MPI_Aint addresses[MAX_BLOCKS];
} Side;

/* Block i holds units[i] * UNIT elements. `layout` draws types and places, and `data` contents. */
Side make_side(const Element *element, Shape shape, int blocks, const int units[], Random layout,
               Random *data);
/* Of all its memory, gaps and margins included. */
uint64_t digest_side(const Side *side);
/* Of just the data of the first `count` items. */
uint64_t digest_items(const Side *side, int count);
void free_side(Side *side);

/* A communicator to try calls on. */
typedef struct {
    const char *name;
    MPI_Comm comm;
    int half; /* which group of an intercommunicator this rank is in */
} Subject;

enum { SUBJECTS = 9 };

/* Collective over the world, where all ranks pass the same `random`. */
void make_subjects(Subject subjects[SUBJECTS], Random random);
void free_subjects(Subject subjects[SUBJECTS]);
/* Lists this rank's neighbours, and returns whether it has a topology. */
int neighbours(MPI_Comm comm, int *ins, int sources[], int *outs, int destinations[]);
