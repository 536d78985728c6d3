! What the runtime still holds for a file and for standard output must survive MPI_Abort.
program last_words
  use mpi
  implicit none
  integer :: log, rank, ierror
  character(20) :: text
  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  if (rank == 1) then
    open(newunit=log, file='last_words.log')
    write(log, *) 'the mesh is tangled'
    ! An internal write leaves a unit behind that has no file.
    write(text, *) 'see the log'
    print *, text
    call MPI_Abort(MPI_COMM_WORLD, 7, ierror)
  end if
  call MPI_Finalize(ierror)
end program
