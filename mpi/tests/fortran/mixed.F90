! The Fortran half of a program whose C half, in mixed.c, is also a profiler that counts calls.
#include "check.inc"

subroutine reduce_with_include_file()
  implicit none
  include 'mpif.h'
  integer :: total, ierror
  call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  call PMPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
end subroutine

subroutine reduce_with_module()
  use mpi
  implicit none
  integer :: total, ierror
  call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  call PMPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
end subroutine

module f08_callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
contains
  subroutine add_one_more(left, right, length, datatype)
    type(c_ptr), value :: left, right
    integer :: length
    type(MPI_Datatype) :: datatype
    integer, pointer :: x(:), y(:)
    CHECK(datatype == MPI_INT)
    call c_f_pointer(left, x, [length])
    call c_f_pointer(right, y, [length])
    y = x + y + 1
  end subroutine

  subroutine copy_doubled(comm, key, state, value, copied, wanted, ierror)
    type(MPI_Comm) :: comm
    integer :: key, ierror
    integer(MPI_ADDRESS_KIND) :: state, value, copied
    logical :: wanted
    copied = 2 * value
    wanted = .true.
    ierror = MPI_SUCCESS
  end subroutine
end module

program mixed
  use f08_callbacks
  implicit none
  interface
    subroutine use_from_c(op, key, status, ignored, duplicate) bind(C)
      import
      type(MPI_Op) :: op
      integer(c_int) :: key
      type(MPI_Status) :: status, ignored
      type(MPI_Comm) :: duplicate
    end subroutine
    subroutine check_counts() bind(C)
    end subroutine
  end interface
  integer :: key, totals(4), ranks
  integer(MPI_ADDRESS_KIND) :: value
  logical :: found
  type(MPI_Op) :: op
  type(MPI_Comm) :: duplicate
  type(MPI_Status) :: status

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call reduce_with_include_file()
  call reduce_with_module()
  totals = 1
  call MPI_Allreduce(MPI_IN_PLACE, totals(::2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call PMPI_Allreduce(MPI_IN_PLACE, totals(::2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Bcast(totals(::2), 2, MPI_INTEGER, 0, MPI_COMM_WORLD)
  CHECK(all(totals == [ranks**2, 1, ranks**2, 1]))

  call MPI_Op_create(add_one_more, .true., op)
  call MPI_Comm_create_keyval(copy_doubled, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 21_MPI_ADDRESS_KIND)
  call MPI_Sendrecv_replace(totals, 4, MPI_INTEGER, 0, 5, 0, 5, MPI_COMM_SELF, status)
  call use_from_c(op, key, status, MPI_STATUS_IGNORE, duplicate)
  call MPI_Comm_get_attr(duplicate, key, value, found)
  CHECK(found .and. value == 42 .and. status%MPI_TAG == 6)
  call MPI_Finalize()
  call check_counts()
end program
