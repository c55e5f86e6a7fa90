//! A read buffer beneath TLS, which by itself would ask the kernel for 4 KiB at a time.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::io::BufReader;

const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Buffered<T>(TokioIo<BufReader<TokioIo<T>>>);

impl<T: Read> Buffered<T> {
    pub fn new(stream: T) -> Self {
        Self(TokioIo::new(BufReader::with_capacity(BUFFER_BYTES, TokioIo::new(stream))))
    }
}

impl<T: Read + Connection> Connection for Buffered<T> {
    fn connected(&self) -> Connected {
        self.0.inner().get_ref().inner().connected()
    }
}

impl<T: Read + Unpin> Read for Buffered<T> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<T: Read + Write + Unpin> Write for Buffered<T> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
