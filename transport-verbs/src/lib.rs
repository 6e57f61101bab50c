//! The RDMA transport of shrimpi.
