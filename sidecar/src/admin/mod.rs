//! The sidecar's two listeners: gRPC for the API, and HTTP for probes.

pub mod grpc;
pub mod http;
pub mod wire;
