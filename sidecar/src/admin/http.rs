//! Probes. Neither depends on Kafka: a restart cannot mend an outage, and an unready sidecar would
//! take its app out of service.

use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;

/// Serves until the process ends.
pub async fn serve(listener: TcpListener) -> anyhow::Result<()> {
    let ok = get(async || "ok\n");
    Ok(axum::serve(listener, Router::new().route("/livez", ok.clone()).route("/readyz", ok)).await?)
}
