/* What the standard asks of files, apart from which bytes go where. It needs at least two ranks. */
#include "files.h"

static int has_hint(MPI_File file, const char *key, const char *expected) {
    MPI_Info info;
    char value[64];
    int found;
    OK(MPI_File_get_info(file, &info));
    OK(MPI_Info_get(info, key, sizeof value - 1, value, &found));
    OK(MPI_Info_free(&info));
    return found && strcmp(value, expected) == 0;
}

static void modes(void) {
    MPI_File file;
    MPI_Offset position;
    char byte = 'x';
#define REFUSED(class, name, mode) FAILS(class, MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file))
    REFUSED(MPI_ERR_NO_SUCH_FILE, "missing", MPI_MODE_RDONLY);
    CHECK(file == MPI_FILE_NULL && mentions(MPI_ERR_NO_SUCH_FILE, "\"missing\", rank 0: cannot open it: No such"));
    REFUSED(MPI_ERR_BAD_FILE, ".", MPI_MODE_RDONLY);
    REFUSED(MPI_ERR_AMODE, "missing", MPI_MODE_RDONLY | MPI_MODE_CREATE);
    REFUSED(MPI_ERR_AMODE, "missing", CREATING | MPI_MODE_SEQUENTIAL);
    REFUSED(MPI_ERR_AMODE, "missing", rank == 1 ? CREATING | MPI_MODE_WRONLY : CREATING);
    REFUSED(MPI_ERR_NOT_SAME, "missing", rank == 1 ? CREATING | TEMPORARY : CREATING);
    CHECK(mentions(MPI_ERR_NOT_SAME, "rank 1: all ranks must pass the same access mode") && access("missing", F_OK));

    /* A name need not be UTF-8. */
    file = opened("lustre:caf\xe9", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, "");
    CHECK(access("caf\xe9", F_OK) == 0);
    FAILS(MPI_ERR_ACCESS, MPI_File_read(file, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_preallocate(file, 100));
    OK(MPI_File_preallocate(file, 10));
    CHECK(size_of(file) == 100);
    FAILS(MPI_ERR_NOT_SAME, MPI_File_set_size(file, rank));
    OK(MPI_File_set_size(file, 7));
    OK(MPI_File_close(&file));
    REFUSED(MPI_ERR_FILE_EXISTS, "caf\xe9", CREATING | MPI_MODE_EXCL);
    REFUSED(MPI_ERR_NOT_SAME, rank ? "/dev/null" : "caf\xe9", MPI_MODE_RDONLY);

    /* Appending only sets the pointers. */
    file = opened(rank ? "ufs:./caf\xe9" : "caf\xe9", MPI_MODE_RDWR | MPI_MODE_APPEND, "");
    CHECK(!MPI_File_get_position(file, &position) && position == 7);
    CHECK(!MPI_File_get_position_shared(file, &position) && position == 7);
    OK(MPI_File_write_at_all(file, 0, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK(size_of(file) == 7);
    OK(MPI_File_close(&file));

    file = opened("caf\xe9", MPI_MODE_RDONLY | TEMPORARY, "");
    FAILS(MPI_ERR_READ_ONLY, MPI_File_write_all(file, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_READ_ONLY, MPI_File_set_size(file, 0));
    MPI_File stale = file;
    OK(MPI_File_close(&file));
    FAILS(MPI_ERR_FILE, MPI_File_sync(stale));
    FAILS(MPI_ERR_NO_SUCH_FILE, MPI_File_delete("caf\xe9", MPI_INFO_NULL));
}

static void views(void) {
    MPI_File file = opened("views", CREATING | TEMPORARY, "cb_nodes=1 cb_buffer_size=4096 other=1");
    CHECK(has_hint(file, "cb_nodes", "1") && has_hint(file, "cb_buffer_size", "4096") && !has_hint(file, "other", "1"));
    MPI_Datatype etype, filetype, backwards, twice, empty;
    MPI_Offset offset;
    MPI_Aint extent;
    MPI_Status status;
    char name[MPI_MAX_DATAREP_STRING];
    int numbers[4] = {1, 2, 3, 4};
    OK(MPI_File_get_view(file, &offset, &etype, &filetype, name));
    CHECK(offset == 0 && etype == MPI_BYTE && filetype == MPI_BYTE && strcmp(name, "native") == 0);
    OK(MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &backwards));
    OK(MPI_Type_create_indexed_block(2, 1, (int[]){0, 0}, MPI_INT, &twice));
    OK(MPI_Type_contiguous(0, MPI_INT, &empty));
    CHECK(!MPI_Type_commit(&backwards) && !MPI_Type_commit(&twice) && !MPI_Type_commit(&empty));

#define VIEW(etype, filetype, representation) MPI_File_set_view(file, 0, etype, filetype, representation, MPI_INFO_NULL)
    FAILS(MPI_ERR_IO, VIEW(MPI_INT, rank == 1 ? backwards : MPI_INT, "native"));
    FAILS(MPI_ERR_TYPE, VIEW(MPI_INT, MPI_SHORT, "native"));
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, VIEW(MPI_INT, MPI_INT, "mine"));
    FAILS(MPI_ERR_NOT_SAME, VIEW(MPI_INT, MPI_INT, rank ? "native" : "external32"));
    OK(VIEW(MPI_INT, MPI_INT, "external32"));
    CHECK(!MPI_File_get_type_extent(file, MPI_LONG, &extent) && extent == 4);

    OK(VIEW(MPI_INT, rank ? empty : MPI_INT, "native"));
    FAILS(MPI_ERR_TYPE, MPI_File_write_all(file, numbers, 4, MPI_INT, &status));
    FAILS(MPI_ERR_COUNT, MPI_File_write_all(file, numbers, -rank, MPI_INT, &status));
    CHECK(size_of(file) == 0);
    OK(MPI_File_write_at_all(file, 0, numbers, rank ? 0 : 4, MPI_INT, &status));

    /* Rank 0 sees each number twice, which it may if it cannot write. */
    FAILS(MPI_ERR_IO, VIEW(MPI_INT, rank ? MPI_INT : twice, "native"));
    OK(VIEW(MPI_INT, MPI_INT, "native"));
    MPI_File reading = opened("views", MPI_MODE_RDONLY, "");
    OK(MPI_File_set_view(reading, 0, MPI_INT, rank ? MPI_INT : twice, "native", MPI_INFO_NULL));
    OK(MPI_File_read_at_all(reading, 1, numbers, 4, MPI_INT, &status));
    OK(MPI_File_close(&reading));
    CHECK(bytes_in(&status) == (rank ? 12 : 16) && !memcmp(numbers, rank ? (int[]){2, 3, 4, 4} : (int[]){1, 2, 2, 3}, 16));
    FAILS(MPI_ERR_TYPE, MPI_File_read(file, numbers, 3, MPI_BYTE, &status));
    FAILS(MPI_ERR_ARG, MPI_File_read_at(file, -1, numbers, 1, MPI_INT, &status));
    FAILS(MPI_ERR_ARG, MPI_File_write_at(file, (MPI_Offset)1 << 62, numbers, 1, MPI_INT, &status));
    FAILS(MPI_ERR_ARG, MPI_File_seek(file, -1, MPI_SEEK_SET));

    /* Bytes 3-5, 9-11 and 15 of 16. */
    interleave(file, 3, 1, 2);
    CHECK(!MPI_File_seek(file, 0, MPI_SEEK_END) && !MPI_File_get_position(file, &offset) && offset == 7);
    FAILS(MPI_ERR_IO, MPI_File_read_all_end(file, numbers, &status));
    OK(MPI_File_read_at_all_begin(file, 0, numbers, 16, MPI_BYTE));
    FAILS(MPI_ERR_IO, MPI_File_read_all_begin(file, numbers, 1, MPI_BYTE));
    CHECK(!MPI_File_read_at_all_end(file, numbers, &status) && bytes_in(&status) == 7);
    OK(MPI_File_close(&file));
}

static void shared_pointer(void) {
    enum { EACH = 50 };
    MPI_File file = opened("log", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, "");
    FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    for (int i = 0; i < EACH; i++) OK(MPI_File_write_shared(file, &(int){i * size + rank}, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));

    file = opened("log", MPI_MODE_RDONLY | TEMPORARY, "");
    int number, *times = calloc(EACH * size, sizeof(int));
    MPI_Status status;
    CHECK(!MPI_File_read_ordered(file, &number, 1, MPI_INT, &status) && number == rank);
    while (!MPI_File_read_shared(file, &number, 1, MPI_INT, &status) && bytes_in(&status)) times[number]++;
    OK(MPI_Allreduce(MPI_IN_PLACE, times, EACH * size, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    for (int i = 0; i < EACH * size; i++) CHECK(times[i] == 1);
    OK(MPI_File_seek_shared(file, -4 * (EACH + 1) * size, MPI_SEEK_END));
    CHECK(!MPI_File_read_ordered(file, &number, 1, MPI_INT, &status) && number == rank);
    OK(MPI_File_close(&file));
    free(times);
}

/* All ranks write the same scattered bytes at once, and read them: never a mixture. */
static void atomic_mode(void) {
    MPI_File file = opened("atomic", CREATING | TEMPORARY, "");
    char bytes[200];
    interleave(file, 1, 0, 2);
    OK(MPI_File_set_atomicity(file, 1));
    for (int round = 0; round < 50; round++) {
        OK(MPI_File_write_at(file, 0, memset(bytes, rank, sizeof bytes), sizeof bytes, MPI_BYTE, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, bytes, sizeof bytes, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK(memcmp(bytes, bytes + 1, sizeof bytes - 1) == 0);
    }
    OK(MPI_File_close(&file));
}

/* Calls pile up on a file, and go on while their rank waits for something else. */
static void nonblocking_collectives(void) {
    enum { CALLS = 20, BYTES = 3000 };
    MPI_File file = opened("piled", CREATING | TEMPORARY, "cb_buffer_size=1000");
    static char written[CALLS][BYTES], read[CALLS][BYTES];
    MPI_Request requests[CALLS];
    interleave(file, 10, rank, size);
    for (int i = 0; i < CALLS; i++)
        OK(MPI_File_iwrite_all(file, memset(written[i], i * size + rank, BYTES), BYTES, MPI_BYTE, &requests[i]));
    if (rank == 0) OK(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    if (rank == 1) {
        OK(MPI_Wait(&requests[CALLS / 2], MPI_STATUS_IGNORE));
        OK(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD));
    }
    OK(MPI_File_read_at_all(file, 0, read, sizeof read, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(memcmp(written, read, sizeof read) == 0);
    for (int i = 0; i < CALLS; i++) OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
}

static MPI_File told_of;
static int told;

static void note(MPI_File *file, int *code, ...) { told_of = *file, told = class_of(*code); }

static void handlers(void) {
    MPI_Errhandler handler;
    MPI_File file;
    MPI_Request request;
    OK(MPI_File_create_errhandler(note, &handler));
    FAILS(MPI_ERR_ERRHANDLER, MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    OK(MPI_Errhandler_free(&handler));
    REFUSED(MPI_ERR_NO_SUCH_FILE, "missing", MPI_MODE_RDONLY);
    CHECK(told == MPI_ERR_NO_SUCH_FILE && told_of == MPI_FILE_NULL);
    file = opened("/dev/full", MPI_MODE_WRONLY, "");
    OK(MPI_File_iwrite(file, &rank, 1, MPI_INT, &request));
    FAILS(MPI_ERR_NO_SPACE, MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(told == MPI_ERR_NO_SPACE && told_of == file);
    OK(MPI_File_close(&file));
}

/* Each of these ends the job with an explanation. */
static void mistake(const char *which) {
    MPI_Request request;
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL));
    MPI_File file = opened("out.dat", CREATING, "");
    if (rank == 0 && strcmp(which, "mismatch") == 0) MPI_File_sync(file);
    else if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (strcmp(which, "unwaited") != 0) MPI_File_write_at_all(file, 0, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    else MPI_File_iwrite_all(file, &rank, 1, MPI_INT, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    if (argc > 1) {
        mistake(argv[1]);
    } else {
        modes();
        views();
        shared_pointer();
        atomic_mode();
        nonblocking_collectives();
        handlers();
    }
    return MPI_Finalize();
}
