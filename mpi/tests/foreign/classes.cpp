// MPI-2's C++ binding, in a program that was built with MPICH's or Open MPI's header for it.
#include "../check.h"

static int handled, deleted, released;

static void larger(const void *in, void *inout, int count, const MPI::Datatype &type) {
    CHECK(type == MPI::INT && type.Get_size() == 4);
    for (int i = 0; i < count; i++)
        if (((const int *)in)[i] > ((int *)inout)[i]) ((int *)inout)[i] = ((const int *)in)[i];
}

static void handle(MPI::Comm &comm, int *code, ...) {
    CHECK(comm.Get_size() == size);
    handled = MPI::Get_error_class(*code);
}

static int copy(const MPI::Comm &comm, int, void *state, void *value, void *copied, bool &wanted) {
    CHECK(comm.Get_rank() == rank && state == &deleted);
    *(char **)copied = (char *)value + 1;
    wanted = true;
    return MPI::SUCCESS;
}

static int forget(MPI::Comm &, int, void *, void *state) {
    ++*(int *)state;
    return MPI::SUCCESS;
}

static int query(void *, MPI::Status &status) {
    status.Set_tag(9);
    return MPI::SUCCESS;
}
static int release(void *state) { return ++*(int *)state, MPI::SUCCESS; }
static int cancel(void *, bool) { return MPI::SUCCESS; }

// Through a reference, so that the calls are virtual and reach the library's own functions.
__attribute__((noipa)) static void communicate(MPI::Intracomm &world, const MPI::Datatype &integer) {
    int sum, got[2], pair[2] = {rank, 7};
    world.Allreduce(&rank, &sum, 1, integer, MPI::SUM);
    CHECK(sum == size * (size - 1) / 2);

    MPI::Datatype two = integer.Create_contiguous(2);
    MPI::Status status;
    two.Commit();
    MPI::Request request = world.Isend(pair, 1, two, (rank + 1) % size, 3);
    world.Recv(got, 2, integer, MPI::ANY_SOURCE, 3, status);
    request.Wait();
    two.Free();
    CHECK(status.Get_source() == got[0] && got[1] == 7 && status.Get_count(integer) == 2);
    CHECK(request == MPI::REQUEST_NULL && two == MPI::DATATYPE_NULL);

    bool periodic = true;
    int from, to;
    MPI::Cartcomm ring = world.Create_cart(1, &size, &periodic, false);
    MPI::Comm &clone = ring.Clone();
    dynamic_cast<MPI::Cartcomm &>(clone).Shift(0, 1, from, to);
    CHECK(to == (rank + 1) % size && from == (rank + size - 1) % size);
    clone.Free();
    ring.Free();
    delete &clone;
}

static void call_back(MPI::Intracomm &world) {
    MPI::Op op;
    int last;
    op.Init(larger, true);
    world.Allreduce(&rank, &last, 1, MPI::INT, op);
    op.Free();
    CHECK(last == size - 1);

    char text[] = "ab", *value;
    int key = MPI::Comm::Create_keyval(copy, forget, &deleted);
    world.Set_attr(key, text);
    MPI::Intracomm twin = world.Dup();
    CHECK(twin.Get_attr(key, &value) && *value == 'b');

    MPI::Errhandler handler = MPI::Comm::Create_errhandler(handle);
    twin.Set_errhandler(handler);
    handler.Free();
    MPI_Send(&rank, 1, MPI_INT, size, 0, twin);
    twin.Free();
    CHECK(handled == MPI::ERR_RANK && deleted == 1);

    MPI::Status status;
    MPI::Grequest request = MPI::Grequest().Start(query, release, cancel, &released);
    request.Complete();
    request.Wait(status);
    CHECK(status.Get_tag() == 9 && released == 1);
}

static int class_thrown(MPI::Intracomm &world) try {
    world.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    world.Bcast(&rank, 1, MPI::INT, size);
    return MPI::SUCCESS;
} catch (MPI::Exception &exception) {
    return exception.Get_error_class();
}

int main() {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI::Init();
    OK(MPI_Get_library_version(version, &size));
    CHECK(strstr(version, "ripstop"));
    rank = MPI::COMM_WORLD.Get_rank();
    size = MPI::COMM_WORLD.Get_size();
    communicate(MPI::COMM_WORLD, MPI::INT);
    call_back(MPI::COMM_WORLD);
    CHECK(class_thrown(MPI::COMM_WORLD) == MPI::ERR_ROOT);
    MPI::Finalize();
}
