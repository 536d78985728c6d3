// Calling a program's functions with the binding's classes in place of C's handles.
#include <type_traits>

#include "communicators.h"

using namespace MPI;

namespace {

// Calls `action` with an object for the handle: for a communicator, one of the class that suits it.
template <class Object, class Handle, class Action> auto with_object(Handle handle, Action action) {
    if constexpr (std::is_same_v<Object, Comm>) {
        auto call = [&](Comm &&comm) { return action(comm); };
        if (handle == MPI_COMM_NULL) return call(Intracomm(handle));
        if (result<int>(PMPI_Comm_test_inter, handle)) return call(Intercomm(handle));
        switch (result<int>(PMPI_Topo_test, handle)) {
            case MPI_CART: return call(Cartcomm(handle));
            case MPI_GRAPH: return call(Graphcomm(handle));
            default: return call(Intracomm(handle));
        }
    } else {
        Object object(handle);
        return action(object);
    }
}

template <class Object, class Create>
Errhandler create_errhandler(Create create, void (*function)(Object &, int *, ...)) {
    auto call = [](decltype(Object::handle) handle, int code, void *state) {
        with_object<Object>(
            handle, [&](Object &object) { reinterpret_cast<decltype(function)>(state)(object, &code); });
    };
    return result<MPI_Errhandler>(create, +call, nullptr, reinterpret_cast<void *>(function));
}

// The extra state of an attribute key. Either of its functions may be in either language.
template <class Object> struct Key {
    using Handle = decltype(Object::handle);
    int (*copy_in_c)(Handle, int, void *, void *, void *, int *);
    int (*delete_in_c)(Handle, int, void *, void *);
    typename Object::Copy *copy;
    typename Object::Delete *remove;
    void *state;

    static int on_copy(Handle handle, int key, void *self, void *value, void *copied, int *wanted) {
        const Key &it = *static_cast<Key *>(self);
        if (it.copy_in_c) return it.copy_in_c(handle, key, it.state, value, copied, wanted);
        bool flag = false;
        auto call = [&](Object &object) { return it.copy(object, key, it.state, value, copied, flag); };
        int code = it.copy ? with_object<Object>(handle, call) : MPI_SUCCESS;
        *wanted = flag;
        return code;
    }

    static int on_delete(Handle handle, int key, void *value, void *self) {
        const Key &it = *static_cast<Key *>(self);
        if (it.delete_in_c) return it.delete_in_c(handle, key, value, it.state);
        auto call = [&](Object &object) { return it.remove(object, key, value, it.state); };
        return it.remove ? with_object<Object>(handle, call) : MPI_SUCCESS;
    }

    // The copy is never freed, since nothing tells when the last attribute of a key has gone.
    template <class Create> int create(Create create, int &key) const {
        return create(on_copy, on_delete, &key, new Key(*this));
    }
};

// What the inline Grequest::Start allocates.
struct Generalized {
    void *state;
    int (*query)(void *, Status &);
    int (*release)(void *);
    int (*cancel)(void *, bool);
};

[[noreturn]] void throw_exception(int code) { throw Exception(code); }

}  // namespace

extern "C" {

// ompi_op_set_cxx_callback makes the C library call it as an MPIX_User_function_x.
void ompi_mpi_cxx_op_intercept(void *in, void *inout, MPI_Count count, MPI_Datatype type, void *function) {
    reinterpret_cast<Op::Function *>(function)(in, inout, static_cast<int>(count), type);
}

int ompi_mpi_cxx_grequest_query_fn_intercept(Generalized *request, MPI_Status *status) {
    Status object(*status);
    int code = request->query(request->state, object);
    *status = object;
    return code;
}

int ompi_mpi_cxx_grequest_free_fn_intercept(Generalized *request) {
    int code = request->release(request->state);
    delete request;
    return code;
}

int ompi_mpi_cxx_grequest_cancel_fn_intercept(Generalized *request, int is_complete) {
    return request->cancel(request->state, is_complete);
}
}

namespace MPI {

// MPI::Init calls it. A program may start MPI in C instead, so it is also run at load time.
__attribute__((constructor)) void InitializeIntercepts() {
    MPIX_Cxx_set_thrower(reinterpret_cast<void *>(throw_exception));
}

void Op::Init(Function *function, bool commutes) {
    MPIX_Op_create_x(ompi_mpi_cxx_op_intercept, nullptr, commutes, reinterpret_cast<void *>(function),
                     &handle);
}

Errhandler Comm::Create_errhandler(void (*function)(Comm &, int *, ...)) {
    return create_errhandler(MPIX_Comm_create_errhandler_x, function);
}
Errhandler File::Create_errhandler(void (*function)(File &, int *, ...)) {
    return create_errhandler(MPIX_File_create_errhandler_x, function);
}
Errhandler Win::Create_errhandler(void (*function)(Win &, int *, ...)) {
    return create_errhandler(MPIX_Win_create_errhandler_x, function);
}

#define CREATE_KEYVAL(Class, Kind)                                                                          \
    int Class::do_create_keyval(MPI_##Kind##_copy_attr_function *copy_in_c,                                 \
                                MPI_##Kind##_delete_attr_function *delete_in_c, Copy *copy, Delete *remove, \
                                void *state, int &key) {                                                    \
        return Key<Class>{copy_in_c, delete_in_c, copy, remove, state}.create(MPI_##Kind##_create_keyval,   \
                                                                              key);                         \
    }
CREATE_KEYVAL(Comm, Comm)
CREATE_KEYVAL(Datatype, Type)
CREATE_KEYVAL(Win, Win)

}  // namespace MPI
