// The classes of MPI-2's C++ binding, other than communicators, as Open MPI 4.1 lays them out.
//
// Programs get nearly all of that binding inline from Open MPI's header. But its predefined objects,
// such as MPI::COMM_WORLD, are this library's, and their virtual functions are called by position.
// So each class here has just its data and its virtual functions, whose order must not change.
#pragma once

#include <mpi.h>

#include <vector>

namespace MPI {

using Aint = MPI_Aint;
using Offset = MPI_Offset;
// The types that most signatures are made of.
using In = const void *;
using Ints = const int *;
using Text = const char *;

class Comm;
class Datatype;
using Type = const Datatype &;

// What `function` stores through its last parameter.
template <class Result, class Function, class... Arguments>
Result result(Function function, const Arguments &...arguments) {
    Result value{};
    function(arguments..., &value);
    return value;
}

// An array as C takes it: handles for objects, and ints for bools.
template <class Item, class Object> std::vector<Item> in_c(const Object *objects, int count) {
    return {objects, objects + (objects && count > 0 ? count : 0)};
}

// The virtual destructor comes first, and the handle follows the pointer to the virtual functions.
#define WRAPS(Class, Handle)                   \
  public:                                      \
    Handle handle;                             \
    Class(Handle handle) : handle(handle) {}   \
    operator Handle() const { return handle; } \
    virtual ~Class() {}

class Errhandler {
    WRAPS(Errhandler, MPI_Errhandler)
    virtual void Free() { MPI_Errhandler_free(&handle); }
};

class Datatype {
    WRAPS(Datatype, MPI_Datatype)
    using Copy = int(Type, int, void *, In, void *, bool &);
    using Delete = int(Datatype &, int, void *, void *);
    static int do_create_keyval(MPI_Type_copy_attr_function *, MPI_Type_delete_attr_function *, Copy *,
                                Delete *, void *, int &);

    virtual Datatype Create_contiguous(int count) const { return derive(MPI_Type_contiguous, count); }
    virtual Datatype Create_vector(int count, int length, int stride) const {
        return derive(MPI_Type_vector, count, length, stride);
    }
    virtual Datatype Create_indexed(int count, Ints lengths, Ints places) const {
        return derive(MPI_Type_indexed, count, lengths, places);
    }
    virtual Datatype Create_hindexed(int count, Ints lengths, const Aint *places) const {
        return derive(MPI_Type_create_hindexed, count, lengths, places);
    }
    virtual Datatype Create_hvector(int count, int length, Aint stride) const {
        return derive(MPI_Type_create_hvector, count, length, stride);
    }
    virtual Datatype Create_indexed_block(int count, int length, Ints places) const {
        return derive(MPI_Type_create_indexed_block, count, length, places);
    }
    virtual Datatype Create_resized(Aint lb, Aint extent) const {
        return result<MPI_Datatype>(MPI_Type_create_resized, handle, lb, extent);
    }
    virtual int Get_size() const { return result<int>(MPI_Type_size, handle); }
    virtual void Get_extent(Aint &lb, Aint &extent) const { MPI_Type_get_extent(handle, &lb, &extent); }
    virtual void Get_true_extent(Aint &lb, Aint &extent) const {
        MPI_Type_get_true_extent(handle, &lb, &extent);
    }
    virtual void Commit() { MPI_Type_commit(&handle); }
    virtual void Free();
    virtual void Pack(In in, int count, void *out, int size, int &position, const Comm &) const;
    virtual void Unpack(In in, int size, void *out, int count, int &position, const Comm &) const;
    virtual int Pack_size(int count, const Comm &) const;
    virtual void Pack_external(Text form, In in, int count, void *out, Aint size, Aint &position) const {
        MPI_Pack_external(form, in, count, handle, out, size, &position);
    }
    virtual Aint Pack_external_size(Text form, int count) const {
        return result<Aint>(MPI_Pack_external_size, form, count, handle);
    }
    virtual void Unpack_external(Text form, In in, Aint size, Aint &position, void *out, int count) const {
        MPI_Unpack_external(form, in, size, &position, out, count, handle);
    }
    virtual Datatype Create_subarray(int ndims, Ints sizes, Ints subsizes, Ints starts, int order) const {
        return derive(MPI_Type_create_subarray, ndims, sizes, subsizes, starts, order);
    }
    virtual Datatype Create_darray(int size, int rank, int ndims, Ints sizes, Ints kinds, Ints arguments,
                                   Ints grid, int order) const {
        return derive(MPI_Type_create_darray, size, rank, ndims, sizes, kinds, arguments, grid, order);
    }
    virtual Datatype Dup() const { return derive(MPI_Type_dup); }
    virtual void Delete_attr(int key) { MPI_Type_delete_attr(handle, key); }
    virtual bool Get_attr(int key, void *value) const {
        return result<int>(MPI_Type_get_attr, handle, key, value);
    }
    virtual void Get_contents(int max_integers, int max_addresses, int max_types, int *integers,
                              Aint *addresses, Datatype *types) const {
        auto handles = in_c<MPI_Datatype>(types, max_types);
        MPI_Type_get_contents(handle, max_integers, max_addresses, max_types, integers, addresses,
                              handles.data());
        for (auto found : handles) (types++)->handle = found;
    }
    virtual void Get_envelope(int &integers, int &addresses, int &types, int &combiner) const {
        MPI_Type_get_envelope(handle, &integers, &addresses, &types, &combiner);
    }
    virtual void Get_name(char *name, int &length) const { MPI_Type_get_name(handle, name, &length); }
    virtual void Set_attr(int key, In value) { MPI_Type_set_attr(handle, key, const_cast<void *>(value)); }
    virtual void Set_name(Text name) { MPI_Type_set_name(handle, name); }

