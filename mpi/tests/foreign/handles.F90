! Arrays of handles and callbacks that take one, in the interface that INTERFACE names: 77, 90 or
! 2008. It is built with MPICH's or Open MPI's own files.
#include "../fortran/check.inc"
#if INTERFACE == 2008
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

module callbacks
#if INTERFACE == 2008
  use mpi_f08
#elif INTERFACE == 90
  use mpi
#endif
  use, intrinsic :: iso_c_binding
  implicit none
#if INTERFACE == 77
  include 'mpif.h'
#endif
  integer :: handled = 0, deleted = 0
contains
  subroutine larger(in, inout, length, datatype)
    integer :: length
    HANDLE(MPI_Datatype) :: datatype
#if INTERFACE == 2008
    type(c_ptr), value :: in, inout
    integer, pointer :: a, b
    call c_f_pointer(in, a)
    call c_f_pointer(inout, b)
    b = max(a, b)
#else
    integer :: in, inout
    inout = max(in, inout)
#endif
    CHECK(length == 1 .and. datatype == MPI_INTEGER)
  end subroutine

  subroutine handle(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    CHECK(comm == MPI_COMM_SELF)
    handled = code
  end subroutine

  subroutine forget(comm, key, value, state, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    CHECK(comm == MPI_COMM_SELF .and. key /= MPI_KEYVAL_INVALID)
    deleted = int(value + state)
    ierror = MPI_SUCCESS
  end subroutine
end module

program handles
  use callbacks
  implicit none
  integer :: rank, ranks, ierror, last, key, which, i, bytes
  integer, allocatable :: ones(:), places(:), sent(:), got(:)
  integer, asynchronous :: grid(3, 4)
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
  HANDLE(MPI_Datatype), allocatable :: types(:)
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Errhandler) :: handler
  HANDLE(MPI_Op) :: op
  class(*), allocatable :: anything

  call MPI_Init(ierror)
  call MPI_Get_library_version(version, i, ierror)
  CHECK(version(1:7) == 'ripstop' .and. len_trim(version) == i)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)

  call MPI_Op_create(larger, .true., op, ierror)
  call MPI_Allreduce(rank, last, 1, MPI_INTEGER, op, MPI_COMM_WORLD, ierror)
  call MPI_Op_free(op, ierror)
  CHECK(last == ranks - 1 .and. op == MPI_OP_NULL)

  call MPI_Comm_create_errhandler(handle, handler, ierror)
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, ierror)
  call MPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_TAG, ierror)
  CHECK(handled == MPI_ERR_TAG)

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, forget, key, 2_MPI_ADDRESS_KIND, ierror)
  call MPI_Comm_set_attr(MPI_COMM_SELF, key, 40_MPI_ADDRESS_KIND, ierror)
  call MPI_Comm_delete_attr(MPI_COMM_SELF, key, ierror)
  CHECK(deleted == 42)

  ones = [(1, i = 1, ranks)]
  places = [(4 * i, i = 0, ranks - 1)]
  sent = [(rank, i = 1, ranks)]
  got = -ones
  types = [(MPI_INTEGER, i = 1, ranks)]
  requests = MPI_REQUEST_NULL
  call MPI_Ialltoallw(sent, ones, places, types, got, ones, places, types, MPI_COMM_WORLD, requests(2), ierror)
  call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, ierror)
  CHECK(which == 2 .and. requests(2) == MPI_REQUEST_NULL .and. all(got == places / 4))

  ! A row is not contiguous, so the routine gets a descriptor or the compiler makes a copy.
  grid = rank
  call MPI_Allreduce(MPI_IN_PLACE, grid(2, :), 4, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, ierror)
  CHECK(all(grid(2, :) == ranks - 1) .and. all(grid(1::2, :) == rank))

#if INTERFACE != 77
  call MPI_Sizeof(1d0, bytes, ierror)
  CHECK(bytes == 8)
#endif
  allocate (anything, source=MPI_COMM_WORLD)
  CHECK(storage_size(anything) == 32)
  call MPI_Finalize(ierror)
end program
