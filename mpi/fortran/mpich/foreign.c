/* What only programs that were built with MPICH's own mpif.h or modules need. */
#include "binding.h"
#include "procedures.h"

/* There, each predefined attribute key is one more than in C, where all are odd. */
int c_keyval(int key) {
    bool is_predefined = (key > MPI_TAG_UB && key <= MPI_APPNUM + 1) ||
                         (key > MPI_WIN_BASE && key <= MPI_WIN_MODEL + 1);
    return is_predefined && key % 2 == 0 ? key - 1 : key;
}

/* An array of any rank as gfortran passes it, since version 8. Strides count spans. */
struct gfortran_array {
    void *base;
    ptrdiff_t offset;
    size_t element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span;
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
};

CFI_cdesc_t *describe(const void *gfortran_descriptor, any_descriptor *room) {
    const struct gfortran_array *array = gfortran_descriptor;
    CFI_cdesc_t *standard = (CFI_cdesc_t *)room;
    standard->base_addr = array->base;
    standard->elem_len = array->element_bytes;
    standard->rank = array->rank;
    for (int d = 0; d < array->rank; d++) {
        ptrdiff_t span = array->span ? array->span : (ptrdiff_t)array->element_bytes;
        standard->dim[d].extent = array->dimensions[d].upper - array->dimensions[d].lower + 1;
        standard->dim[d].sm = array->dimensions[d].stride * span;
    }
    return standard;
}

/* The procedures inside MPICH's modules, as gfortran names them. */

#define F08(name) "__mpi_f08_types_MOD_" name

#define COMPARISON(routine, handle, relation)                  \
    EXPORT(routine, "__mpi_constants_MOD_" handle relation);   \
    EXPORT(routine, F08("mpi_" handle "_" relation));          \
    EXPORT(routine, F08("mpi_" handle "_f08_" relation "_f")); \
    EXPORT(routine, F08("mpi_" handle "_f_" relation "_f08"))
#define COMPARISONS(handle)           \
    COMPARISON(equal, #handle, "eq"); \
    COMPARISON(different, #handle, "neq")
FOR_EACH_HANDLE(COMPARISONS);

/* A status has one layout in every binding. */
ROUTINE void assign_status(MPI_Status *to, const MPI_Status *from) { *to = *from; }
EXPORT(assign_status, F08("mpi_status_c_assign_f08"));
EXPORT(assign_status, F08("mpi_status_f08_assign_c"));

ROUTINE void convert_status(const MPI_Status *from, MPI_Status *to, int *ierror) {
    *to = *from;
    if (ierror) *ierror = MPI_SUCCESS;
}
#define STATUS_CONVERSION(name)                      \
    EXPORT(convert_status, F08("mpi_status_" name)); \
    EXPORT(convert_status, F08("pmpi_status_" name))
STATUS_CONVERSION("c2f08");
STATUS_CONVERSION("f082c");
STATUS_CONVERSION("f082f");
STATUS_CONVERSION("f2f08");

#define SIZEOF(type, bytes)                                         \
    EXPORT(size_is_##bytes, "__mpi_sizeofs_MOD_mpi_sizeof_" #type); \
    EXPORT(size_is_##bytes, "__mpi_sizeofs_MOD_mpi_sizeof_" #type "v")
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
/* In mpi_f08. */
EXPORT(size_is_1, F08("mpi_sizeof_character"));
EXPORT(size_is_4, F08("mpi_sizeof_logical"));
EXPORT(size_is_1, F08("mpi_sizeof_xint8"));
EXPORT(size_is_2, F08("mpi_sizeof_xint16"));
EXPORT(size_is_4, F08("mpi_sizeof_xint32"));
EXPORT(size_is_8, F08("mpi_sizeof_xint64"));
EXPORT(size_is_4, F08("mpi_sizeof_xreal32"));
EXPORT(size_is_8, F08("mpi_sizeof_xreal64"));
EXPORT(size_is_16, F08("mpi_sizeof_xreal128"));
EXPORT(size_is_8, F08("mpi_sizeof_xcomplex32"));
EXPORT(size_is_16, F08("mpi_sizeof_xcomplex64"));
EXPORT(size_is_32, F08("mpi_sizeof_xcomplex128"));
