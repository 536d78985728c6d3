/* Strings, indices and addresses, which the two languages write differently. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "binding.h"

void *allocate(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory) {
        fprintf(stderr, "ripstop: no memory for a copy of %zu bytes of a Fortran argument\n", bytes);
        PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
        abort();
    }
    return memory;
}

void free_temporary(void *variable) {
    void *memory;
    memcpy(&memory, variable, sizeof memory);
    free(memory);
}

char *c_string(const char *text, size_t length) {
    while (length > 0 && text[length - 1] == ' ') length--;
    return memcpy(allocate(length + 1), text, length);
}

char *c_info_string(const char *text, size_t length) {
    while (length > 0 && *text == ' ') text++, length--;
    return c_string(text, length);
}

char *string_room(size_t length) { return allocate(length + MPI_MAX_LIBRARY_VERSION_STRING); }

void store_string(char *variable, size_t length, const char *text) {
    size_t used = strnlen(text, length);
    memcpy(variable, text, used);
    memset(variable + used, ' ', length - used);
}

MPI_Aint *c_addresses(const int *integers, int count) {
    MPI_Aint *addresses = allocate(count > 0 ? count * sizeof *addresses : 0);
    for (int i = 0; i < count; i++) addresses[i] = integers[i];
    return addresses;
}

void count_from_one(int *indices, int count) {
    for (int i = 0; i < count; i++)
        if (indices[i] != MPI_UNDEFINED) indices[i]++;
}

/* The routines that only Fortran has. */

ROUTINE void size_of(const CFI_cdesc_t *variable, int *size, int *ierror) {
    *size = (int)variable->elem_len;
    if (ierror) *ierror = MPI_SUCCESS;
}
EXPORT(size_of, "MPI_Sizeof_f08ts");
EXPORT(size_of, "PMPI_Sizeof_f08ts");

/* Its use is that the caller's compiler cannot see what it does. */
ROUTINE void sync_registers(void *buffer) { (void)buffer; }
EXPORT_MANGLED(sync_registers, "mpi_f_sync_reg", "MPI_F_SYNC_REG");
EXPORT_MANGLED(sync_registers, "pmpi_f_sync_reg", "PMPI_F_SYNC_REG");
EXPORT(sync_registers, "MPI_F_sync_reg_f08ts");
EXPORT(sync_registers, "PMPI_F_sync_reg_f08ts");
