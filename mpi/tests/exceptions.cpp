// Error handlers that throw or jump. With an argument, the callback that it names throws instead.
#include <csetjmp>
#include <stdexcept>

#include "check.h"

static std::jmp_buf back;

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }
static void jump_back(MPI_Comm *, int *code, ...) { std::longjmp(back, *code); }

template <class Call> static int thrown_by(Call call) {
    try {
        call();
    } catch (int code) {
        return code;
    }
    return MPI_SUCCESS;
}

static void use(MPI_Comm_errhandler_function *function) {
    MPI_Errhandler handler;
    OK(MPI_Comm_create_errhandler(function, &handler));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler));
    OK(MPI_Errhandler_free(&handler));
}

static void throw_from(const char *callback) {
    int key, x = 0, y = 0;
    MPI_Op op;
    if (strcmp(callback, "operation") == 0) {
        OK(MPI_Op_create([](void *, void *, int *, MPI_Datatype *) { throw 1; }, 1, &op));
        thrown_by([&] { MPI_Reduce_local(&x, &y, 1, MPI_INT, op); });
    } else {
        auto forget = [](MPI_Comm, int, void *, void *) -> int { throw 1; };
        OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &key, nullptr));
        OK(MPI_Comm_set_attr(MPI_COMM_WORLD, key, &x));
        thrown_by([&] { MPI_Comm_delete_attr(MPI_COMM_WORLD, key); });
    }
}

int main(int argc, char **argv) {
    // At this level every lock is taken, so one that stayed held would hang the calls that follow.
    start(MPI_THREAD_MULTIPLE);
    if (argc > 1) throw_from(argv[1]);
    MPI_Comm world = MPI_COMM_WORLD, joined;
    MPI_Request request;
    int two[2] = {1, 1}, one;

    use(throw_code);
    CHECK(thrown_by([&] { MPI_Send(two, 1, MPI_INT, size, 0, world); }) == MPI_ERR_RANK);
    CHECK(thrown_by([&] { MPI_Comm_split(world, -7, 0, &joined); }) == MPI_ERR_ARG);
    CHECK(thrown_by([&] { MPI_Comm_call_errhandler(world, MPI_ERR_TAG); }) == MPI_ERR_TAG);
    CHECK(thrown_by([&] { MPI_Comm_accept("", MPI_INFO_NULL, 0, world, &joined); }) == MPI_ERR_PORT);
    OK(MPI_Irecv(&one, 1, MPI_INT, rank, 0, world, &request));
    OK(MPI_Send(two, 2, MPI_INT, rank, 0, world));
    CHECK(thrown_by([&] { MPI_Wait(&request, MPI_STATUS_IGNORE); }) == MPI_ERR_TRUNCATE);
    CHECK(request == MPI_REQUEST_NULL);

    use(jump_back);
    if (setjmp(back) == 0) {
        MPI_Send(two, 1, MPI_INT, size, 0, world);
        CHECK(!"the handler returned");
    }

    OK(MPI_Allreduce(two, &one, 1, MPI_INT, MPI_SUM, world));
    CHECK(one == size);
    return MPI_Finalize();
}
