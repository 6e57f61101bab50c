c     mpif.h, in fixed form. Rank 0 prints the name of the library.
      program header
      implicit none
      include 'mpif.h'
      integer rank, size, ierror, total, op, key, copy, length
      integer status(MPI_STATUS_SIZE)
      integer(kind=MPI_ADDRESS_KIND) value, state
      double precision share
      logical found
      character*(MPI_MAX_LIBRARY_VERSION_STRING) library
      external larger

      call MPI_Init(ierror)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
      call MPI_Comm_size(MPI_COMM_WORLD, size, ierror)
      share = 0.5d0
      call MPI_Allreduce(MPI_IN_PLACE, share, 1, MPI_DOUBLE_PRECISION,
     &     MPI_SUM, MPI_COMM_WORLD, ierror)
      if (nint(2 * share) .ne. size) error stop 'in place'

      call MPI_Op_create(larger, .true., op, ierror)
      call MPI_Allreduce(rank, total, 1, MPI_INTEGER, op,
     &     MPI_COMM_WORLD, ierror)
      if (total .ne. size - 1) error stop 'own reduction'

      call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, rank, 7, rank,
     &     MPI_ANY_TAG, MPI_COMM_WORLD, status, ierror)
      if (status(MPI_TAG) .ne. 7) error stop 'status'
      call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, rank, 7, rank,
     &     MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
      if (MPI_STATUS_IGNORE(MPI_TAG) .eq. 7) error stop 'ignored'

      state = 0
      value = 42
      call MPI_Comm_create_keyval(MPI_COMM_DUP_FN,
     &     MPI_COMM_NULL_DELETE_FN, key, state, ierror)
      call MPI_Comm_set_attr(MPI_COMM_WORLD, key, value, ierror)
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
      call MPI_Comm_get_attr(copy, key, state, found, ierror)
      if (.not. found .or. state .ne. 42) error stop 'attribute'
      call MPI_Comm_get_attr(copy, MPI_TAG_UB, value, found, ierror)
      if (.not. found .or. value .ne. huge(0)) error stop 'tag bound'

      call MPI_Get_library_version(library, length, ierror)
      if (rank .eq. 0) print '(a)', library(1:7)
      call MPI_Finalize(ierror)
      end

      subroutine larger(in, inout, count, datatype)
      integer count, datatype, in(count), inout(count)
      inout = max(in, inout)
      end
