//! A socket with or without TLS.

use std::io::{self, Read, Write};
use std::ops::DerefMut;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::{ConnectionCommon, SideData, StreamOwned};

/// The algorithms of both ends.
#[allow(
    deprecated,
    reason = "the S3 client brings ring already, and the alternative needs more to build"
)]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The socket `S`, which may be under one end `C` of a TLS connection.
pub enum Stream<C, S: Read + Write> {
    /// In the clear.
    Plain(S),
    /// Encrypted.
    Tls(Box<StreamOwned<C, S>>),
}

impl<C, S: Read + Write> Stream<C, S> {
    /// The socket itself.
    pub fn socket(&mut self) -> &mut S {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => &mut stream.sock,
        }
    }
}

impl<C: DerefMut<Target = ConnectionCommon<D>>, D: SideData, S: Read + Write> Read
    for Stream<C, S>
{
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

impl<C: DerefMut<Target = ConnectionCommon<D>>, D: SideData, S: Read + Write> Write
    for Stream<C, S>
{
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write(bytes),
            Self::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.flush(),
            Self::Tls(stream) => stream.flush(),
        }
    }
}
