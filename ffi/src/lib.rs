//! The C interface of shrimpi, generic over the ABI.