  private:
    template <class Function, class... Arguments>
    Datatype derive(Function function, Arguments... arguments) const {
        return result<MPI_Datatype>(function, arguments..., handle);
    }
};

class Op {
    WRAPS(Op, MPI_Op)
    using Function = void(In, void *, int, Type);
    virtual void Init(Function *function, bool commutes);
    virtual void Free() { MPI_Op_free(&handle); }
    virtual void Reduce_local(In in, void *inout, int count, Type type) const {
        MPI_Reduce_local(in, inout, count, type, handle);
    }
    virtual bool Is_commutative() const { return result<int>(MPI_Op_commutative, handle); }
};

class Status {
    WRAPS(Status, MPI_Status)
    virtual int Get_count(Type type) const { return result<int>(MPI_Get_count, &handle, type); }
    virtual bool Is_cancelled() const { return result<int>(MPI_Test_cancelled, &handle); }
    virtual int Get_elements(Type type) const { return result<int>(MPI_Get_elements, &handle, type); }
    virtual int Get_source() const { return handle.MPI_SOURCE; }
    virtual void Set_source(int source) { handle.MPI_SOURCE = source; }
    virtual int Get_tag() const { return handle.MPI_TAG; }
    virtual void Set_tag(int tag) { handle.MPI_TAG = tag; }
    virtual int Get_error() const { return handle.MPI_ERROR; }
    virtual void Set_error(int error) { handle.MPI_ERROR = error; }
    virtual void Set_elements(Type type, int count) { MPI_Status_set_elements(&handle, type, count); }
    virtual void Set_cancelled(bool flag) { MPI_Status_set_cancelled(&handle, flag); }
};

// The flag that `function` stores before its status.
template <class Function, class... Arguments>
bool flag(MPI_Status *status, Function function, Arguments... arguments) {
    int value = false;
    function(arguments..., &value, status);
    return value;
}

class Request {
    WRAPS(Request, MPI_Request)
    virtual void Wait(Status &status) { MPI_Wait(&handle, &status.handle); }
    virtual void Wait() { MPI_Wait(&handle, MPI_STATUS_IGNORE); }
    virtual bool Test(Status &status) { return flag(&status.handle, MPI_Test, &handle); }
    virtual bool Test() { return flag(MPI_STATUS_IGNORE, MPI_Test, &handle); }
    virtual void Free() { MPI_Request_free(&handle); }
    virtual void Cancel() const { MPI_Cancel(const_cast<MPI_Request *>(&handle)); }
    virtual bool Get_status(Status &status) const {
        return flag(&status.handle, MPI_Request_get_status, handle);
    }
    virtual bool Get_status() const { return flag(MPI_STATUS_IGNORE, MPI_Request_get_status, handle); }
};

class Prequest : public Request {
  public:
    using Request::Request;
    virtual void Start() { MPI_Start(&handle); }
};

class Grequest : public Request {
  public:
    virtual void Complete();
};

class Group {
    WRAPS(Group, MPI_Group)
    using Range = int[3];
    virtual int Get_size() const { return result<int>(MPI_Group_size, handle); }
    virtual int Get_rank() const { return result<int>(MPI_Group_rank, handle); }
    virtual Group Incl(int count, Ints ranks) const {
        return result<MPI_Group>(MPI_Group_incl, handle, count, ranks);
    }
    virtual Group Excl(int count, Ints ranks) const {
        return result<MPI_Group>(MPI_Group_excl, handle, count, ranks);
    }
    virtual Group Range_incl(int count, const Range *ranges) const {
        return result<MPI_Group>(MPI_Group_range_incl, handle, count, const_cast<Range *>(ranges));
    }
    virtual Group Range_excl(int count, const Range *ranges) const {
        return result<MPI_Group>(MPI_Group_range_excl, handle, count, const_cast<Range *>(ranges));
    }
    virtual void Free() { MPI_Group_free(&handle); }
};

class Info {
    WRAPS(Info, MPI_Info)
    virtual void Delete(Text key) { MPI_Info_delete(handle, key); }
    virtual Info Dup() const { return result<MPI_Info>(MPI_Info_dup, handle); }
    virtual void Free() { MPI_Info_free(&handle); }
    virtual bool Get(Text key, int length, char *value) const {
        return result<int>(MPI_Info_get, handle, key, length, value);
    }
    virtual int Get_nkeys() const { return result<int>(MPI_Info_get_nkeys, handle); }
    virtual void Get_nthkey(int index, char *key) const { MPI_Info_get_nthkey(handle, index, key); }
    virtual bool Get_valuelen(Text key, int &length) const {
        return result<int>(MPI_Info_get_valuelen, handle, key, &length);
    }
    virtual void Set(Text key, Text value) { MPI_Info_set(handle, key, value); }
};

class Win {
    WRAPS(Win, MPI_Win)
    using Copy = int(const Win &, int, void *, void *, void *, bool &);
    using Delete = int(Win &, int, void *, void *);
    static int do_create_keyval(MPI_Win_copy_attr_function *, MPI_Win_delete_attr_function *, Copy *,
                                Delete *, void *, int &);
    static Errhandler Create_errhandler(void (*function)(Win &, int *, ...));

