/* Usage: files PATH [BYTES...]
 * Times collective writes and reads of one file, with so many bytes for each rank. Each line is
 * "pattern bytes microseconds"; a second, whose pattern ends in _calls, has the reading and writing system
 * calls of all ranks together. The file has been written before, and stays in the page cache.
 */
#include "harness.h"

#include <stdio.h>
#include <string.h>

enum { RECORD = 64 };

static int rank, ranks;
static MPI_File file;
static double *written, *read_back;

static void write_all(int count) { MPI_File_write_at_all(file, 0, written, count, MPI_DOUBLE, MPI_STATUS_IGNORE); }

static void read_all(int count) { MPI_File_read_at_all(file, 0, read_back, count, MPI_DOUBLE, MPI_STATUS_IGNORE); }

/* Boxes that are as near to cubes as can be. The fastest dimension is the first to be cut. */
static MPI_Datatype array(int count) {
    int grid[3] = {0}, own[3] = {0}, sizes[3], starts[3];
    MPI_Datatype box;
    MPI_Dims_create(ranks, 3, grid);
    MPI_Dims_create(count, 3, own);
    for (int d = 0, rest = rank; d < 3; rest /= grid[d++]) sizes[d] = grid[d] * own[d], starts[d] = rest % grid[d] * own[d];
    MPI_Type_create_subarray(3, sizes, own, starts, MPI_ORDER_FORTRAN, MPI_DOUBLE, &box);
    return box;
}

/* One stretch of `length` doubles for each rank in turn. */
static MPI_Datatype in_turn(int length) {
    MPI_Datatype mine;
    MPI_Type_create_subarray(1, (int[]){ranks * length}, &length, (int[]){rank * length}, MPI_ORDER_C, MPI_DOUBLE, &mine);
    return mine;
}

static long system_calls(void) {
    char text[512] = "";
    long reads, writes;
    FILE *counters = fopen("/proc/self/io", "r");
    if (!counters || !fread(text, 1, sizeof text - 1, counters)) MPI_Abort(MPI_COMM_WORLD, 1);
    fclose(counters);
    sscanf(strstr(text, "syscr"), "syscr: %ld syscw: %ld", &reads, &writes);
    return reads + writes;
}

static void measure(const char *way, const char *pattern, void (*call)(int), int count) {
    double seconds = median_seconds(call, count);
    long first = system_calls(), before = system_calls(), calls;
    call(count);
    long mine = system_calls() - before - (before - first);
    MPI_Reduce(&mine, &calls, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%s_%s %ld %.3f\n%s_%s_calls %ld %ld\n", way, pattern, count * 8L, seconds * 1e6, way, pattern, count * 8L, calls);
}

static void run(const char *path, const char *pattern, MPI_Datatype view, int count) {
    MPI_Type_commit(&view);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_DOUBLE, view, "native", MPI_INFO_NULL);
    memset(read_back, 0, count * sizeof(double));
    measure("write", pattern, write_all, count);
    measure("read", pattern, read_all, count);
    if (memcmp(written, read_back, count * sizeof(double)) != 0) {
        fprintf(stderr, "rank %d read back other %s than it wrote\n", rank, pattern);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_File_close(&file);
    MPI_Type_free(&view);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int a = 2; a < argc; a++) {
        int count = atol(argv[a]) / RECORD * (RECORD / sizeof(double));
        written = malloc(count * sizeof(double)), read_back = malloc(count * sizeof(double));
        for (int i = 0; i < count; i++) written[i] = (double)i * ranks + rank;
        run(argv[1], "array", array(count), count);
        run(argv[1], "records", in_turn(RECORD / sizeof(double)), count);
        run(argv[1], "blocks", in_turn(count), count);
        free(written), free(read_back);
    }
    return MPI_Finalize();
}
