! The module mpi_f08: typed handles, large counts, and array sections in calls that outlast their statement.
program modern
  use mpi_f08
  implicit none
  integer :: rank, size, left, right, i, round
  integer, asynchronous :: sent(4, 6), room(5, 7), wanted(5, 7), cells(3)
  integer(MPI_COUNT_KIND) :: count
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: status
  type(MPI_Win) :: window

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(comm=MPI_COMM_WORLD, size=size)
  if (MPI_COMM_WORLD == MPI_COMM_SELF .or. .not. MPI_SUBARRAYS_SUPPORTED) error stop 'constants'
  left = modulo(rank - 1, size)
  right = modulo(rank + 1, size)
  sent = reshape([(100 * rank + i, i = 1, 24)], [4, 6])

  ! Five of the six elements of one section, to another that runs backward.
  room = -1
  wanted = -1
  wanted(2, 7:3:-1) = [1, 3, 9, 11, 17] + 100 * left
  call MPI_Irecv(room(2, 7:1:-1), 7, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Isend(sent(1:3:2, 1:5:2), 5_MPI_COUNT_KIND, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
  call MPI_Wait(requests(1), status)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  call MPI_Get_count(status, MPI_INTEGER, count)
  if (any(room /= wanted) .or. count /= 5 .or. status%MPI_SOURCE /= left) error stop 'sections'

  ! A persistent collective reads and writes its sections at each start.
  room = -1
  call MPI_Allreduce_init(sent(2, :), room(3, 1:6), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
  do round = 1, 2
    sent(2, :) = round
    call MPI_Start(requests(1))
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    if (any(room(3, 1:6) /= round * size) .or. sum(room) /= 6 * round * size - 29) error stop 'persistent'
  end do
  call MPI_Request_free(requests(1))
  call MPI_Iallreduce(MPI_IN_PLACE, sent(2, :), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  if (any(sent(2, :) /= 2 * size)) error stop 'in place'

  call MPI_Win_create(cells, 12_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
  call MPI_Win_fence(0, window)
  call MPI_Put(sent(4, 1:3), 3, MPI_INTEGER, right, 0_MPI_ADDRESS_KIND, 3, MPI_INTEGER, window)
  call MPI_Win_fence(0, window)
  if (any(cells /= [4, 8, 12] + 100 * left)) error stop 'window'
  call MPI_Win_free(window)
  call MPI_Finalize()
end program
