//! The sidecar's two listeners: gRPC for the API, and HTTP for probes.

pub(crate) mod answers;
pub mod grpc;
pub mod http;
mod letters;
pub(crate) mod requests;
pub(crate) mod service;
mod status;

/// The API's generated types.
#[allow(clippy::all, reason = "generated code")]
pub mod wire {
    tonic::include_proto!("pillion.v1");
}
