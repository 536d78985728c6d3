! An optimising compiler must not assume that the address of a detached buffer is another's.
program buffers
  use mpi_f08
  use iso_c_binding
  implicit none
  integer, target, asynchronous :: room(1000)
  integer :: bytes
  type(c_ptr) :: address
  call MPI_Init()
  call MPI_Buffer_attach(room, 4000)
  call MPI_Buffer_detach(address, bytes)
  if (.not. c_associated(address, c_loc(room)) .or. bytes /= 4000) error stop 'the process'
  call MPI_Comm_attach_buffer(MPI_COMM_SELF, room, 4000)
  call MPI_Comm_detach_buffer(MPI_COMM_SELF, address, bytes)
  if (.not. c_associated(address, c_loc(room))) error stop 'a communicator'
  call MPI_Finalize()
end program
