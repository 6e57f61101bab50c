! As tests/programs/mistakes.c.
program mistakes
  use mpi_f08
  implicit none
  character(16) :: which
  integer :: rank, number
  call get_command_argument(1, which)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (which == 'fatal' .and. rank == 0) call MPI_Send(rank, 1, MPI_INTEGER, 7, 0, MPI_COMM_WORLD) ! /* fatal */
  if (which == 'deadlock') call MPI_Recv(number, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ! /* deadlock */
  if (which == 'roots') call MPI_Bcast(number, 1, MPI_INTEGER, rank, MPI_COMM_WORLD) ! /* roots */
  call MPI_Finalize()
end program
