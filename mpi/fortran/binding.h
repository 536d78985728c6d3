/* What the generated Fortran routines use to turn Fortran's arguments into C's.
 * Statuses and truth values need nothing, nor do most handles in MPICH's ABI: both languages hold
 * the same integers. */
#ifndef BINDING_H
#define BINDING_H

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
#define VISIBLE __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

/* sentinels.c: each gives C's sentinel for Fortran's, and any other address as it is. */
void *c_buffer(void *buffer);
MPI_Status *c_status(MPI_Status *status);
int *c_integers(int *weights_or_codes);
/* Whether it is MPI_ARGV_NULL or MPI_ARGVS_NULL. */
bool is_no_arguments(const char *text);

/* values.c */

/* Marks a variable whose memory is freed at the end of its block. */
#define TEMPORARY __attribute__((cleanup(free_temporary)))
void free_temporary(void *variable);
/* Zeroed memory. Ends the job if there is none. */
void *allocate(size_t bytes);
/* A copy without trailing blanks, and one without leading blanks either. */
char *c_string(const char *text, size_t length);
char *c_info_string(const char *text, size_t length);
/* Each gives one block of memory, in which the lists end with a null pointer. Fortran's lists of
 * arguments end with a blank string, and several of them are the rows of one array. */
char **c_strings(const char *text, size_t length, int count);
char **c_arguments(const char *text, size_t length);
char ***c_argument_lists(const char *text, size_t length, int count);
bool is_root(int root, MPI_Fint comm);
/* Room for any string that C might write for a variable of this length. */
char *string_room(size_t length);
void store_string(char *variable, size_t length, const char *text);
MPI_Aint *c_addresses(const int *integers, int count);
void count_from_one(int *indices, int count);

/* requests.c: the state and the functions that C gets for a generalized request of Fortran's. */
typedef void subroutine();
void *grequest_state(subroutine *query, subroutine *release, subroutine *cancel, MPI_Aint *state);
MPI_Grequest_query_function grequest_query_fn;
MPI_Grequest_free_function grequest_free_fn;
MPI_Grequest_cancel_function grequest_cancel_fn;

#include "abi.h"

#endif
