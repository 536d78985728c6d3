/* What only programs that were built with MPICH's mpif.h or `use mpi` need. */
#include "binding.h"

/* There, each predefined attribute key is one more than in C, where all are odd. */
int c_keyval(int key) {
    bool is_predefined = (key > MPI_TAG_UB && key <= MPI_APPNUM + 1) ||
                         (key > MPI_WIN_BASE && key <= MPI_WIN_MODEL + 1);
    return is_predefined && key % 2 == 0 ? key - 1 : key;
}

/* The procedures inside MPICH's modules, as gfortran names them. */

ROUTINE int equal(const int *a, const int *b) { return *a == *b; }
ROUTINE int different(const int *a, const int *b) { return *a != *b; }
#define COMPARISONS(handle)                            \
    EXPORT(equal, "__mpi_constants_MOD_" #handle "eq"); \
    EXPORT(different, "__mpi_constants_MOD_" #handle "neq")
COMPARISONS(comm);
COMPARISONS(datatype);
COMPARISONS(errhandler);
COMPARISONS(file);
COMPARISONS(group);
COMPARISONS(info);
COMPARISONS(message);
COMPARISONS(op);
COMPARISONS(request);
COMPARISONS(session);
COMPARISONS(win);

#define SIZEOF(type, bytes)                                            \
    ROUTINE void sizeof_##type(void *variable, int *size, int *ierror) { \
        (void)variable;                                                \
        *size = bytes;                                                 \
        if (ierror) *ierror = MPI_SUCCESS;                             \
    }                                                                  \
    EXPORT(sizeof_##type, "__mpi_sizeofs_MOD_mpi_sizeof_" #type);      \
    EXPORT(sizeof_##type, "__mpi_sizeofs_MOD_mpi_sizeof_" #type "v")
SIZEOF(ch1, 1);
SIZEOF(cx8, 8);
SIZEOF(cx16, 16);
SIZEOF(i1, 1);
SIZEOF(i2, 2);
SIZEOF(i4, 4);
SIZEOF(i8, 8);
SIZEOF(l4, 4);
SIZEOF(r4, 4);
SIZEOF(r8, 8);
/* As MPICH 4.0 names them. */
SIZEOF(ch, 1);
SIZEOF(cx, 8);
SIZEOF(d, 8);
SIZEOF(i, 4);
SIZEOF(l, 4);
SIZEOF(r, 4);
