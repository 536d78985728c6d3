/* What the tests of files share. They work in the current folder. */
#define _GNU_SOURCE
#include "../check.h"

#include <unistd.h>

static const int CREATING = MPI_MODE_CREATE | MPI_MODE_RDWR, TEMPORARY = MPI_MODE_DELETE_ON_CLOSE;

/* Opens a file on the world, with hints such as "cb_nodes=1 cb_buffer_size=100". */
static inline MPI_File opened(const char *name, int mode, const char *hints) {
    MPI_File file;
    MPI_Info info;
    char key[64], value[64];
    OK(MPI_Info_create(&info));
    for (int used; sscanf(hints, " %63[^=]=%63s%n", key, value, &used) == 2; hints += used)
        OK(MPI_Info_set(info, key, value));
    OK(MPI_File_open(MPI_COMM_WORLD, name, mode, info, &file));
    OK(MPI_Info_free(&info));
    return file;
}

/* Has this rank see one record in every `period`, from the `first` on. */
static inline void interleave(MPI_File file, int record_bytes, int first, MPI_Aint period) {
    MPI_Datatype record, spaced;
    OK(MPI_Type_contiguous(record_bytes, MPI_BYTE, &record));
    OK(MPI_Type_create_resized(record, 0, period * record_bytes, &spaced));
    OK(MPI_Type_commit(&spaced));
    OK(MPI_File_set_view(file, (MPI_Offset)first * record_bytes, MPI_BYTE, spaced, "native", MPI_INFO_NULL));
    OK(MPI_Type_free(&record));
    OK(MPI_Type_free(&spaced));
}

static inline long bytes_in(const MPI_Status *status) {
    MPI_Count bytes;
    OK(MPI_Get_elements_x(status, MPI_BYTE, &bytes));
    return bytes;
}

static inline long size_of(MPI_File file) {
    MPI_Offset bytes;
    OK(MPI_File_get_size(file, &bytes));
    return bytes;
}

static inline long total(long mine) {
    OK(MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD));
    return mine;
}
