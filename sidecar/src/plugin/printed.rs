//! A guest's standard output and error, which become log lines.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::{io, mem};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use tracing::info;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::logging::one_line;

const MAX_LINE_BYTES: usize = 4096;
/// How much of what a guest last printed goes into the report of its trap.
const MAX_LAST_WORDS: usize = 1500;

#[derive(Clone, Default)]
pub struct Printed(Arc<Mutex<Text>>);

#[derive(Default)]
struct Text {
    line: Vec<u8>,
    recent: String,
}

impl Text {
    fn end_line(&mut self) {
        if self.line.is_empty() {
            return;
        }
        let line = one_line(&String::from_utf8_lossy(&self.line));
        info!("plugin: {line}");
        if self.recent.len() > MAX_LAST_WORDS {
            self.recent.clear();
        }
        self.recent.extend([&line, " "]);
        self.line.clear();
    }
}

impl Printed {
    /// The latest lines since this was last called, as one.
    pub fn take_recent(&self) -> String {
        self.with(|text| {
            text.end_line();
            one_line(&mem::take(&mut text.recent))
        })
    }

    fn with<T>(&self, action: impl FnOnce(&mut Text) -> T) -> T {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn print(&self, bytes: &[u8]) {
        self.with(|text| {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                text.line.extend_from_slice(piece);
                if piece.ends_with(b"\n") || text.line.len() >= MAX_LINE_BYTES {
                    text.end_line();
                }
            }
        });
    }
}

impl IsTerminal for Printed {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printed {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    // The default would write from a background task, after the trap that the text explains.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Printed {
    async fn ready(&mut self) {}
}

impl OutputStream for Printed {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.print(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_LINE_BYTES)
    }
}

impl AsyncWrite for Printed {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.print(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
