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

/* Where the next string and the next pointer of a block go. */
struct packer {
    char **pointer, *letter;
};

/* `front` is how many pointers at its start the caller fills itself. */
static void *new_block(struct packer *packer, size_t front, size_t pointers, size_t length) {
    char **block = allocate((front + pointers) * sizeof *block + pointers * (length + 1));
    *packer = (struct packer){block + front, (char *)(block + front + pointers)};
    return block;
}

/* Adds a list of `count` strings, which lie `stride` bytes apart. */
static char **pack(struct packer *packer, const char *text, size_t length, size_t stride, size_t count) {
    char **list = packer->pointer;
    for (size_t i = 0; i < count; i++, packer->letter += length + 1) {
        TEMPORARY char *trimmed = c_info_string(text + i * stride, length);
        list[i] = strcpy(packer->letter, trimmed);
    }
    packer->pointer += count + 1;
    return list;
}

static size_t count_before_blank(const char *text, size_t length, size_t stride) {
    for (size_t count = 0;; count++) {
        TEMPORARY char *trimmed = c_string(text + count * stride, length);
        if (!*trimmed) return count;
    }
}

char **c_strings(const char *text, size_t length, int count) {
    struct packer packer;
    if (count <= 0) return NULL;
    new_block(&packer, 0, count + 1, length);
    return pack(&packer, text, length, length, count);
}

char **c_arguments(const char *text, size_t length) {
    if (is_no_arguments(text)) return MPI_ARGV_NULL;
    return c_strings(text, length, (int)count_before_blank(text, length, length));
}

char ***c_argument_lists(const char *text, size_t length, int count) {
    if (is_no_arguments(text) || count <= 0) return MPI_ARGVS_NULL;
    size_t stride = count * length, pointers = 0;
    for (int row = 0; row < count; row++) pointers += count_before_blank(text + row * length, length, stride) + 1;
    struct packer packer;
    char ***lists = new_block(&packer, count, pointers, length);
    for (int row = 0; row < count; row++, text += length)
        lists[row] = pack(&packer, text, length, stride, count_before_blank(text, length, stride));
    return lists;
}

bool is_root(int root, MPI_Fint comm) {
    MPI_Comm in_c = PMPI_Comm_f2c(comm);
    int rank;
    return in_c != MPI_COMM_NULL && PMPI_Comm_rank(in_c, &rank) == MPI_SUCCESS && rank == root;
}

char *string_room(size_t length) {
    return allocate(length + MPI_MAX_LIBRARY_VERSION_STRING + MPI_MAX_PORT_NAME);
}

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

/* A routine that only Fortran has. Its use is that the caller's compiler cannot see into it. */
ROUTINE void sync_registers(void *buffer) { (void)buffer; }
EXPORT_MANGLED(sync_registers, "mpi_f_sync_reg", "MPI_F_SYNC_REG");
EXPORT_MANGLED(sync_registers, "pmpi_f_sync_reg", "PMPI_F_SYNC_REG");
EXPORT(sync_registers, "MPI_F_sync_reg_f08ts");
EXPORT(sync_registers, "PMPI_F_sync_reg_f08ts");
#ifdef OPEN_MPI
EXPORT(sync_registers, "ompi_f_sync_reg_f");
#define IN_EACH_BINDING(lower, name)      \
    EXPORT(sync_registers, lower "_f08_"); \
    EXPORT(sync_registers, name "_f");     \
    EXPORT(sync_registers, name "_f08")
IN_EACH_BINDING("mpi_f_sync_reg", "MPI_F_sync_reg");
IN_EACH_BINDING("pmpi_f_sync_reg", "PMPI_F_sync_reg");
#endif
