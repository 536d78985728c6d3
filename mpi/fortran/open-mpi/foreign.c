/* The procedures inside Open MPI's modules, as gfortran names them. */
#include "binding.h"
#include "procedures.h"

/* Version 5 moved them from one module to the other. */
#define COMPARISON(routine, name)                       \
    EXPORT(routine, "__mpi_f08_types_MOD_ompi_" name); \
    EXPORT(routine, "__mpi_types_MOD_ompi_" name)
#define COMPARISONS(handle)              \
    COMPARISON(equal, #handle "_op_eq"); \
    COMPARISON(different, #handle "_op_ne")
FOR_EACH_HANDLE(COMPARISONS);

/* There is one for each rank of array too. */
#define SIZEOF_SHAPE(routine, name)           \
    EXPORT(routine, "mpi_sizeof_" name "_"); \
    EXPORT(routine, "pmpi_sizeof_" name "_")
#define SIZEOF_FOUR(routine, type, a, b, c, d) \
    SIZEOF_SHAPE(routine, type "_" #a);        \
    SIZEOF_SHAPE(routine, type "_" #b);        \
    SIZEOF_SHAPE(routine, type "_" #c);        \
    SIZEOF_SHAPE(routine, type "_" #d)
#define SIZEOF(type, bytes)                                  \
    SIZEOF_FOUR(size_is_##bytes, #type, scalar, r1, r2, r3); \
    SIZEOF_FOUR(size_is_##bytes, #type, r4, r5, r6, r7);     \
    SIZEOF_FOUR(size_is_##bytes, #type, r8, r9, r10, r11);   \
    SIZEOF_FOUR(size_is_##bytes, #type, r12, r13, r14, r15)
SIZEOF(character, 1);
SIZEOF(logical, 4);
SIZEOF(int8, 1);
SIZEOF(int16, 2);
SIZEOF(int32, 4);
SIZEOF(int64, 8);
SIZEOF(real32, 4);
SIZEOF(real64, 8);
SIZEOF(real128, 16);
SIZEOF(complex32, 8);
SIZEOF(complex64, 16);
SIZEOF(complex128, 32);