    virtual void Set_errhandler(const Errhandler &handler) const { MPI_Win_set_errhandler(handle, handler); }
    virtual Errhandler Get_errhandler() const {
        return result<MPI_Errhandler>(MPI_Win_get_errhandler, handle);
    }
    virtual void Accumulate(In data, int count, Type type, int rank, Aint place, int its_count, Type its_type,
                            const Op &op) const {
        MPI_Accumulate(data, count, type, rank, place, its_count, its_type, op, handle);
    }
    virtual void Complete() const { MPI_Win_complete(handle); }
    virtual void Fence(int promises) const { MPI_Win_fence(promises, handle); }
    virtual void Free();
    virtual void Get(In data, int count, Type type, int rank, Aint place, int its_count,
                     Type its_type) const {
        MPI_Get(const_cast<void *>(data), count, type, rank, place, its_count, its_type, handle);
    }
    virtual Group Get_group() const { return result<MPI_Group>(MPI_Win_get_group, handle); }
    virtual void Lock(int kind, int rank, int promises) const { MPI_Win_lock(kind, rank, promises, handle); }
    virtual void Post(const Group &group, int promises) const { MPI_Win_post(group, promises, handle); }
    virtual void Put(In data, int count, Type type, int rank, Aint place, int its_count,
                     Type its_type) const {
        MPI_Put(data, count, type, rank, place, its_count, its_type, handle);
    }
    virtual void Start(const Group &group, int promises) const { MPI_Win_start(group, promises, handle); }
    virtual bool Test() const { return result<int>(MPI_Win_test, handle); }
    virtual void Unlock(int rank) const { MPI_Win_unlock(rank, handle); }
    virtual void Wait() const { MPI_Win_wait(handle); }
    virtual void Call_errhandler(int code) const { MPI_Win_call_errhandler(handle, code); }
    virtual void Delete_attr(int key) { MPI_Win_delete_attr(handle, key); }
    virtual void Get_name(char *name, int &length) const { MPI_Win_get_name(handle, name, &length); }
    virtual void Set_attr(int key, In value) { MPI_Win_set_attr(handle, key, const_cast<void *>(value)); }
    virtual void Set_name(Text name) { MPI_Win_set_name(handle, name); }
};

class File {
    WRAPS(File, MPI_File)
    static Errhandler Create_errhandler(void (*function)(File &, int *, ...));
    void Close();
};

class Exception {
    int code;
    char *text = new char[MPI_MAX_ERROR_STRING]();
    int error_class = result<int>(MPI_Error_class, code);

  public:
    explicit Exception(int code) : code(code) { result<int>(MPI_Error_string, code, text); }
    Exception(const Exception &other) : Exception(other.code) {}
    ~Exception() { delete[] text; }
};

}  // namespace MPI
