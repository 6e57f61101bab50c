//! The extensions of MPICH and Intel that shrimpi lacks. Each raises `MPI_ERR_UNSUPPORTED_OPERATION`,
//! and says so once on standard error. No header declares them, so a build does not find them.

use std::sync::Once;

use crate::environment::say;

use crate::errors::{call, export};
use crate::prelude::*;

/// Programs tend to ignore the error and crash later, so it is also said, `once`.
fn refuse(name: &'static Call, comm: Option<MPI_Comm>, once: &Once) -> c_int {
    let text = "shrimpi lacks this function; turn its use off, or use MPICH";
    once.call_once(|| say(&format!("{}: {text}", name.0)));
    call(name, || comm.map(Origin::of), || Err(Error::new(MPI_ERR_UNSUPPORTED_OPERATION, text)))
}

/// Their errors go to the handler of their first argument, if that `is_comm`.
macro_rules! lacking {
    (is_comm = $is_comm:literal: $($name:ident)*) => {$(const _: () = {
        static ONCE: Once = Once::new();

        export!($name(first: MPI_Comm) { refuse(&Call(stringify!($name)), $is_comm.then_some(first), &ONCE) });
    };)*};
}

// MPICH's extensions: fault tolerance, streams, and communicators of threads.
lacking! { is_comm = true:
    MPIX_Comm_agree MPIX_Comm_failure_ack MPIX_Comm_failure_get_acked MPIX_Comm_get_failed MPIX_Comm_revoke
    MPIX_Comm_shrink MPIX_Comm_get_stream MPIX_Stream_comm_create MPIX_Stream_comm_create_multiplex
    MPIX_Comm_test_threadcomm MPIX_Threadcomm_init MPIX_Threadcomm_start MPIX_Threadcomm_finish
}
lacking! { is_comm = false:
    MPIX_Threadcomm_free MPIX_Info_set_hex MPIX_Start_progress_thread MPIX_Stop_progress_thread
    MPIX_Stream_create MPIX_Stream_free MPIX_Stream_progress MPIX_Stream_send MPIX_Stream_send_c
    MPIX_Stream_isend MPIX_Stream_isend_c MPIX_Stream_recv MPIX_Stream_recv_c MPIX_Stream_irecv
    MPIX_Stream_irecv_c MPIX_Send_enqueue MPIX_Send_enqueue_c MPIX_Isend_enqueue MPIX_Isend_enqueue_c
    MPIX_Recv_enqueue MPIX_Recv_enqueue_c MPIX_Irecv_enqueue MPIX_Irecv_enqueue_c MPIX_Wait_enqueue
    MPIX_Waitall_enqueue MPIX_Allreduce_enqueue MPIX_Allreduce_enqueue_c MPIX_Async_get_state
    MPIX_Async_spawn MPIX_Async_start MPIX_Grequest_class_allocate MPIX_Grequest_class_create
    MPIX_Grequest_start MPIX_Type_iov MPIX_Type_iov_len
}

// Intel's: accesses to windows that notify their target.
lacking! { is_comm = false:
    MPIX_Get_notify MPIX_Get_notify_c MPIX_Put_notify MPIX_Put_notify_c MPIX_Win_create_notify
    MPIX_Win_free_notify MPIX_Win_get_notify MPIX_Win_get_notify_request MPIX_Win_set_notify
}
