/* What the generated routines of libmpifort use to turn Fortran's arguments into C's.
 * Handles, statuses and truth values need nothing: both languages hold the same integers. */
#ifndef BINDING_H
#define BINDING_H

#include <ISO_Fortran_binding.h>
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* Exports a ROUTINE under one name, or under all that compilers make of a Fortran name.
 * In assembly, because some of the names are macros in mpi.h. */
#define ROUTINE static __attribute__((used))
#define EXPORT(routine, name) __asm__(".globl " name "\n.set " name ", " #routine)
#define EXPORT_MANGLED(routine, lower, upper) \
    EXPORT(routine, upper);                   \
    EXPORT(routine, lower);                   \
    EXPORT(routine, lower "_");               \
    EXPORT(routine, lower "__")

/* sentinels.c: each gives C's sentinel for Fortran's, and any other address as it is. */
void *c_buffer(void *buffer);
MPI_Status *c_status(MPI_Status *status);
int *c_integers(int *weights_or_codes);

/* values.c */

/* Marks a variable whose memory is freed at the end of its block. */
#define TEMPORARY __attribute__((cleanup(free_temporary)))
void free_temporary(void *variable);
/* Zeroed memory. Ends the job if there is none. */
void *allocate(size_t bytes);
/* A copy without trailing blanks, and one without leading blanks either. */
char *c_string(const char *text, size_t length);
char *c_info_string(const char *text, size_t length);
/* Room for any string that C might write for a variable of this length. */
char *string_room(size_t length);
void store_string(char *variable, size_t length, const char *text);
MPI_Aint *c_addresses(const int *integers, int count);
void count_from_one(int *indices, int count);

/* mpich.c */
int c_keyval(int key);

/* callbacks.c: the state and the functions that C gets for a generalized request of Fortran's. */
typedef void subroutine();
void *grequest_state(subroutine *query, subroutine *release, subroutine *cancel, MPI_Aint *state);
MPI_Grequest_query_function grequest_query_fn;
MPI_Grequest_free_function grequest_free_fn;
MPI_Grequest_cancel_function grequest_cancel_fn;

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
/* After the call. `request` is the one that still uses the buffer, or MPI_REQUEST_NULL. */
void close_section(struct section *section, MPI_Request request);

/* Takes the copies that belong to these requests, for one of the three functions after it. */
struct copy *claim_copies(const MPI_Request *requests, int count);
/* Before the requests start, after a call that may have completed them, before they are freed. */
void refill_copies(struct copy *claimed);
void settle_copies(struct copy *claimed);
void discard_copies(struct copy *claimed);

#endif
