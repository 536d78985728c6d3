! Strings, indices, statuses, MPI-1's integers and callbacks, through `use mpi`.
#include "check.inc"

module callbacks
  use mpi
  implicit none
  integer :: seen_error = 0, seen_comm = 0
  integer(MPI_ADDRESS_KIND) :: deleted = 0, released = 0
contains
  ! Not commutative: it writes the digits of its operands one after the other.
  subroutine append(left, right, length, datatype)
    integer :: length, datatype, left(length), right(length), i
    CHECK(datatype == MPI_INTEGER)
    do i = 1, length
      right(i) = left(i) * 10**(1 + int(log10(real(right(i))))) + right(i)
    end do
  end subroutine

  subroutine record_error(comm, code)
    integer :: comm, code, ierror
    seen_comm = comm
    call MPI_Error_class(code, seen_error, ierror)
  end subroutine

  subroutine copy_with_state(comm, key, state, value, copied, wanted, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: state, value, copied
    logical :: wanted
    copied = value + state
    wanted = .true.
    ierror = MPI_SUCCESS
  end subroutine

  subroutine record_deletion(comm, key, value, state, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = value
    ierror = MPI_SUCCESS
  end subroutine

  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    call MPI_Status_set_elements(status, MPI_INTEGER, int(state), ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    released = state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    ierror = MPI_SUCCESS
  end subroutine
end module

program arguments
  use callbacks
  implicit none
  integer :: rank, ranks, ierror

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call strings()
  call indices()
  call addresses()
  call operations_and_errors()
  call attributes()
  call generalized_requests()
  call MPI_Finalize(ierror)
contains
  subroutine strings()
    character(MPI_MAX_OBJECT_NAME) :: name
    character(8) :: value
    integer :: length, info
    logical :: found
    name = repeat('x', len(name))
    call MPI_Comm_set_name(MPI_COMM_SELF, ' my own   ', ierror)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, ierror)
    CHECK(name == ' my own' .and. length == 7)

    call MPI_Info_create(info, ierror)
    call MPI_Info_set(info, '  colour ', ' green  ', ierror)
    call MPI_Info_get(info, 'colour', len(value), value, found, ierror)
    CHECK(found .and. value == 'green')
    call MPI_Info_get(info, 'shape', len(value), value, found, ierror)
    CHECK(.not. found .and. value == 'green')
    length = 3
    call MPI_Info_get_string(info, 'colour', length, value, found, ierror)
    CHECK(value == 'gre' .and. length == 5)
    length = 0
    call MPI_Info_get_string(info, 'colour', length, value, found, ierror)
    CHECK(value == 'gre' .and. length == 5)
    call MPI_Info_get_nthkey(info, 0, name, ierror)
    CHECK(name == 'colour')
  end subroutine

  subroutine indices()
    integer :: requests(3), found(3), statuses(MPI_STATUS_SIZE, 3), which, done
    requests = MPI_REQUEST_NULL
    call MPI_Waitany(3, requests, which, MPI_STATUS_IGNORE, ierror)
    CHECK(which == MPI_UNDEFINED)
    call MPI_Ibarrier(MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Waitany(3, requests, which, MPI_STATUS_IGNORE, ierror)
    CHECK(which == 1)
    call MPI_Irecv(which, 1, MPI_INTEGER, rank, 9, MPI_COMM_WORLD, requests(3), ierror)
    call MPI_Send(rank, 1, MPI_INTEGER, rank, 9, MPI_COMM_WORLD, ierror)
    call MPI_Waitsome(3, requests, done, found, statuses, ierror)
    CHECK(done == 1 .and. found(1) == 3)
    CHECK(statuses(MPI_SOURCE, 1) == rank .and. statuses(MPI_TAG, 1) == 9)
  end subroutine

  subroutine addresses()
    use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
    integer :: datatype, extent(2), room(100), bytes
    integer, pointer :: memory(:)
    type(c_ptr) :: pointer
    extent = -1
    call MPI_Type_hindexed(2, [1, 1], [-8, 16], MPI_INTEGER, datatype, ierror)
    call MPI_Type_extent(datatype, extent(1), ierror)
    CHECK(all(extent == [28, -1]))
    CHECK(MPI_Aint_diff(MPI_Aint_add(2_8**40, 5_8), 2_8**40) == 5 .and. MPI_Wtick() > 0)
    call MPI_Sizeof(1d0, bytes, ierror)
    CHECK(bytes == 8)

    call MPI_Alloc_mem(400_MPI_ADDRESS_KIND, MPI_INFO_NULL, pointer, ierror)
    call c_f_pointer(pointer, memory, [100])
    memory = 3
    call MPI_Buffer_attach(memory, 400, ierror)
    room = 3
    call MPI_Buffer_detach(room, bytes, ierror)
    CHECK(bytes == 400 .and. all(room == 3))
    call MPI_Free_mem(memory, ierror)
  end subroutine

  subroutine operations_and_errors()
    integer :: op, digits, handler, comm, i
    call MPI_Op_create(append, .false., op, ierror)
    call MPI_Allreduce(rank + 1, digits, 1, MPI_INTEGER, op, MPI_COMM_WORLD, ierror)
    CHECK(digits == sum([(i * 10**(ranks - i), i = 1, ranks)]))

    call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
    call MPI_Comm_create_errhandler(record_error, handler, ierror)
    call MPI_Comm_set_errhandler(comm, handler, ierror)
    call MPI_Send(rank, 1, MPI_INTEGER, ranks, 0, comm, ierror)
    CHECK(ierror /= MPI_SUCCESS .and. seen_error == MPI_ERR_RANK .and. seen_comm == comm)
  end subroutine

  subroutine attributes()
    integer(MPI_ADDRESS_KIND), parameter :: wide = 2_8**40
    integer(MPI_ADDRESS_KIND) :: value
    integer :: key, old_key, dropped_key, comm, old_value
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierror)
    CHECK(found .and. value >= 32767 .and. value <= huge(0))

    call MPI_Comm_create_keyval(copy_with_state, record_deletion, key, 5_8, ierror)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped_key, 0_8, ierror)
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, old_key, 0, ierror)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, wide, ierror)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, dropped_key, wide, ierror)
    call MPI_Attr_put(MPI_COMM_WORLD, old_key, -7, ierror)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
    call MPI_Comm_get_attr(comm, key, value, found, ierror)
    CHECK(found .and. value == wide + 5)
    call MPI_Attr_get(comm, old_key, old_value, found, ierror)
    CHECK(found .and. old_value == -7)
    call MPI_Comm_get_attr(comm, dropped_key, value, found, ierror)
    CHECK(.not. found)
    call MPI_Comm_free(comm, ierror)
    CHECK(deleted == wide + 5 .and. comm == MPI_COMM_NULL)

    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, key, 0_8, ierror)
    call MPI_Type_set_attr(MPI_REAL, key, wide, ierror)
    call MPI_Type_get_attr(MPI_REAL, key, value, found, ierror)
    CHECK(found .and. value == wide)
  end subroutine

  subroutine generalized_requests()
    integer :: request, status(MPI_STATUS_SIZE), items
    call MPI_Grequest_start(query, release, cancel, 42_8, request, ierror)
    call MPI_Grequest_complete(request, ierror)
    call MPI_Wait(request, status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, items, ierror)
    CHECK(items == 42 .and. released == 42)
  end subroutine
end program
