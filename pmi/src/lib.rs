//! The PMI-1 wire protocol, client and server.
