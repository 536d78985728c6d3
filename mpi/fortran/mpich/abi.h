/* What only the routines of libmpifort use. */
#include <ISO_Fortran_binding.h>

/* foreign.c */
int c_keyval(int key);
/* The standard's descriptor for one of gfortran's own, until the end of the block. */
typedef CFI_CDESC_T(CFI_MAX_RANK) any_descriptor;
CFI_cdesc_t *describe(const void *gfortran_descriptor, any_descriptor *room);
#define DESCRIBED_ARRAY(array) describe(array, &(any_descriptor){0})
#define DESCRIBED_STRING(text, length) (&(CFI_cdesc_t){.base_addr = text, .elem_len = length})

/* sections.c */

/* An mpi_f08 buffer as C takes it. If its elements are not adjacent, it has a datatype that
 * describes them, or else a contiguous copy. */
struct section {
    void *address;
    MPI_Count count;
    MPI_Datatype datatype;
    bool owns_datatype;
    struct copy *copy;
};
enum access { READ, WRITTEN };
struct section open_section(const CFI_cdesc_t *array, enum access access);
/* For a buffer that holds exactly one message, of `count` items of `datatype`. */
struct section open_message(const CFI_cdesc_t *array, enum access access, MPI_Count count,
                            MPI_Datatype datatype);
/* For buffers that must not be copied. Where that cannot be avoided, they end the job. */
struct section open_in_place(const CFI_cdesc_t *array, MPI_Count count, MPI_Datatype datatype,
                             const char *call);
void *whole_array(const CFI_cdesc_t *array, const char *call);
/* After the call. `request` is the one that still uses the buffer, or MPI_REQUEST_NULL. */
void close_section(struct section *section, MPI_Request request);

/* Takes the copies that belong to these requests, for one of the three functions after it. */
struct copy *claim_copies(const MPI_Request *requests, int count);
/* Before the requests start, after a call that may have completed them, before they are freed. */
void refill_copies(struct copy *claimed);
void settle_copies(struct copy *claimed);
void discard_copies(struct copy *claimed);
