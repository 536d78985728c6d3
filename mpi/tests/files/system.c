/* Which system calls files make, and what comes of their failures. The program puts its own functions
 * in place of the C library's, so it must be linked with -rdynamic. It needs at least two ranks.
 */
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>

enum { MIB = 1 << 20 };
static char data[2 * MIB], back[2 * MIB];

/* The error that each call is to fail with on this rank. */
static atomic_int write_error, read_error, flush_error, close_error, lock_error;
/* Reads and writes move no more than this. */
static atomic_long most_bytes = 1L << 40;
static atomic_long writes, reads, locks, longest, unaligned;

static long fail(int error) { return errno = error, -1; }

static long counted(atomic_long *calls, long number, int descriptor, uintptr_t bytes, long length, off_t offset) {
    ++*calls;
    if (length > longest) longest = length;
    unaligned += offset % (64 << 10) != 0;
    return syscall(number, descriptor, bytes, length < most_bytes ? length : most_bytes, offset);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t length, off_t offset) {
    return write_error ? fail(write_error) : counted(&writes, SYS_pwrite64, descriptor, (uintptr_t)bytes, length, offset);
}

ssize_t pread64(int descriptor, void *bytes, size_t length, off_t offset) {
    return read_error ? fail(read_error) : counted(&reads, SYS_pread64, descriptor, (uintptr_t)bytes, length, offset);
}

int fdatasync(int descriptor) { return flush_error ? fail(flush_error) : syscall(SYS_fdatasync, descriptor); }

int close(int descriptor) {
    long closed = syscall(SYS_close, descriptor);
    return close_error ? fail(atomic_exchange(&close_error, 0)) : closed;
}

int fcntl(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    int is_lock = command == F_OFD_SETLK || command == F_OFD_SETLKW || command == F_SETLK || command == F_SETLKW;
    locks += is_lock;
    return is_lock && lock_error ? fail(lock_error) : syscall(SYS_fcntl, descriptor, command, argument);
}

static int write_all(MPI_File file, int bytes) { return MPI_File_write_at_all(file, 0, data, bytes, MPI_BYTE, MPI_STATUS_IGNORE); }

static int read_all(MPI_File file, int bytes) {
    int code = MPI_File_read_at_all(file, 0, memset(back, 0, bytes), bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK(code != MPI_SUCCESS || memcmp(data, back, bytes) == 0);
    return code;
}

static void requests(void) {
    MPI_File file = opened("requests", CREATING | TEMPORARY, "cb_nodes=2 cb_buffer_size=600000 striping_unit=524288");
    interleave(file, 64, rank, size);
    writes = reads = locks = longest = unaligned = 0;
    OK(write_all(file, sizeof data));
    CHECK(total(writes) == 4 * size && reads == 0 && (writes > 0) == (rank < 2));
    OK(read_all(file, sizeof data));
    CHECK(total(reads) == 4 * size && longest <= 524288 && unaligned == 0 && locks == 0);

    /* Holes are not written, so each group of records takes a call. They are read. */
    interleave(file, 64, rank, size + 1);
    writes = reads = 0;
    OK(write_all(file, 100 * 64));
    CHECK(total(writes) == 100 && reads == 0);
    OK(read_all(file, 100 * 64));
    CHECK(total(reads) == 1);

    /* A terabyte of holes takes no rounds. */
    interleave(file, 64, rank, 1L << 30);
    writes = 0;
    OK(write_all(file, 16 * 64));
    CHECK(total(writes) == 16);
    OK(MPI_File_close(&file));
}

static void failures(const char *hints) {
    MPI_File file = opened("failures", CREATING, hints);
    MPI_Request request;
    interleave(file, 1 << 10, rank, size);
    most_bytes = 700;
    OK(write_all(file, MIB));
    OK(read_all(file, MIB));
    most_bytes = rank == 1 ? 0 : MIB;
    FAILS(MPI_ERR_IO, write_all(file, MIB));
    most_bytes = MIB;

    write_error = rank == 1 ? EDQUOT : 0;
    FAILS(MPI_ERR_QUOTA, write_all(file, sizeof data));
    CHECK(mentions(MPI_ERR_QUOTA, "\"failures\", rank 1: cannot write") && mentions(MPI_ERR_QUOTA, "Disk quota"));
    write_error = rank == 0 ? ENOSPC : 0;
    OK(MPI_File_iwrite_all(file, data, sizeof data, MPI_BYTE, &request));
    FAILS(MPI_ERR_NO_SPACE, MPI_Wait(&request, MPI_STATUS_IGNORE));
    write_error = 0;
    read_error = rank == 1 ? EIO : 0;
    FAILS(MPI_ERR_IO, read_all(file, MIB));
    read_error = 0;
    lock_error = rank == 1 ? ENOSYS : 0;
    FAILS(MPI_ERR_IO, MPI_File_set_atomicity(file, 1));
    CHECK(mentions(MPI_ERR_IO, "atomic mode"));

    /* The file is as good as before. */
    OK(write_all(file, sizeof data));
    OK(read_all(file, sizeof data));
    flush_error = rank == 1 ? ENOSPC : 0;
    FAILS(MPI_ERR_NO_SPACE, MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    flush_error = lock_error = 0;

    file = opened("failures", CREATING | TEMPORARY, hints);
    close_error = rank == 1 ? EDQUOT : 0;
    FAILS(MPI_ERR_QUOTA, MPI_File_close(&file));
    CHECK(mentions(MPI_ERR_QUOTA, "rank 1: cannot close it"));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    for (size_t i = 0; i < sizeof data; i++) data[i] = i % 251 + rank;
    requests();
    failures("cb_nodes=2 cb_buffer_size=262144");
    failures("collective_buffering=false");
    return MPI_Finalize();
}
